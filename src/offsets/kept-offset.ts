import { randomUUID } from 'node:crypto';
import { onSink } from '../errors/codes.js';
import { LakewakeError } from '../errors/error.js';
import type { Position } from '../source/position.js';
import { decodeCursor, encodeCursor, type Owner } from './cursor.js';
import { newRecord, startsAfresh, type SinkRecord } from './record.js';
import type { OffsetStore } from './store.js';

type Kept = NonNullable<SinkRecord['kept']>;

function positionIn(owner: Owner, record: SinkRecord | undefined): Position | undefined {
  const cursor = record?.kept?.cursor;
  return cursor === undefined ? undefined : decodeCursor(owner, cursor);
}

/** Only a resync of every table may start a sink afresh that has delivered before. */
function refuseLost({ sink }: Owner, record: SinkRecord | undefined): void {
  if (record?.kept?.cursor !== undefined || startsAfresh(record)) return;
  if (record?.snapshot_id === undefined && !record?.replaces_damaged) return;
  throw new LakewakeError('OFFSET_DAMAGED', `The offset of sink ${sink} is gone from its record in the lake.`, {
    remedy: `Run ${onSink('resync')}, which sends every table again between marks.`,
  });
}

/** The offset of a sink that cannot hold one. It lives in the sink's record in the lake. */
export class KeptOffset {
  private constructor(
    private readonly store: OffsetStore,
    private readonly owner: Owner,
    private kept: Kept,
    /** As it was when this was opened. */
    readonly position: Position | undefined,
  ) {}

  /** Fences every instance that opened it before. */
  static async open(store: OffsetStore, owner: Owner): Promise<KeptOffset> {
    const [fence, stream] = [randomUUID(), randomUUID()];
    let position: Position | undefined;
    const record = await store.update(owner, (stored, now) => {
      refuseLost(owner, stored);
      position = positionIn(owner, stored);
      return { ...(stored ?? newRecord(owner, now)), kept: { stream, ...stored?.kept, fence } };
    });
    return new KeptOffset(store, owner, record!.kept!, position);
  }

  /** Reads it, and fences nobody. */
  static async peek(store: OffsetStore, owner: Owner): Promise<Position | undefined> {
    const { records } = await store.list();
    const record = records.find(({ name, sink }) => name === owner.name && sink === owner.sink);
    refuseLost(owner, record);
    return positionIn(owner, record);
  }

  /** Names this run through the lake's history. */
  get stream(): string {
    return this.kept.stream;
  }

  async requireUnfenced(): Promise<void> {
    await this.store.update(this.owner, (stored) => this.#ours(stored));
  }

  /** With `startsOver`, what follows is a new stream, though it may cover the same snapshots. */
  async move(position: Position, { startsOver = false } = {}): Promise<void> {
    const kept = {
      ...this.kept,
      cursor: encodeCursor(this.owner, position),
      ...(startsOver && { stream: randomUUID() }),
    };
    const change = (stored: SinkRecord | undefined): SinkRecord => ({ ...this.#ours(stored), kept });
    await (this.store.overwrite?.(this.owner, change) ?? this.store.update(this.owner, change));
    this.kept = kept;
  }

  #ours(stored: SinkRecord | undefined): SinkRecord {
    if (stored?.kept?.fence === this.kept.fence) return stored;
    throw new LakewakeError('FENCED', `Another instance has opened sink ${this.owner.sink}, or it was forgotten.`);
  }
}
