import type { Settings, SinkSettings } from '../config/settings.js';
import { hasCode } from '../errors/error.js';
import type { Owner } from '../offsets/cursor.js';
import type { LoggedCommand, SinkRecord } from '../offsets/record.js';
import { MemoryStore, type Change, type OffsetStore } from '../offsets/store.js';
import type { Logger } from '../util/logger.js';
import { whoAmI } from './commands.js';

const ABANDON_AFTER_MS = 7 * 864e5;

/**
 * Lets many people run one sink's settings, each into a file of their own. The first has the record of the sink's name,
 * and each other one has `SINK@ID`. Callers see their own under the plain name, and all others with an id.
 */
export class ReplicaStore implements OffsetStore {
  readonly place: string;
  /** By sink: the name of this replica's record, once it is known. */
  readonly #names = new Map<string, string>();
  /** Holds the records of the sinks in `#denied`. */
  readonly #private = new MemoryStore();
  readonly #denied = new Set<string>();

  constructor(
    private readonly store: OffsetStore,
    private readonly settings: Settings,
    private readonly log: Logger,
  ) {
    this.place = store.place;
  }

  isPrivate({ sink }: Owner): boolean {
    return this.#denied.has(sink);
  }

  async list(): Promise<{ records: SinkRecord[]; now: Date }> {
    const own = await this.#private.list();
    const { records, now } = await this.store
      .list()
      .catch((error: Error) => (this.#denied.size && hasCode(error, 'OFFSETS_DENIED') ? own : Promise.reject(error)));
    const seen = records.map((record) => this.#asSeen(record, records));
    const isReplaced = ({ name, sink }: Owner): boolean => name === this.settings.name && this.#denied.has(sink);
    return { records: [...seen.filter((record) => !isReplaced(record)), ...own.records], now };
  }

  async update(owner: Owner, change: Change): Promise<SinkRecord | undefined> {
    const sink = this.#sinkOf(owner);
    const id = sink?.driver.replica?.id();
    if (!sink || !id) return this.store.update(await this.#stored(owner), change);
    if (this.#denied.has(sink.name)) return this.#private.update(owner, change);
    try {
      return await this.#updateOwn(sink, id, change);
    } catch (error) {
      if (!hasCode(error, 'OFFSETS_DENIED')) throw error;
      const message =
        'The lake is read-only here, so its `status` will not list this mirror, and no expiry will wait for it.';
      if (!this.#denied.has(sink.name)) this.log.warn({ sink: sink.name, cause: error.message }, message);
      this.#denied.add(sink.name);
      return this.#private.update(owner, change);
    }
  }

  overwrite(owner: Owner, change: (record: SinkRecord | undefined) => SinkRecord): Promise<unknown> {
    return this.store.overwrite?.(owner, change) ?? this.store.update(owner, change);
  }

  async logCommand(command: LoggedCommand): Promise<void> {
    return this.store.logCommand({ ...command, sink: (await this.#stored(command)).sink });
  }

  async commands(limit: number, owner?: Owner): Promise<LoggedCommand[]> {
    return this.store.commands(limit, owner && (await this.#stored(owner)));
  }

  checkWritable(): Promise<void> {
    return this.store.checkWritable();
  }

  close(): Promise<void> {
    return this.store.close();
  }

  #sinkOf({ name, sink }: Owner): SinkSettings | undefined {
    return name === this.settings.name
      ? this.settings.sinks.find((one) => one.name === sink && one.driver.replica)
      : undefined;
  }

  /** Whether the record of the sink's plain name is this replica's, or may become so. */
  #isOwn({ replica, snapshot_id }: SinkRecord, { driver }: SinkSettings): boolean {
    const id = driver.replica?.id();
    return !id || (replica ? replica.id === id : snapshot_id === undefined || driver.replica!.exists());
  }

  #asSeen(record: SinkRecord, all: SinkRecord[]): SinkRecord {
    const [plain = '', suffix] = record.sink.split('@');
    const sink = this.#sinkOf({ name: record.name, sink: plain });
    if (!sink) return record;
    const own = `${plain}@${sink.driver.replica!.id()}`;
    const isOwn = suffix
      ? record.sink === own
      : this.#isOwn(record, sink) && !all.some((one) => one.name === record.name && one.sink === own);
    const afterMs = sink.abandonAfterMs ?? (record.needed_until ? undefined : ABANDON_AFTER_MS);
    return {
      ...record,
      sink: isOwn ? plain : `${plain}@${suffix ?? record.replica?.id ?? 'first'}`,
      ...(afterMs && { needed_until: new Date(Date.parse(record.updated_at) + afterMs).toISOString() }),
    };
  }

  /** The name under which a record that callers see is stored. */
  async #stored(owner: Owner): Promise<Owner> {
    const sink = this.#sinkOf({ ...owner, sink: owner.sink.replace(/@.*/, '') });
    const known = sink?.name === owner.sink && this.#names.get(sink.name);
    if (!sink || known) return { ...owner, sink: known || owner.sink };
    const { records } = await this.store.list();
    const ofPipeline = records.filter(({ name }) => name === owner.name);
    const found = ofPipeline.find((record) => this.#asSeen(record, records).sink === owner.sink);
    const isTaken = sink.name === owner.sink && ofPipeline.some((record) => record.sink === owner.sink);
    return { ...owner, sink: found?.sink ?? (isTaken ? `${owner.sink}@${sink.driver.replica!.id()}` : owner.sink) };
  }

  async #updateOwn(sink: SinkSettings, id: string, change: Change): Promise<SinkRecord | undefined> {
    const { name } = this.settings;
    const withId = `${sink.name}@${id}`;
    // Not by `list`, which a damaged record of any sink would fail.
    const stored =
      this.#names.get(sink.name) ??
      ((await this.store.update({ name, sink: withId }, (record) => record)) ? withId : sink.name);
    let isTaken = false;
    const written = await this.store.update({ name, sink: stored }, (record, now) => {
      if ((isTaken = stored !== withId && !!record && !this.#isOwn(record, sink))) return record;
      const seen = record && { ...record, sink: sink.name };
      const changed = change(seen, now);
      if (changed === seen || !changed) return changed && record;
      const untilMs = Math.max(
        now.getTime() + (sink.abandonAfterMs ?? ABANDON_AFTER_MS),
        Date.parse(changed.lease?.until ?? '') || 0,
      );
      return { ...changed, sink: stored, replica: { id, of: whoAmI() }, needed_until: new Date(untilMs).toISOString() };
    });
    this.#names.set(sink.name, isTaken ? withId : stored);
    return isTaken ? this.#updateOwn(sink, id, change) : written && { ...written, sink: sink.name };
  }
}
