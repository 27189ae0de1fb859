import { once } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { Workspace } from '../../engine/workspace.js';
import { onSink } from '../../errors/codes.js';
import { errorFields, hasCode, LakewakeError } from '../../errors/error.js';
import { beforeColumns, type Before } from '../../events/before.js';
import { changesOf, type Change, type RawEvent } from '../../events/change.js';
import { decodeCursor, encodeCursor } from '../../offsets/cursor.js';
import type { StreamBatch, StreamPart } from '../../source/batch.js';
import { awaitingCopy, type Position } from '../../source/position.js';
import type { TableName } from '../../source/schema.js';
import { onFilesOf } from '../../source/rows/file-faults.js';
import type { EventCount, Sink, SinkContext, StreamDriver } from '../sink.js';
import { streamSink } from '../stream/stream-writer.js';
import type { ByteChannel, PartStart, Transport } from '../stream/transport.js';
import { asSinkCode } from './own-errors.js';

/**
 * A destination that takes changes as objects. It is exactly once if `commit` is atomic. Both functions are also given
 * `{ signal }`, which aborts when the work is abandoned. To name that, use `EventDestination<Abortable>`.
 */
export interface EventDestination<More extends Abortable | [] = []> {
  /** The cursor that `commit` last stored, or undefined if it never did. It is asked for again after any error. */
  cursor(...more: More): Promise<string | undefined>;
  /**
   * Stores all the changes and the cursor, together or not at all. Read them to the end; there may be none. If two
   * instances can run, refuse unless the stored cursor is still the one that this instance last read or wrote.
   */
  commit(changes: AsyncIterable<Change>, cursor: string, ...more: More): Promise<void>;
}

export type Abortable = [
  options: {
    signal: AbortSignal;
    /** For `commit`: the tables whose `r` changes in this call are all their rows. Drop any other row of them. */
    resynced?: TableName[];
  },
];

const EVENTS_AT_ONCE = 1000;

/** Makes a sink of a destination, for those who need not work in SQL. */
export function eventSink(
  destination: EventDestination<Abortable>,
  { before }: { before?: Before } = {},
): StreamDriver {
  async function open(context: SinkContext): Promise<Sink<StreamBatch>> {
    const stored = await asSinkCode(() => destination.cursor({ signal: context.signal }));
    const position = stored === undefined ? undefined : decodeCursor(context.owner, stored);
    const transport = new ObjectTransport(destination, context, position);
    const sink = streamSink(context, transport);
    const apply = (batch: StreamBatch): Promise<EventCount[]> => sink.apply(batch).finally(() => transport.endCall());
    return { ...sink, apply: (batch) => withStaged(context, batch, apply) };
  }
  return { kind: 'stream', before, open };
}

/** Reads a batch's rows first, so that no fault of the lake comes after `commit` has seen a change. */
function withStaged<Result>(
  { engine }: SinkContext,
  batch: StreamBatch,
  work: (staged: StreamBatch) => Promise<Result>,
): Promise<Result> {
  return engine.withSession(async (session) => {
    const [workspace, parts] = [new Workspace(session, 'memory'), [] as StreamPart[]];
    for (const part of batch.parts) {
      const relation = `SELECT * FROM ${(await onFilesOf(part.table, workspace.store(part.rows.relation))).table}`;
      parts.push({ ...part, rows: { ...part.rows, relation } });
    }
    return work({ ...batch, parts }).finally(() => workspace.clear().catch(() => undefined));
  });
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
    private readonly destination: EventDestination<Abortable>,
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

  channel(part: StreamPart, { origin }: PartStart): ByteChannel {
    const shape = { table: part.table, beforeColumns: beforeColumns(part) };
    const text = (bytes: Uint8Array | null): string | null => bytes && Buffer.from(bytes).toString();
    return {
      send: ({ snapshot, op, before, after }, value) => {
        const images = { before: text(before), after: text(after), json: Buffer.concat(value).toString() };
        this.#events.push({ snapshot: origin.snapshots.get(snapshot)!, ...shape, op, ...images });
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

  /** The call in hand must have ended before the cursor is asked for again. Unread changes outrank any other error. */
  async endCall(): Promise<void> {
    this.#call?.queue.destroy();
    await this.#call?.ended.catch((error: Error) => hasCode(error, 'CHANGES_UNREAD') && Promise.reject(error));
  }

  #startCall(): { queue: PassThrough; ended: Promise<void> } {
    const queue = new PassThrough({ objectMode: true, highWaterMark: 1 });
    const ended = this.#callCommit(changesOf(queue));
    ended.catch(() => undefined);
    return { queue, ended };
  }

  async #callCommit(changes: AsyncGenerator<Change>): Promise<void> {
    const { owner, signal, log } = this.context;
    const commit = (given: AsyncIterable<Change>, position: Position, resynced: TableName[] = []): Promise<void> =>
      asSinkCode(() => this.destination.commit(given, encodeCursor(owner, position), { signal, resynced }));
    const resyncs = this.#batch.parts.filter(({ isResync }) => isResync);
    let hasFailed = false;
    const next = (): Promise<IteratorResult<Change>> =>
      changes.next().catch((error: Error) => ((hasFailed = true), Promise.reject(error)));
    // It has no `return`, so what a `break` leaves can still be seen.
    const unclosable = { next, [Symbol.asyncIterator]: () => unclosable };
    await commit(
      unclosable,
      this.#batch.to,
      resyncs.map(({ table: { schema, name } }) => ({ schema, name })),
    );
    const after = await next().catch(() => undefined);
    if (after?.done && !hasFailed) return;
    // The stored cursor lies past changes that were never read.
    const before = positionBefore(this.#batch);
    const unread = `The \`commit\` of sink ${owner.sink} stored a cursor without reading every change`;
    await commit(changesOf(Readable.from([])), before).catch((cause: unknown) => {
      const remedy = `Changes are missing until you run ${onSink(this.#batch.from ? `rewind ${before.snapshotId}` : 'resync')}.`;
      const error = new LakewakeError('CHANGES_UNREAD', `${unread}, and refused to take the earlier one back.`, {
        cause,
        remedy,
      });
      // A stop that is under way would swallow the error.
      if (signal.aborted) log.error(errorFields(error.forSink(owner.sink)), error.message);
      throw error;
    });
    throw new LakewakeError('CHANGES_UNREAD', `${unread}. It was put back, so those that it did read will come again.`);
  }
}
