import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { cached } from '../services/cache.js';
import { buildCommand } from '../support/build.js';

/** Builds a release from its archive, made by `git archive COMMIT package.json src config/lakewake.schema.json`. */
export function buildRelease(commit: string) {
  return cached(`release-${commit}`, async (folder) => {
    // Its page's server wants this folder, and only the routes are compared.
    mkdirSync(join(folder, 'assets/viewer'), { recursive: true });
    execFileSync('tar', ['-xzf', join(import.meta.dirname, `${commit}.tar.gz`), '-C', folder]);
    buildCommand(join(folder, 'src'), join(folder, 'dist'));
  });
}
