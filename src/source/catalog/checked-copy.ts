import { closeSync, constants, openSync, readSync, statSync } from 'node:fs';
import { chmod, copyFile, mkdtemp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { LakewakeError } from '../../errors/error.js';

/** Covers SQLite's change counter, and both of DuckDB's database headers. */
const HEADER_BYTES = 8256;
/** Covers the salt that SQLite changes when it starts its log afresh. */
const LOG_HEADER_BYTES = 32;
/** Logs that only grow between checkpoints. A torn tail is ignored on opening, so one may grow while it is copied. */
const LOGS = ['.wal', '-wal'];
/** Files that exist while the main one is being rewritten. With it, they are whole only if none of them moves. */
const JOURNALS = ['-journal', '.wal.checkpoint', '.wal.recovery'];
const COPY_PATIENCE_MS = 10_000;

export interface FileState {
  header: Buffer;
  /** Changes with every commit. */
  version: string;
  /** Changes with whatever would tear a copy. */
  stability: string;
}

function ignoreMissing(error: unknown): undefined {
  if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
  return undefined;
}

function look(path: string, headerBytes: number): { header: Buffer; identity: string; extent: string } | undefined {
  const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
  if (!stats) return undefined;
  try {
    const descriptor = openSync(path, 'r');
    try {
      const buffer = Buffer.alloc(headerBytes);
      const header = buffer.subarray(0, readSync(descriptor, buffer, 0, headerBytes, 0));
      return {
        header,
        identity: `${stats.ino}:${header.toString('latin1')}`,
        extent: `${stats.size}:${stats.mtimeNs}`,
      };
    } finally {
      closeSync(descriptor);
    }
  } catch (error) {
    return ignoreMissing(error);
  }
}

/** The state of a catalog file and its logs. Closing the file drops this process's POSIX locks on it. */
export function fileState(path: string): FileState | undefined {
  const journals = JOURNALS.map((suffix) => look(path + suffix, LOG_HEADER_BYTES));
  const main = look(path, HEADER_BYTES);
  if (!main) return undefined;
  const logs = LOGS.map((suffix) => look(path + suffix, LOG_HEADER_BYTES));
  const stability = [
    ...[main, ...journals].map((file) => file && file.identity + file.extent),
    ...logs.map((log) => log?.identity),
  ].join('|');
  return { header: main.header, stability, version: stability + logs.map((log) => log?.extent).join('|') };
}

export interface Copy {
  path: string;
  /** The original was at least this new. */
  version: string;
  remove(): Promise<void>;
}

async function copyOne(from: string, to: string): Promise<void> {
  await copyFile(from, to, constants.COPYFILE_FICLONE);
  await chmod(to, 0o600);
}

/** Copies a catalog without taking any lock, again and again until its files stood still meanwhile. */
export async function checkedCopy(path: string, parentFolder: string): Promise<Copy> {
  const deadline = Date.now() + COPY_PATIENCE_MS;
  while (Date.now() < deadline) {
    const before = fileState(path);
    const folder = await mkdtemp(join(parentFolder, 'catalog-'));
    const remove = (): Promise<void> => rm(folder, { recursive: true, force: true });
    const copy = join(folder, 'catalog');
    for (const suffix of ['', ...JOURNALS, ...LOGS]) await copyOne(path + suffix, copy + suffix).catch(ignoreMissing);
    if (before && before.stability === fileState(path)?.stability)
      return { path: copy, version: before.version, remove };
    await remove();
    await sleep(Math.random() * 10);
  }
  const message = `The catalog ${path} never stood still for long enough to be copied.`;
  throw new LakewakeError('CATALOG_UNAVAILABLE', message, {
    remedy: "A SQLite catalog needs no copying if its writers attach it with META_JOURNAL_MODE 'WAL'.",
  });
}
