import { createHash } from 'node:crypto';
import {
  accessSync,
  appendFileSync,
  constants,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { explain, LakewakeError } from '../errors/error.js';
import { realPath } from '../util/local-path.js';
import type { Owner } from './cursor.js';
import { errnoOf, tolerating, tryEdit } from './file-lock.js';
import { damagedRecord, decodeCommand, decodeRecord, type LoggedCommand, type SinkRecord } from './record.js';
import { changed, type Change, type OffsetStore } from './store.js';

const COMMANDS_FILE = 'commands.jsonl';
const LOCK_WAIT_MS = 10_000;

/** Names that are not plain get a hash, since file systems fold case and refuse some characters. */
function fileName({ name, sink }: Owner): string {
  const plainPart = (part: string): string => part.replace(/[^\w-]+/g, '_').slice(0, 60);
  const plain = `${plainPart(name)}.${plainPart(sink)}`.toLowerCase();
  if (plain === `${name}.${sink}`) return `${plain}.json`;
  const hash = createHash('sha256').update(JSON.stringify([name, sink]));
  return `${plain}.${hash.digest('hex').slice(0, 12)}.json`;
}

function readText(file: string): string | undefined {
  return tolerating(['ENOENT'], () => readFileSync(file, 'utf8'));
}

/**
 * One JSON file for each sink, in a folder beside the catalog file.
 *
 * Its I/O is synchronous, because long DuckDB queries can fill Node's thread pool and would keep a lease from being
 * renewed. Only a sink's whole offset is flushed to disk: after a power cut an older copy only protects more snapshots.
 */
export class FileStore implements OffsetStore {
  readonly place: string;

  constructor(catalogFile: string) {
    this.place = `${catalogFile}.lakewake`;
  }

  /** The store of a catalog, however it is reached. It takes in one that lies beside a link to the catalog. */
  static async open(catalogFile: string): Promise<FileStore> {
    const [store, stray] = [new FileStore(realPath(catalogFile)), new FileStore(catalogFile)];
    if (!existsSync(stray.place) || realPath(stray.place) === realPath(store.place)) return store;
    for (const record of (await stray.list()).records)
      await store.update(record, (own) => (own && own.updated_at >= record.updated_at ? own : record));
    const known = new Set((await store.commands(Infinity)).map(({ id }) => id));
    for (const command of (await stray.commands(Infinity)).reverse())
      if (!known.has(command.id)) await store.logCommand(command);
    await stray.#explained(() => rmSync(stray.place, { recursive: true, force: true }));
    return store;
  }

  list(): Promise<{ records: SinkRecord[]; now: Date }> {
    return this.#explained(() => {
      const names = tolerating(['ENOENT'], () => readdirSync(this.place)) ?? [];
      const records = names
        .filter((name) => name.endsWith('.json') && !name.startsWith('.'))
        .flatMap((name) => {
          const file = join(this.place, name);
          const text = readText(file);
          if (text === undefined) return [];
          const record = decodeRecord(text, file);
          if (!record) throw damagedRecord(file);
          return [record];
        });
      return { records, now: new Date() };
    });
  }

  update(owner: Owner, change: Change): Promise<SinkRecord | undefined> {
    const file = join(this.place, fileName(owner));
    const read = (): SinkRecord | undefined => decodeRecord(readText(file) ?? '', file);
    return this.#explained(async () => {
      for (let waitedMs = 0; waitedMs < LOCK_WAIT_MS; waitedMs += 10) {
        const seen = read();
        let record = change(seen, new Date());
        if (record === seen && (seen || !existsSync(file))) return record;
        this.#makeFolder();
        const edit = (): string | undefined => {
          record = changed(change, read(), existsSync(file), new Date());
          return record && `${JSON.stringify(record, undefined, 2)}\n`;
        };
        const edited = tryEdit(file, edit, () => !!record?.kept);
        if (edited) return record;
        await sleep(Math.random() * 20);
      }
      throw new LakewakeError('CATALOG_UNAVAILABLE', `${file} stayed locked.`);
    });
  }

  logCommand(command: LoggedCommand): Promise<void> {
    return this.#explained(() => {
      this.#makeFolder();
      appendFileSync(join(this.place, COMMANDS_FILE), `${JSON.stringify(command)}\n`);
    });
  }

  commands(limit: number, owner?: Owner): Promise<LoggedCommand[]> {
    return this.#explained(() =>
      (readText(join(this.place, COMMANDS_FILE)) ?? '')
        .split('\n')
        .flatMap((line) => decodeCommand(line) ?? [])
        .filter(({ name, sink }) => !owner || (name === owner.name && sink === owner.sink))
        .reverse()
        .slice(0, limit),
    );
  }

  checkWritable(): Promise<void> {
    return this.#explained(() => accessSync(existsSync(this.place) ? this.place : dirname(this.place), constants.W_OK));
  }

  async close(): Promise<void> {}

  // Not recursive: if the lake's own folder has gone, it must not be made again.
  #makeFolder(): void {
    tolerating(['EEXIST'], () => mkdirSync(this.place));
  }

  async #explained<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    try {
      return await work();
    } catch (error) {
      const errno = errnoOf(error);
      const message = `lakewake cannot keep its offsets in ${this.place} (${errno}).`;
      if (errno === 'ENOENT') throw new LakewakeError('CATALOG_UNAVAILABLE', message, { cause: error });
      if (!['EACCES', 'EPERM', 'EROFS', 'ENOTDIR'].includes(errno)) throw explain(error);
      throw new LakewakeError('OFFSETS_DENIED', message, {
        remedy: 'Make that a folder which lakewake may write to, or set `offsets: none` for a read-only lake.',
        cause: error,
      });
    }
  }
}
