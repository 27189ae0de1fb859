import { constants } from 'node:os';
import { noteProcessEnding } from '../engine/hung-calls.js';
import { exitAtOnce } from './exit.js';

/** For a command that was stopped before its end. */
export const EXIT_INTERRUPTED = 130;

/** npm passes on the Ctrl-C that the terminal has already sent to the whole process group. */
const ECHO_MS = 200;

/** Aborts at the first SIGINT or SIGTERM, so that the command can end cleanly. A second one ends the process. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  let firstMs = 0;
  for (const name of ['SIGINT', 'SIGTERM'] as const) {
    process.on(name, () => {
      if (!controller.signal.aborted) {
        firstMs = performance.now();
        noteProcessEnding();
        controller.abort();
      } else if (performance.now() - firstMs > ECHO_MS) {
        exitAtOnce(128 + constants.signals[name], name);
      }
    });
  }
  return controller.signal;
}
