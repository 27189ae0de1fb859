import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';

/**
 * The folder `.cache/<name>`, which `fill` makes the first time. It appears whole or not at all, so runs may overlap
 * or be cut short. What is in it must not depend on its own path.
 */
export async function cached(name: string, fill: (folder: string) => Promise<unknown>) {
  const cache = resolve(import.meta.dirname, '../../.cache');
  const folder = join(cache, name);
  if (existsSync(folder)) return folder;
  mkdirSync(cache, { recursive: true });
  const scratch = mkdtempSync(`${folder}.part-`);
  try {
    await fill(join(scratch, name));
    renameSync(join(scratch, name), folder);
  } catch (error) {
    if (!existsSync(folder)) throw error;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
  return folder;
}
