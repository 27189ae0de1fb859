import { constants, existsSync } from 'node:fs';
import { copyFile, open, rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { LakewakeError } from '../../errors/error.js';
import type { MirrorOptions } from './settings.js';

/** With `publish_every`, batches go to this file, and the user's path gets copies of it. */
export function workingCopyOf(path: string): string {
  return `${path}.working`;
}

export function writtenFile({ path, publishEveryMs }: MirrorOptions): string {
  return publishEveryMs === undefined ? path : workingCopyOf(path);
}

async function sync(path: string): Promise<void> {
  const handle = await open(path, 'r');
  await handle.sync().finally(() => handle.close());
}

/** Puts a file in another's place in one step. Whoever has the old one open keeps it. */
export async function moveIntoPlace(from: string, to: string): Promise<void> {
  await sync(from);
  await rename(from, to);
  if (process.platform !== 'win32') await sync(dirname(to));
}

/** Replaces `to` with a copy of `from`, which nobody may be writing. A crash leaves at most a spare file. */
export async function swapInCopy(from: string, to: string): Promise<void> {
  for (const log of [`${from}.wal`, `${to}.wal`].filter((path) => existsSync(path))) {
    // DuckDB would replay it onto the wrong file, or the copy would lack what is in it.
    throw new LakewakeError('SINK_BUSY', `The mirror cannot be copied while ${log} exists.`, {
      remedy:
        'A program has that database open for writing, or died with it open. Open it once and close it, and from then on open it read-only.',
    });
  }
  const spare = `${to}.new`;
  try {
    await copyFile(from, spare, constants.COPYFILE_FICLONE);
    await moveIntoPlace(spare, to);
  } finally {
    await rm(spare, { force: true });
  }
}
