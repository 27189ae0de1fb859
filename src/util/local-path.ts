import { realpathSync } from 'node:fs';
import { userInfo } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';

/** The account that lakewake runs as. A container's arbitrary user has none. */
export function account(): { username: string; homedir: string } | undefined {
  try {
    return userInfo();
  } catch {
    return undefined;
  }
}

/** A service manager or cron may give no HOME. The account's own is then taken. */
export function homeFolder(): string | undefined {
  return process.env[process.platform === 'win32' ? 'USERPROFILE' : 'HOME'] || account()?.homedir || undefined;
}

/** Makes a path absolute, expanding a leading `~`. */
export function resolvePath(path: string, baseFolder: string): string {
  return resolve(
    baseFolder,
    path.replace(/^~(?=$|[\\/])/, () => homeFolder() ?? '~'),
  );
}

/** Follows links as far as the path exists, so that the result is the same before and after the file is made. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return dirname(path) === path ? path : join(realPath(dirname(path)), basename(path));
  }
}
