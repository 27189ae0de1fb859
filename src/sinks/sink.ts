import type { Engine } from '../engine/engine.js';
import type { Relation } from '../engine/sql.js';
import type { Before } from '../events/before.js';
import type { Owner } from '../offsets/cursor.js';
import type { OffsetStore } from '../offsets/store.js';
import type { Batch, MirrorBatch, StreamBatch } from '../source/batch.js';
import type { Position } from '../source/position.js';
import type { Table, TableName } from '../source/schema.js';
import type { Logger } from '../util/logger.js';
import type { Finding } from './findings.js';
import type { Followed, Leftover } from './leftovers.js';

export interface SinkContext {
  owner: Owner;
  /** The lake's catalog, if it is a file. No sink may write to it. */
  catalogFile?: string;
  /** Where the lake's files are, and whether they are encrypted. */
  source?: { dataPath: string; isEncrypted: boolean };
  /** Where the batches' relations live. Open your own sessions on it. */
  engine: Engine;
  log: Logger;
  /** Aborted when the work in hand is to be abandoned. */
  signal: AbortSignal;
  /** The snapshot in the lake's copy of the offset, if there is one. A sink without an offset is then not new. */
  snapshotInLake: number | undefined;
  /** For a driver with `keepsOffsetInLake`. */
  offsetStore?: OffsetStore;
  /** Set if a table that fails is left behind, and the others come again without it. */
  holdsTables?: boolean;
  /** The longest that a frozen instance may hold a lock. */
  leaseMs: number;
  /** Reports how many of the batch's rows are written. It also shows that the process is not stuck. */
  onProgress(rowsDone: number): void;
  /** Shows that the process is not stuck, while the destination works and no row moves. */
  onAlive?: () => void;
  /** Reports that the destination's quota makes the sink wait for this long. */
  onThrottle?: (waitMs: number) => void;
  /** Whether an instance runs another sink just now, as far as the lake knows. The default pipeline is this one. */
  isRunning?: (sink: string, pipeline?: string) => Promise<boolean>;
}

/** How many events of one kind a batch gave. A mirror counts rows removed as `d`, added as `c` and copied as `r`. */
export interface EventCount {
  /** As `schema.table`. */
  table: string;
  op: 'c' | 'u' | 'd' | 'r';
  count: number;
}

/** How a background copy shares its sink with the other calls. */
export interface BackgroundTurns {
  /** Waits for the call in hand, and keeps further ones waiting until `commit`. */
  take(): Promise<void>;
  /** Whether another call has waited for long enough. */
  isAwaited(): boolean;
  /** Takes the turn, has `store` commit the sink's whole position with the table at `reached`, and ends the turn. */
  commit(reached: Position, store: (whole: Position) => Promise<void>): Promise<void>;
  onProgress: SinkContext['onProgress'];
}

/**
 * An open destination. It knows nothing of the loop, the lake's catalog or the back-off.
 *
 * - **Opening fences.** Once a sink is open, no instance that opened it earlier can commit: their `apply` throws
 *   `FENCED`.
 * - **`apply` is atomic.** The rows and `batch.to` become durable together or not at all, and only if the sink still
 *   stands at `batch.from`. A split batch may commit several times, each with its position.
 * - **After a throw, the sink is closed and opened again**, and `position` tells what became of the batch. So `apply`
 *   never retries a commit. `Diverged` is the one exception: it promises a rollback, and the sink stays open.
 * - **Calls never overlap**, except with a background copy, and batches come in order without a gap.
 */
export interface Sink<B extends Batch = Batch> {
  /** The last committed position when the sink was opened. Undefined if it never committed. */
  readonly position: Position | undefined;
  /** On a first run, the snapshot of a first copy that is partly staged. The copy goes on there if it is retained. */
  readonly pinnedSnapshotId?: number;
  apply(batch: B): Promise<EventCount[]>;
  /** Lets a large table be copied while `apply` goes on with the others. */
  readonly background?: {
    /** Whether the table may fall out of step with the others for a while. */
    accepts?(table: TableName): Promise<boolean>;
    /** Like `apply`, for a batch whose positions are those of one table. A stream's is split. */
    copy(batch: B, turns: BackgroundTurns): Promise<EventCount[]>;
  };
  /** What it still has of tables that its position lacks. It is asked again when the position's names change. */
  leftovers?(position: Followed): Promise<Leftover[]>;
  /** Drops a leftover of the kind `table`, fenced like `apply`. If it cannot, it says why and stays open. */
  prune?(table: TableName): Promise<string | undefined>;
  /** Called after each poll that found nothing to do, for heartbeats and the like. */
  idle?(position: Position): Promise<void>;
  /** Called before a clean stop, to make all that is committed visible. */
  flush?(): Promise<void>;
  /** Releases everything, in bounded time, and does not throw. */
  close(): Promise<void>;
}

