import { closeSync, constants, existsSync, openSync, statSync } from 'node:fs';
import { copyFile, open, rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import pRetry from 'p-retry';
import type { Session } from '../../engine/session.js';
import { ident, literal } from '../../engine/sql.js';
import { briefly, codeOf, DuckdbError, hasCode, LakewakeError, messageOf } from '../../errors/error.js';
import type { TableName } from '../../source/schema.js';
import { mutexOf } from '../../util/mutex.js';

/** The name that the mirror is attached under. */
export const MIRROR = 'lakewake_mirror';

/** How long to wait in place for a reader to leave, before the loop's own back-off takes over. */
const WAIT_FOR_READER = { retries: Infinity, minTimeout: 10, maxTimeout: 100, randomize: true, maxRetryTime: 5000 };

export function mirrorTable({ schema, name }: TableName): string {
  return ident(MIRROR, schema, name);
}

/** An empty file, as `mktemp` leaves, is no database yet. */
export function hasDatabase(path: string): boolean {
  return (statSync(path, { throwIfNoEntry: false })?.size ?? 0) > 0;
}

function explainAttach(error: unknown, path: string): unknown {
  const message = messageOf(error);
  if (/Conflicting lock|Could not set lock|being used by another process/.test(message)) {
    const holder = /held in (.*? \(PID \d+\))/.exec(message)?.[1] ?? 'another program';
    return new LakewakeError('SINK_BUSY', `The mirror ${path} is held open by ${holder}.`);
  }
  if (/created with an? newer version of DuckDB/.test(message)) {
    const problem = `The mirror ${path} was written by a DuckDB newer than 1.5, in a storage format that lakewake cannot write.`;
    return new LakewakeError('MIRROR_FORMAT_NEWER', problem);
  }
  if (/not a valid DuckDB database|version number|Is a directory/.test(message)) {
    const problem = `${path} is not a DuckDB database that lakewake can open: ${briefly(error)}`;
    return new LakewakeError('SINK_FOREIGN', problem, { remedy: 'Choose another path, or move that file away.' });
  }
  if (!/^IO Error/.test(message) || ['DISK_FULL', 'OUT_OF_MEMORY'].includes(codeOf(error))) return error;
  return new LakewakeError('SINK_UNAVAILABLE', `Cannot open the mirror: ${briefly(error)}`, {
    remedy: 'Check the path and its permissions.',
  });
}

export interface Hold {
  path: string;
  /** ATTACH options. */
  options?: string[];
  /** The whole ATTACH, if the file is no plain database. */
  statement?: string;
  signal: AbortSignal;
}

/** Attaches a DuckDB file, waiting a little for whoever holds it. The function that it returns lets go. */
export async function holdFile(
  session: Session,
  { path, options = [], statement, signal }: Hold,
): Promise<() => Promise<void>> {
  const unlock = await new Promise<() => void>((locked) => void mutexOf(path).run(() => new Promise<void>(locked)));
  const attach = (): Promise<number> =>
    session
      .run(statement ?? `ATTACH ${literal(path)} AS ${MIRROR} (${['TYPE duckdb', ...options].join(', ')})`)
      .catch((error: unknown) => {
        throw explainAttach(error, path);
      });
  const letGo = async (): Promise<void> => {
    try {
      // Not through `run`, which refuses work after an abort.
      if (!session.released) await session.connection.run(`DETACH DATABASE IF EXISTS ${MIRROR}`);
    } catch (error) {
      // After an internal error DuckDB never lets go. Closing any descriptor of a file drops this process's lock on it.
      if (/database has been invalidated/.test(messageOf(error))) closeSync(openSync(path, 'r'));
      throw new DuckdbError(error);
    } finally {
      unlock();
    }
  };
  try {
    const shouldRetry = ({ error }: { error: Error }): boolean => hasCode(error, 'SINK_BUSY');
    await pRetry(attach, { ...WAIT_FOR_READER, signal, shouldRetry });
  } catch (error) {
    await letGo().catch(() => undefined);
    throw error;
  }
  return letGo;
}

/** Holds the file for as long as `work` takes, and no longer, so that people can query it. */
export async function withFile<Result>(session: Session, hold: Hold, work: () => Promise<Result>): Promise<Result> {
  const letGo = await holdFile(session, hold);
  try {
    const result = await work();
    await letGo();
    return result;
  } catch (error) {
    await letGo().catch(() => undefined);
    throw error;
  }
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

/** Throws if one of these databases has a write-ahead log. */
export function refuseLogs(...databases: string[]): void {
  for (const log of databases.map((path) => `${path}.wal`).filter((path) => existsSync(path))) {
    // DuckDB would replay it onto the wrong file, or the copy would lack what is in it.
    throw new LakewakeError('SINK_BUSY', `The mirror cannot be copied while ${log} exists.`, {
      remedy:
        'A program has that database open for writing, or died with it open. Open it once and close it, and from then on open it read-only.',
    });
  }
}

/** Replaces `to` with a copy of `from`, which nobody may be writing. A crash leaves at most a spare file. */
export async function swapInCopy(from: string, to: string): Promise<void> {
  refuseLogs(from, to);
  const spare = `${to}.new`;
  try {
    await copyFile(from, spare, constants.COPYFILE_FICLONE);
    await moveIntoPlace(spare, to);
  } finally {
    await rm(spare, { force: true });
  }
}
