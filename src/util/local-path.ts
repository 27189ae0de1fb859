import { realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';

/** Makes a path absolute, expanding a leading `~`. */
export function resolvePath(path: string, baseFolder: string): string {
  return resolve(baseFolder, path.replace(/^~(?=$|[\\/])/, homedir));
}

/** Follows links as far as the path exists, so that the result is the same before and after the file is made. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return dirname(path) === path ? path : join(realPath(dirname(path)), basename(path));
  }
}