/** A mirror found that a table is not as the batch assumes, and rolled back. The table is then reconciled. */
export class Diverged extends Error {
  override readonly name = 'Diverged';

  constructor(
    readonly table: TableName,
    message: string,
    /** `columns-changed` if the mirror cannot express a column change in place, which is no fault. */
    readonly reason: 'diverged' | 'columns-changed' = 'diverged',
  ) {
    super(message);
  }
}

/** The sink has lowered its `batchRows`, and wants the rest of the batch planned again. That is no outage. */
export class BatchTooLarge extends Error {
  override readonly name = 'BatchTooLarge';
}

/** A read-only view of a sink at one committed position. It fences nobody. */
export interface Inspection {
  readonly position: Position;
  /**
   * Compares the sink's table with `lakeRows` (`c<id>` for each column), as bags and in the sink's own types.
   * Gives `_sign` (+1: only in the lake; -1: only in the sink) and `_row` (JSON text), or a sentence that says why
   * the two cannot be compared: `mismatch` if that is a fault, `skipped` if it is not.
   */
  compare(
    table: Table,
    lakeRows: Relation,
  ): Promise<{ differences: Relation } | { mismatch: string } | { skipped: string }>;
  /** What the sink still has of tables other than these. */
  leftovers?(followed: Followed): Promise<Leftover[]>;
  close(): Promise<void>;
}

/**
 * A sink that only pretends: it fences nobody, leaves nothing behind, and keeps nobody waiting for long.
 * A mirror's is given one batch, and again after `Diverged`. A stream's is given batches in order.
 */
export interface Rehearsal<B extends Batch = Batch> extends Pick<Sink<B>, 'position' | 'pinnedSnapshotId' | 'close'> {
  /** Throws what the sink's `apply` would throw, or `NotRehearsed`. */
  apply(batch: B): Promise<unknown>;
  /** A sentence on what a batch that passed has not tried. */
  readonly untried?: string;
}

/** A rehearsal could not be held, which says nothing against the sink. The message follows "not rehearsed:". */
export class NotRehearsed extends Error {
  override readonly name = 'NotRehearsed';
}

/** Where data lies, as OpenLineage names it. It holds no credential. */
export interface Dataset {
  namespace: string;
  name: string;
}

/** A destination of which each person who runs the same settings has their own. */
export interface Replica {
  /** Undefined until it is claimed. */
  id(): string | undefined;
  claim(): void;
  /** Whether anything has been delivered to it. */
  exists(): boolean;
}

interface DriverOf<B extends Batch> {
  /** A mirror gets the net change of a range. A stream gets each snapshot's. */
  kind: B['kind'];
  /** For a stream: the most signed rows to put in one transaction. */
  batchRows?: number;
  /** For a stream: set if a delete removes its key downstream, so that no other live row may have that key. */
  checksDeletes?: boolean;
  /** For a stream: `key` has the effect of that setting, whatever the sink's settings say. */
  before?: Before;
  /** For a mirror: set if it commits from memory, so that a backlog of bulky rows must come in several batches. */
  boundsBytes?: boolean;
  /** For a mirror: set to be given the lake's views, macros, comments and partition keys. */
  takesDefinitions?: boolean;
  /** For a mirror: set to be given the author and message of a batch that is one commit. */
  takesCommits?: boolean;
  /** Set if the destination cannot hold an offset. Delivery is then at least once. */
  keepsOffsetInLake?: boolean;
  /** Set if the destination holds one offset. No two sinks of a pipeline may then have the same text here. */
  destination?: string;
  replica?: Replica;
  /** Where a table goes, for `lineage`. */
  datasetOf?(table: TableName, sink: string): Dataset;
  open(context: SinkContext): Promise<Sink<B>>;
  /** Tries what `open` and `apply` will need for these tables, and changes nothing. */
  check?(context: SinkContext, tables: Table[]): Promise<Finding[]>;
  /** Lets `check` try the next batches. It is called once `check` has found no problem. */
  rehearse?(context: SinkContext): Promise<Rehearsal<B>>;
  /** Undefined if the sink has never committed. */
  inspect?(context: SinkContext): Promise<Inspection | undefined>;
}

export type MirrorDriver = DriverOf<MirrorBatch>;
export type StreamDriver = DriverOf<StreamBatch>;

/** A kind of destination with its settings. Making one opens nothing. */
export type SinkDriver = MirrorDriver | StreamDriver;
