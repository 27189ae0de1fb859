import type { Owner } from './cursor.js';
import type { LoggedCommand, SinkRecord } from './record.js';
import type { Change, OffsetStore } from './store.js';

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

  async logCommand(): Promise<void> {}

  commands(): Promise<LoggedCommand[]> {
    return Promise.resolve([]);
  }

  async checkWritable(): Promise<void> {}

  async close(): Promise<void> {}
}
