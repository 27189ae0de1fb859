import type { Relation } from '../engine/sql.js';
import type { Definitions } from './definitions.js';
import type { Position, Snapshot, SplitPoint } from './position.js';
import type { Table, TableName } from './schema.js';

/**
 * Rows that come and go: `_snapshot BIGINT`, `_sign TINYINT` (+1 or -1), `_rowid BIGINT`, then `c<id>` for each of
 * the table's columns. They are netted: within a snapshot no value has both signs, and equal rows repeat.
 * `_rowid` is the lake's, or NULL where it must not be used to pair rows.
 */
export interface SignedRows {
  relation: Relation;
  added: number;
  removed: number;
  /** Set if the rows are bulky, so that no more than this many bytes of them may be joined, grouped or sorted at once. */
  pieceBytes?: number;
  /** Set if bulky rows are stored, and also have `_row`, a number of their own, and `_bytes`. */
  isNumbered?: boolean;
}

/**
 * A batch is plain data. Its relations work on any session of the lake's engine, any number of times, until the
 * next batch is planned. Reading one may read the lake's files, and so may fail.
 */
interface BatchBase {
  /** Where the sink must stand for this batch to apply. Undefined on a first run. */
  from: Position | undefined;
  /** What the sink stores with the rows. */
  to: Position;
  /** The lake's newest snapshot when the batch was planned. */
  head: Snapshot;
  /** Set while any table stands behind: the same two ends, for only the tables that this batch moves. */
  own?: Range;
}

interface Range {
  from: Position | undefined;
  to: Position;
}

/** Where the tables that a batch moves stand before it and after it. It is not for storing. */
export function ownRange(batch: BatchBase): Range {
  return batch.own ?? batch;
}

/** Why a mirror's table is compared with the lake's rows instead of being given a difference. */
export type ReconcileReason =
  | 'first-copy'
  | 'new-table'
  | 'replaced'
  | 'settings-changed'
  | 'columns-changed'
  | 'snapshot-expired'
  | 'rounded'
  | 'diverged'
  | 'resync';

/** Remove the -1 rows, then add the +1 rows. Both are in the columns of `table`, so change the columns first. */
export interface DeltaChange {
  kind: 'delta';
  table: Table;
  /** The same table id as the mirror has it now. Its name, columns and key may differ. */
  previous: Table;
  rows: SignedRows;
}

/** Make the table hold exactly these rows, creating it if need be. */
export interface ReconcileChange {
  kind: 'reconcile';
  table: Table;
  /** Set if the mirror has the same table id, so that columns match by id. Otherwise they match by name. */
  previous: Table | undefined;
  reason: ReconcileReason;
  /** `c<id>` for each of the table's columns. */
  contents: Relation;
  rowCount: number;
  /** As in `SignedRows`. */
  pieceBytes?: number;
}

/** The lake has no table of this name any more. */
export interface DropChange {
  kind: 'drop';
  table: TableName;
}

export type MirrorChange = DeltaChange | ReconcileChange | DropChange;

/** The net change of a whole range of snapshots. It may be empty, and then only moves the offset. */
export interface MirrorBatch extends BatchBase {
  kind: 'mirror';
  changes: MirrorChange[];
  /** For a driver with `takesDefinitions`: those at `to`, whenever the mirror may have others. */
  definitions?: Definitions;
  /** For a driver with `takesCommits`: the lake's commit, if the batch is just that one. */
  commit?: Snapshot;
}

/** The rows of one table name, all in one set of columns. */
export interface StreamPart {
  table: Table;
  rows: SignedRows;
  /** The rows are a copy of the table, to be sent as `r` events, and not changes. */
  isCopy: boolean;
  /** The copy replaces events sent earlier, so keys that it lacks are stale. Such a part may have no rows. */
  isResync: boolean;
  /** For a driver with `checksDeletes`: the keys that are deleted while another row has them, as `_snapshot` and `c<id>`. */
  deletedLiveKeys?: Relation;
  /** Set if an event may show only the key of a -1 row. `rows` still has every column. */
  before?: 'key';
}

/** A name whose table appeared, went, was replaced or changed columns, in the batch's only snapshot. */
export interface ShapeChange {
  before: Table | undefined;
  after: Table | undefined;
  /** Set for readers of history if the table that went or came was only renamed. It has the other name, if that is selected. */
  renamed?: { other: TableName | undefined };
}

/** The changes of a run of snapshots, each by itself, or a copy of tables. It may have no parts. */
export interface StreamBatch extends BatchBase {
  kind: 'stream';
  /** Every snapshot that a row's `_snapshot` can name, oldest first. */
  snapshots: Snapshot[];
  /** In delivery order. A name has two parts if its old rows do not fit its new columns: deletes, then inserts. */
  parts: StreamPart[];
  shapeChanges: ShapeChange[];
  /**
   * Set if the batch is one snapshot or copy with more rows than were asked for. A sink may then commit on the way,
   * storing `positionAt(point)`, and must skip what lies before `resumeAt`. `_rowid` is NULL throughout.
   */
  split?: {
    resumeAt: SplitPoint | undefined;
    positionAt(point: SplitPoint): Position;
  };
}

export type Batch = MirrorBatch | StreamBatch;

/** A batch that changes no row. */
export function emptyBatch(kind: Batch['kind'], position: Position, head: Snapshot): Batch {
  const range = { from: position, to: position, head };
  return kind === 'mirror'
    ? { kind, ...range, changes: [] }
    : { kind, ...range, snapshots: [], parts: [], shapeChanges: [] };
}
