import { isDeepStrictEqual } from 'node:util';
import type { Owner } from '../offsets/cursor.js';
import { newRecord, oldestOf, type Holder, type SinkRecord } from '../offsets/record.js';
import type { OffsetStore } from '../offsets/store.js';
import { untilNextBeat } from '../util/alarm.js';
import { Mutex } from '../util/mutex.js';
import { liveHolder, newHolder } from './holder.js';

/** What the holder of a lease says about its sink. */
export type Report = Partial<
  Pick<
    SinkRecord,
    | 'lake_id'
    | 'hidden'
    | 'snapshot_id'
    | 'snapshot_time'
    | 'needed_snapshot_id'
    | 'copying'
    | 'behind'
    | 'unselected'
    | 'state'
    | 'error'
    | 'heeded'
  >
> & {
  /** The id of the last `resync` or `rewind` that the sink has carried out. */
  doneCommand?: string;
};

export interface LeaseOptions {
  store: OffsetStore;
  owner: Owner;
  leaseMs: number;
  /** Called when a command arrives, and when the lease is lost. */
  onNews(): void;
}

const SYNC_EVERY_MS = 400;

function sameContent(first: SinkRecord, second: SinkRecord): boolean {
  return isDeepStrictEqual(JSON.parse(JSON.stringify(first)), JSON.parse(JSON.stringify(second)));
}

/**
 * One instance's tie to a sink's record. In the background it renews the lease, writes what was reported, and hears
 * commands, so that none of this delays a batch. The lease only keeps rivals from fencing each other: safety is the
 * sink's own.
 */
export class Lease {
  readonly #holder = newHolder();
  readonly #turns = new Mutex();
  #timer: NodeJS.Timeout;
  #report: Report = {};
  #record: SinkRecord | undefined;
  #wanted = false;
  #forgotten = false;
  #term = 0;
  #validUntilMs = 0;
  #syncsInFlight = 0;

  constructor(private readonly options: LeaseOptions) {
    const everyMs = Math.min(SYNC_EVERY_MS, Math.ceil(options.leaseMs / 4));
    const tick = (): void => {
      this.#timer = setTimeout(tick, untilNextBeat(everyMs));
      // A store that stays away lets the lease lapse, and `take` then reports why.
      if (!this.#syncsInFlight) this.#sync().catch(() => undefined);
    };
    this.#timer = setTimeout(tick, untilNextBeat(everyMs));
  }

  /** The record as last seen. */
  get record(): SinkRecord | undefined {
    return this.#record;
  }

  /** All that was reported in this term. The record may be a moment behind it. */
  get reported(): Report {
    return this.#report;
  }

  /** Whether no rival can have the lease yet. */
  get held(): boolean {
    return this.#isOurs(this.#record) && performance.now() < this.#validUntilMs;
  }

  /** Grows each time that the lease is gained. In between, a rival may have moved the sink. */
  get term(): number {
    return this.#term;
  }

  /** The instance that had the lease at the last look, if it is another. */
  get rival(): Holder | undefined {
    return this.#isOurs(this.#record) ? undefined : this.#record?.lease?.holder;
  }

  /** Whether `forget` removed the record while this instance watched it. */
  get forgotten(): boolean {
    return this.#forgotten;
  }

  /** Takes or renews the lease, unless a rival has it. */
  async take(): Promise<boolean> {
    this.#wanted = true;
    await this.#sync();
    return this.#isOurs(this.#record);
  }

  /** Notes something to write with the next renewal. It is dropped unless the lease is ours. */
  report(report: Report): void {
    if (this.#isOurs(this.#record)) this.#report = { ...this.#report, ...report };
  }

  /** Writes the last report and frees the lease. Commands are still heard. */
  async release(): Promise<void> {
    this.#wanted = false;
    if (this.#isOurs(this.#record) || this.#syncsInFlight) await this.#sync();
  }

  async close(): Promise<void> {
    clearTimeout(this.#timer);
    await this.release();
  }

  #isOurs(record: SinkRecord | undefined): boolean {
    return record?.lease?.holder.id === this.#holder.id;
  }

  #sync(): Promise<void> {
    this.#syncsInFlight++;
    return this.#turns.run(() => this.#exchange()).finally(() => this.#syncsInFlight--);
  }

  async #exchange(): Promise<void> {
    const { store, owner } = this.options;
    const before = this.#record;
    const startedMs = performance.now();
    let nowMs = 0;
    let hadIt = false;
    const record = await store.update(owner, (stored, now) => {
      nowMs = now.getTime();
      hadIt = this.#isOurs(stored);
      if (stored) return this.#revised(stored, now);
      return before || this.#forgotten || !this.#wanted ? undefined : this.#revised(newRecord(owner, now), now);
    });
    if (before && !record) {
      // A record that was lost in any other way is written anew.
      const [latest] = await store.commands(1, owner);
      this.#forgotten = latest?.command === 'forget' && latest.id !== before.last_command?.id;
    }
    if (record) this.#forgotten = false;
    this.#record = record;
    const ours = this.#isOurs(record);
    const gained = ours && !hadIt;
    if (gained) this.#term++;
    if (ours) this.#validUntilMs = startedMs + Date.parse(record?.lease?.until ?? '') - nowMs;
    if (gained || !ours) this.#report = {};
    const lost = this.#wanted && this.#isOurs(before) && !ours;
    if (lost || before?.last_command?.id !== record?.last_command?.id) this.options.onNews();
  }

  #revised(stored: SinkRecord, now: Date): SinkRecord {
    const { leaseMs } = this.options;
    const ours = this.#isOurs(stored);
    if (!ours && (!this.#wanted || liveHolder(stored, now))) return stored;
    // After a time without the lease, what this instance last knew of the sink is out of date.
    const { doneCommand, ...report } = ours ? this.#report : {};
    const record = { ...stored, ...report };
    if (doneCommand !== undefined && record.pending?.id === doneCommand) record.pending = undefined;
    record.needed_snapshot_id = oldestOf(record.needed_snapshot_id, record.pending?.snapshot_id);
    const fresh = ours && Date.parse(stored.lease?.until ?? '') - now.getTime() > leaseMs * (2 / 3);
    if (this.#wanted && fresh && sameContent(record, stored)) return stored;
    const lease = { holder: this.#holder, until: new Date(now.getTime() + leaseMs).toISOString() };
    return { ...record, lease: this.#wanted ? lease : undefined, updated_at: now.toISOString() };
  }
}
