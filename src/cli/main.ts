import { CommanderError } from 'commander';
import { explain } from '../errors/error.js';
import { logFailure } from './log.js';
import { drained, OutputClosed } from './output.js';
import { createProgram } from './program.js';

const EXIT_FAILED = 1;
const EXIT_USAGE = 2;
/** How long a finished command waits for a library's leftover socket or timer. */
const LINGER_MS = 2000;

/** Runs one command. A command that fails without an error, as `verify` can, sets `process.exitCode` itself. */
export async function main(argv: string[]): Promise<void> {
  // A closed pipe is noticed by the write that meets it.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
  process.on('uncaughtException', (error) => process.exit(report(error)));
  try {
    await createProgram().parseAsync(argv);
  } catch (error) {
    process.exitCode = report(error);
  }
  await drained();
  setTimeout(() => process.exit(), LINGER_MS).unref();
}

function report(error: unknown): number {
  if (error instanceof OutputClosed) return 0;
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT_USAGE;
  const failure = explain(error);
  logFailure(failure);
  return failure.policy === 'usage' ? EXIT_USAGE : EXIT_FAILED;
}
