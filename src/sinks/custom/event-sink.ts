import { once } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { LakewakeError } from '../../errors/error.js';
import { changesOf, type Change, type RawEvent } from '../../events/change.js';
import { decodeCursor, encodeCursor } from '../../offsets/cursor.js';
import type { StreamBatch, StreamPart } from '../../source/batch.js';
import { awaitingCopy, type Position } from '../../source/position.js';
import type { Sink, SinkContext, StreamDriver } from '../sink.js';
import { streamSink } from '../stream/stream-writer.js';
import type { ByteChannel, PartStart, Transport } from '../stream/transport.js';
import { asSinkCode } from './own-errors.js';
/** A destination that takes changes as objects. It is exactly once if `commit` is atomic. */
export interface EventDestination {
  /** The cursor that `commit` last stored, or undefined if it never did. It is asked for again after any error. */
  cursor(options: { signal: AbortSignal }): Promise<string | undefined>;
  /**
   * Stores all the changes and the cursor, together or not at all. Read them to the end; there may be none. If two
   * instances can run, refuse unless the stored cursor is still the one that this instance last read or wrote.
   * The signal aborts when the batch is abandoned, as on a stop.
   */
  commit(changes: AsyncIterable<Change>, cursor: string, options: { signal: AbortSignal }): Promise<void>;
}

const EVENTS_AT_ONCE = 1000;

/** Makes a sink of a destination, for those who need not work in SQL. */
export function eventSink(destination: EventDestination): StreamDriver {
  async function open(context: SinkContext): Promise<Sink<StreamBatch>> {
    const stored = await asSinkCode(() => destination.cursor({ signal: context.signal }));
    const position = stored === undefined ? undefined : decodeCursor(context.owner, stored);
    return streamSink(context, new ObjectTransport(destination, context, position));
  }
  return { kind: 'stream', open };
}

/** Where a sink stood before a batch. Before its first, it had every table still to copy. */
function positionBefore({ from, to }: StreamBatch): Position {
  return from ?? { ...to, tables: to.tables.map((state) => awaitingCopy(state, 'now')) };
}

/** Feeds what the writer sends to one call of `commit` for each batch. */
class ObjectTransport implements Transport {
  readonly inSnapshotOrder = true;
  #batch!: StreamBatch;
  #events: RawEvent[] = [];
  #call: { queue: PassThrough; ended: Promise<void> } | undefined;

  constructor(
    private readonly destination: EventDestination,
    private readonly context: SinkContext,
    readonly position: Position | undefined,
  ) {}

  get isFull(): boolean {
    return this.#events.length >= EVENTS_AT_ONCE;
  }

  begin(batch: StreamBatch): void {
    this.#batch = batch;
    this.#call = undefined;
  }

  channel({ table }: StreamPart, { origin }: PartStart): ByteChannel {
    const text = (bytes: Uint8Array | null): string | null => bytes && Buffer.from(bytes).toString();
    return {
      send: ({ snapshot, op, before, after }, value) => {
        const images = { before: text(before), after: text(after), json: Buffer.concat(value).toString() };
        this.#events.push({ snapshot: origin.snapshots.get(snapshot)!, table, op, ...images });
      },
    };
  }

  async flush(): Promise<void> {
    const { queue, ended } = (this.#call ??= this.#startCall());
    if (!queue.write(this.#events.splice(0))) await Promise.race([once(queue, 'drain'), ended]);
  }

  commit(): Promise<void> {
    const { queue, ended } = (this.#call ??= this.#startCall());
    queue.end(this.#events.splice(0));
    return ended;
  }

  /** The call in hand must have ended before the cursor is asked for again. */
  async close(): Promise<void> {
    this.#call?.queue.destroy();
    await this.#call?.ended.catch(() => undefined);
  }

  #startCall(): { queue: PassThrough; ended: Promise<void> } {
    const queue = new PassThrough({ objectMode: true, highWaterMark: 1 });
    const ended = this.#callCommit(changesOf(queue));
    ended.catch(() => undefined);
    return { queue, ended };
  }

  async #callCommit(changes: AsyncGenerator<Change>): Promise<void> {
    const { owner, signal } = this.context;
    const commit = (given: AsyncIterable<Change>, position: Position): Promise<void> =>
      asSinkCode(() => this.destination.commit(given, encodeCursor(owner, position), { signal }));
    let hasFailed = false;
    const next = (): Promise<IteratorResult<Change>> =>
      changes.next().catch((error: Error) => ((hasFailed = true), Promise.reject(error)));
    // It has no `return`, so what a `break` leaves can still be seen.
    const unclosable = { next, [Symbol.asyncIterator]: () => unclosable };
    await commit(unclosable, this.#batch.to);
    const after = await next().catch(() => undefined);
    if (after?.done && !hasFailed) return;
    // The stored cursor lies past changes that were never read.
    await commit(changesOf(Readable.from([])), positionBefore(this.#batch));
    const message = `The \`commit\` of sink ${owner.sink} stored a cursor without reading every change. The cursor was put back, so those that it did read will come again.`;
    throw new LakewakeError('CHANGES_UNREAD', message, { snapshot: this.#batch.to.snapshotId });
  }
}
