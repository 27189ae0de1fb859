import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { tolerating } from '../../offsets/file-lock.js';
import { realPath } from '../../util/local-path.js';
import type { Replica } from '../sink.js';

/** Opening the mirror says what is wrong with its folder. */
const UNUSABLE = ['ENOENT', 'EEXIST', 'EACCES', 'EPERM', 'EROFS', 'ENOTDIR', 'EISDIR'];

/** The id is in a file beside the mirror, so that it can be read while the mirror is held, and outlasts its removal. */
export function replicaAt(path: string): Replica {
  const file = `${realPath(path)}.id`;
  let id: string | undefined;
  const read = (): string | undefined =>
    (id ??= tolerating(UNUSABLE, () => /[\da-f]{8}/.exec(readFileSync(file, 'utf8'))?.[0]));
  return {
    id: read,
    exists: () => existsSync(path),
    claim() {
      if (id && existsSync(file)) return;
      tolerating(UNUSABLE, () => {
        mkdirSync(dirname(file), { recursive: true });
        writeFileSync(file, `${read() ?? randomBytes(4).toString('hex')}\n`, { flag: 'wx' });
      });
    },
  };
}
