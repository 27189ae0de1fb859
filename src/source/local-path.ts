import { homedir } from 'node:os';
import { resolve } from 'node:path';

/** Makes a path absolute, expanding a leading `~`. */
export function resolvePath(path: string, baseFolder: string): string {
  return resolve(baseFolder, path.replace(/^~(?=$|[\\/])/, homedir));
}
