import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { beginRun } from './services/shared.js';

/** Builds the command as it stands, fetches the extensions, and stops the shared servers at the end. */
export default function setup() {
  const endRun = beginRun();
  mkdirSync('.cache', { recursive: true });
  const build = mkdtempSync(resolve('.cache/build-'));
  spawnSync('node_modules/.bin/tsc', ['--noCheck', '--declaration', 'false', '--outDir', build], { stdio: 'inherit' });
  process.env.LAKEWAKE_TEST_BIN = join(build, 'cli/bin.cjs');
  process.env.LAKEWAKE_EXTENSIONS ??= 'pypi';
  execFileSync(process.execPath, [process.env.LAKEWAKE_TEST_BIN, 'extensions']);
  return async () => {
    await endRun();
    rmSync(build, { recursive: true, force: true });
  };
}
