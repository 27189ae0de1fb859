import { constants, existsSync, statSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from '../../errors/error.js';
import type { MirrorBatch } from '../../source/batch.js';
import { NotRehearsed, type Rehearsal, type SinkContext } from '../sink.js';
import { readOwnPosition } from '../attached/bookkeeping.js';
import { DuckdbMirror } from './duckdb-mirror.js';
import { existingFile } from './inspection.js';
import { withFile } from '../attached/mirror-file.js';
import type { MirrorOptions } from './settings.js';

/** A daemon waits while the file is copied. */
const LARGEST_COPY_MB = 500;

/** Gives the reason if there can be no copy. */
async function copyMirror(from: string, to: string): Promise<string | undefined> {
  if (statSync(from).size > LARGEST_COPY_MB * 1e6) return `the mirror is over ${LARGEST_COPY_MB} MB, too large to copy`;
  try {
    // The database comes last, because closing it drops this process's lock on it.
    if (existsSync(`${from}.wal`)) await copyFile(`${from}.wal`, `${to}.wal`);
    await copyFile(from, to, constants.COPYFILE_FICLONE);
    return undefined;
  } catch (error) {
    if (codeOf(error) !== 'DISK_FULL') throw error;
    return 'the temporary folder has no room for a copy of the mirror';
  }
}

/** The real sink, on a copy in the engine's folder. Opening the mirror itself for writing would shut its readers out. */
export async function rehearseMirror(context: SinkContext, options: MirrorOptions): Promise<Rehearsal<MirrorBatch>> {
  const { engine, signal } = context;
  const [path, copy] = [existingFile(options), join(engine.folder, 'rehearsal.duckdb')];
  const original =
    path &&
    (await engine.withSession((session) =>
      withFile(session, { path, options: ['READ_ONLY'], signal }, async () => ({
        position: await readOwnPosition(session, context),
        obstacle: await copyMirror(path, copy),
      })),
    ));
  if (!original || !original.obstacle)
    return DuckdbMirror.open(context, { ...options, path: copy, publishEveryMs: undefined });
  const refusal = new NotRehearsed(`${original.obstacle}. The step could be planned.`);
  return {
    position: original.position,
    apply: ({ changes }) => (changes.length ? Promise.reject(refusal) : Promise.resolve()),
    close: () => Promise.resolve(),
  };
}
