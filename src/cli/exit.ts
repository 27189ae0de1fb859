import { constants } from 'node:os';
import { hungCalls } from '../engine/hung-calls.js';

/** Node.js has it from 22.15. */
type WithExecve = { execve?(file: string, args: string[]): never };

/** Ends the process without waiting for a query that is stuck in the thread pool, as `process.exit` would. */
export function exitAtOnce(code: number, signal: NodeJS.Signals): never {
  // Unlike a signal, this keeps the exit code, and also ends a container's first process.
  if (process.platform !== 'win32')
    (process as WithExecve).execve?.(process.execPath, [process.execPath, '--eval', `process.exit(${code})`]);
  process.removeAllListeners(signal);
  process.kill(process.pid, signal);
  process.exit(code || 128 + constants.signals[signal]);
}

export function exit(code = Number(process.exitCode ?? 0)): never {
  // A service manager takes SIGTERM for a clean end.
  if (hungCalls()) exitAtOnce(code, code ? 'SIGKILL' : 'SIGTERM');
  process.exit(code);
}
