import type { Owner } from './cursor.js';
import type { LoggedCommand, SinkRecord } from './record.js';

/** Gives the new record, the same object to write nothing, or undefined to remove it. It may be called again. */
export type Change = (record: SinkRecord | undefined, now: Date) => SinkRecord | undefined;

/** What to write in the place of a record that may be there and damaged. */
export function changed(
  change: Change,
  seen: SinkRecord | undefined,
  isThere: boolean,
  now: Date,
): SinkRecord | undefined {
  const record = change(seen, now);
  return record && isThere && !seen ? { ...record, replaces_damaged: true } : record;
}

/**
 * Where the lake's copy of the offsets lives. No call holds a lock that a frozen process could keep, and none touches
 * anything that the lake's writers use. Times come from the store's clock, so that hosts need not agree.
 */
export interface OffsetStore {
  /** For messages. */
  readonly place: string;
  /** The records of every pipeline. Creates nothing. */
  list(): Promise<{ records: SinkRecord[]; now: Date }>;
  /** Reads and replaces one record atomically. A damaged one counts as missing. */
  update(owner: Owner, change: Change): Promise<SinkRecord | undefined>;
  /** The same in one trip, for a change that needs no clock and always writes, if this process wrote the record last. */
  overwrite?(owner: Owner, change: (record: SinkRecord | undefined) => SinkRecord): Promise<unknown>;
  /** Whether no other process sees the record after all, as when the lake turned out to be read-only. */
  isPrivate?(owner: Owner): boolean;
  logCommand(command: LoggedCommand): Promise<void>;
  /** The newest commands, of one sink or of all, newest first. */
  commands(limit: number, owner?: Owner): Promise<LoggedCommand[]>;
  /** Throws what `update` would throw for want of a permission, and changes nothing. */
  checkWritable(): Promise<void>;
  close(): Promise<void>;
}

/** The store of `offsets: none`. No other process sees it, so every lease is free and no command arrives. */
export class MemoryStore implements OffsetStore {
  readonly place = "this process's memory";
  readonly #records = new Map<string, SinkRecord>();

  list(): Promise<{ records: SinkRecord[]; now: Date }> {
    return Promise.resolve({ records: [...this.#records.values()], now: new Date() });
  }

  update(owner: Owner, change: Change): Promise<SinkRecord | undefined> {
    const key = JSON.stringify([owner.name, owner.sink]);
    const record = change(this.#records.get(key), new Date());
    if (record) this.#records.set(key, record);
    else this.#records.delete(key);
    return Promise.resolve(record);
  }

  isPrivate(): boolean {
    return true;
  }

  async logCommand(): Promise<void> {}

  commands(): Promise<LoggedCommand[]> {
    return Promise.resolve([]);
  }

  async checkWritable(): Promise<void> {}

  async close(): Promise<void> {}
}
