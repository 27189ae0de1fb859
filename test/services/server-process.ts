import { spawn, type SpawnOptions } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { until } from '../support/wait.js';
import { stopAtEnd } from './shared.js';

export interface ServerCommand {
  program: string;
  args: string[];
  logFile: string;
  isReady: () => Promise<boolean>;
  options?: SpawnOptions;
}

/** Starts a server that may outlive this worker but not the run. Returns a function that signals it and awaits its end. */
export async function startServer({ program, args, logFile, isReady, options }: ServerCommand) {
  const log = openSync(logFile, 'a');
  const child = spawn(program, args, { ...options, detached: true, stdio: ['ignore', log, log] });
  closeSync(log);
  child.unref();
  const release = child.pid ? stopAtEnd(child.pid) : undefined;
  let ended = false;
  for (const event of ['exit', 'error']) {
    child.once(event, () => {
      ended = true;
      release?.();
    });
  }
  await until(async () => ended || (await isReady()), `${program} to start`);
  if (ended) throw new Error(`${program} ended as it started:\n${readFileSync(logFile, 'utf8').slice(-4000)}`);
  return async (signal: NodeJS.Signals) => {
    child.kill(signal);
    await until(() => ended, `${program} to stop`);
  };
}
