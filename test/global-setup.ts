import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { buildSync } from 'esbuild';
import { beginRun } from './services/shared.js';

/** Builds the command as it stands, fetches the extensions, and stops the shared servers at the end. */
export default function setup() {
  const endRun = beginRun();
  mkdirSync('.cache', { recursive: true });
  const build = mkdtempSync(resolve('.cache/build-'));
  const sources = readdirSync('src', { recursive: true, encoding: 'utf8' }).map((name) => join('src', name));
  const options = { outdir: build, outbase: 'src', platform: 'node', target: 'node20' } as const;
  buildSync({ ...options, format: 'esm', entryPoints: sources.filter((name) => name.endsWith('.ts')) });
  buildSync({ ...options, format: 'cjs', entryPoints: ['src/cli/bin.cts'], outExtension: { '.js': '.cjs' } });
  process.env.LAKEWAKE_TEST_BIN = join(build, 'cli/bin.cjs');
  process.env.LAKEWAKE_EXTENSIONS ??= 'pypi';
  // Tests share the cores, and a DuckDB thread spins while it waits for another that is not being run.
  process.env.LAKEWAKE_THREADS ??= '1';
  execFileSync(process.execPath, [process.env.LAKEWAKE_TEST_BIN, 'extensions', 'quack']);
  return async () => {
    await endRun();
    rmSync(build, { recursive: true, force: true });
  };
}
