import { randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync, renameSync, rmdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** A lock is held for a few milliseconds at most, so one this old belongs to a frozen or killed process. */
const STALE_MS = 1000;

export function errnoOf(error: unknown): string {
  return (error as NodeJS.ErrnoException).code ?? '';
}

/** Runs `work`, and gives undefined if it fails in one of these ways. */
export function tolerating<Result>(errnos: string[], work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    if (errnos.includes(errnoOf(error))) return undefined;
    throw error;
  }
}

function removeIfEmpty(folder: string): void {
  tolerating(['ENOENT', 'ENOTEMPTY', 'EEXIST'], () => rmdirSync(folder));
}

function breakIfStale(lock: string): void {
  tolerating(['ENOENT'], () => {
    for (const name of readdirSync(lock)) {
      const draft = join(lock, name);
      if (Math.abs(Date.now() - statSync(draft).mtimeMs) > STALE_MS) rmSync(draft, { force: true });
    }
  });
  removeIfEmpty(lock);
}

/**
 * Replaces a file with the text that `edit` gives, or removes it for undefined. False means that another process was
 * in the way, and nothing changed.
 *
 * The lock is a folder, and belongs to whoever has the only file in it. That file is the draft of the new text, and
 * renaming it into place is the commit. So breaking a stale lock also takes away its owner's means to commit.
 */
export function tryEdit(file: string, edit: () => string | undefined, mustFlush = (): boolean => false): boolean {
  const lock = `${file}.lock`;
  const draft = join(lock, randomUUID());
  try {
    tolerating(['EEXIST'], () => mkdirSync(lock));
    writeFileSync(draft, '');
    if (readdirSync(lock).length > 1) {
      breakIfStale(lock);
      return false;
    }
    const text = edit();
    if (text === undefined) {
      rmSync(file, { force: true });
    } else {
      writeFileSync(draft, text, { flag: 'r+', flush: mustFlush() });
      renameSync(draft, file);
    }
    return true;
  } catch (error) {
    if (errnoOf(error) === 'ENOENT') return false;
    throw error;
  } finally {
    rmSync(draft, { force: true });
    removeIfEmpty(lock);
  }
}
