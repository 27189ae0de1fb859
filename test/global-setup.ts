import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { announceInstalls } from './services/packages.js';
import { beginRun } from './services/shared.js';
import { buildCommand } from './support/build.js';

/** Builds the command as it stands, fetches the extensions, and stops the shared servers at the end. */
export default function setup() {
  if (!process.env.LAKEWAKE_TEST_QUICK) announceInstalls();
  const endRun = beginRun();
  mkdirSync('.cache', { recursive: true });
  const build = mkdtempSync(resolve('.cache/build-'));
  buildCommand('src', build);
  process.env.LAKEWAKE_TEST_BIN = join(build, 'cli/bin.cjs');
  process.env.LAKEWAKE_EXTENSIONS ??= 'pypi';
  // Tests share the cores, and a DuckDB thread spins while it waits for another that is not being run.
  process.env.LAKEWAKE_THREADS ??= '1';
  execFileSync(process.execPath, [
    process.env.LAKEWAKE_TEST_BIN,
    'extensions',
    ...(process.env.LAKEWAKE_TEST_QUICK ? [] : ['quack']),
  ]);
  return async () => {
    await endRun();
    rmSync(build, { recursive: true, force: true });
  };
}
