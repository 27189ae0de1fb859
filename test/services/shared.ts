import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { until } from '../support/wait.js';

/** The folder of this test run, which all workers share and which is removed at its end. */
export function runFolder(): string {
  const folder = process.env.LAKEWAKE_TEST_RUN_DIR;
  if (!folder) throw new Error('No test run has begun.');
  return folder;
}

/** Has a process stopped at the end of the run, if it still lives. Returns a function that takes that back. */
export function stopAtEnd(pid: number) {
  const file = join(runFolder(), `${pid}.pid`);
  writeFileSync(file, String(pid));
  return () => rmSync(file, { force: true });
}

function signal(pid: number, name: NodeJS.Signals | 0) {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}

/** Makes the run's folder. The function that it returns stops the servers and removes it. */
export function beginRun() {
  const folder = mkdtempSync(join(tmpdir(), 'lakewake-test-'));
  // Postgres runs as another user when the tests run as root.
  chmodSync(folder, 0o755);
  process.env.LAKEWAKE_TEST_RUN_DIR = folder;
  return async () => {
    const pids = readdirSync(folder)
      .filter((name) => name.endsWith('.pid'))
      .map((name) => parseInt(readFileSync(join(folder, name), 'utf8')));
    for (const pid of pids) signal(pid, 'SIGINT');
    await until(() => !pids.some((pid) => signal(pid, 0)), 'the servers to stop', 3000).catch(() => undefined);
    for (const pid of pids) signal(pid, 'SIGKILL');
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  };
}

/** Runs `start` once for all the workers of a run, and gives each its result, which must be JSON. */
export async function once<Result>(name: string, start: () => Promise<Result>): Promise<Result> {
  const outcome = join(runFolder(), `${name}.json`);
  // A recursive mkdir returns a path only to the process that made it.
  if (mkdirSync(join(runFolder(), `${name}.claim`), { recursive: true })) {
    const settled = await start().then(
      (result) => ({ result }),
      (error) => ({ error: String(error?.stack ?? error) }),
    );
    writeFileSync(`${outcome}.new`, JSON.stringify(settled));
    renameSync(`${outcome}.new`, outcome);
  }
  await until(() => existsSync(outcome), `${name} to start`, 600_000);
  const { result, error } = JSON.parse(readFileSync(outcome, 'utf8'));
  if (error) throw new Error(`${name} did not start: ${error}`);
  return result;
}
