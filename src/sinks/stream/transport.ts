import type { Relation } from '../../engine/sql.js';
import type { LakewakeError } from '../../errors/error.js';
import type { EventFormat, EventRow, Op, Origin, TransactionBlock } from '../../events/format.js';
import type { StreamBatch, StreamPart } from '../../source/batch.js';
import type { Position, SplitPoint } from '../../source/position.js';

/** Takes one part's events as bytes, which are valid only during the call. */
export interface ByteChannel {
  /** The name of these events, such as their topic. The default is the table's. */
  subject?: string;
  /** Adds an event to the open transaction. `false` means that it is over `maxBytes`, and was not added. */
  send(row: EventRow, value: Uint8Array[]): false | void;
  maxBytes?: number;
  /** The place that this event is to have in its snapshot's transaction. */
  transactionOf?(row: EventRow): TransactionBlock;
  /** Adds a mark before the first row of a resync, and one after its last. The first may come twice. */
  markResync?(edge: 'start' | 'end'): void;
  /** Reports an event that is too large somewhere else. Unless that succeeds, the error stops the sink. */
  divert?(row: EventRow, bytes: number, error: LakewakeError): boolean;
}

/** Takes one part's events in SQL, for a database that can load them without JavaScript. */
export interface SqlChannel {
  /** Adds the rows of `eventsOf` to the open transaction, and says how many it took. */
  load(events: Relation): Promise<number>;
  /** How much of that is done, from 0 to 1. */
  shareDone(): number;
}

/** Where the writer stands when it asks for a channel. */
export interface PartStart extends SplitPoint {
  batch: StreamBatch;
  origin: Origin;
  /** In a split batch, commits what was sent so far. Unless forced, it does so only if the writer sent something. */
  commit(options?: { force: boolean }): Promise<void>;
  /** Await it before sending anything after a `commit`, which may have let other batches in. */
  resume(): Promise<void>;
  /** Whether it is time to commit. */
  isOverdue(): boolean;
  /** For events that the transport sends of its own accord. */
  count(op: Op, count: number): void;
}

/**
 * What a destination must do to be a stream. Opening one fences, as `Sink` says. The writer calls `begin`, then sends
 * through a channel for each part, then calls `commit`. After any error it calls only `close`.
 */
export interface Transport {
  /** The last committed position when it was opened. */
  readonly position: Position | undefined;
  /** The default is `debezium`. */
  readonly format?: EventFormat;
  /** The driver's `batchRows`. With it, a bigger snapshot is committed in pieces. */
  readonly batchRows?: number;
  /** Set if consumers identify rows by key, so that a NULL or a repeat in one must stop the sink. */
  readonly checksKeys?: boolean;
  /** Set if all tables share one sequence. Otherwise a batch goes out table by table. */
  readonly inSnapshotOrder?: boolean;
  /** Set if a snapshot must give the same events in the same order, in whatever batch it comes. */
  readonly isRepeatable?: boolean;
  /** Set if other batches may come between the commits of a split one, so that tables are copied in the background. */
  readonly interleaves?: boolean;
  /** The events' `ts_ms`. The default is when the batch began. */
  readonly timeMs?: number;
  /** Whether a split batch should commit as soon as it can. */
  readonly isOverdue?: boolean;
  /** Whether `flush` must be awaited before more is sent. */
  readonly isFull?: boolean;
  begin?(batch: StreamBatch): Promise<void> | void;
  channel(part: StreamPart, start: PartStart): ByteChannel | SqlChannel | Promise<ByteChannel | SqlChannel>;
  flush?(): Promise<void>;
  /** Makes what was sent and the position durable, together or not at all. `completed` is the batch that this ends. */
  commit(position: Position, completed?: StreamBatch): Promise<void>;
  idle?(position: Position): Promise<void>;
  close?(): Promise<void>;
}
