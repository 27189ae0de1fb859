import { constants } from 'node:os';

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
        controller.abort();
      } else if (performance.now() - firstMs > ECHO_MS) {
        // `process.exit` would wait for a query that is stuck in the thread pool.
        process.removeAllListeners(name);
        process.kill(process.pid, name);
        process.exit(128 + constants.signals[name]);
      }
    });
  }
  return controller.signal;
}
