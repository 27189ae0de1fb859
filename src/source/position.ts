import type { TableName } from './schema.js';

/** A column that is kept from the sink, with the names under which a rule first caught it. */
export interface Exclusion {
  columnId: number;
  table: TableName;
  column: string;
  /** Its other names, which expiry takes from the catalog. A table that replaces this one may have them. */
  aliases?: string[];
}

/** How rules shape a table, with what they would otherwise lose to an expiry. It holds no text of an expression. */
export interface ShapeState {
  digest: string;
  lakeName: TableName;
  /** The name in its rule, if the lake has renamed it and no other table has had that name since. */
  formerName?: TableName;
  isFiltered: boolean;
  /** The names whose rules hold for it. */
  ruledAs: TableName[];
  /** By the name that a rule uses, the column and its name now. */
  columns: Record<string, { id: number; name: string }>;
  masked: Exclusion[];
}

/** What a sink has been given of one table. Its name is the one downstream. */
export interface TableState extends TableName {
  id: number;
  /** The key's column ids, and the `key` setting that they came from. */
  key: number[];
  keySetting: string[];
  excluded: Exclusion[];
  shape?: ShapeState;
  /** In the lake. */
  rows: number;
  /** In the sink, if a filter leaves some out. */
  shownRows?: number;
  /** By data file id, how many of its rows were delivered as deleted. It exposes deletes dated too early. */
  deadRows: Record<number, number>;
  /** By data file id, the id of its deletion vector, where the next one may replace it and lose its date. */
  vectors?: Record<number, number>;
  /**
   * A stream has yet to copy the table's rows: `now` for the first time, or `again` to replace its earlier events,
   * both at this position. With `at-head`, the table is passed over until the others have reached the head.
   */
  copy?: 'now' | 'again' | 'at-head';
}

type Counts = Pick<TableState, 'rows' | 'shownRows' | 'deadRows' | 'vectors'>;

/** A table's state with another record of what was delivered. */
export function withCounts(state: TableState, { rows, shownRows, deadRows, vectors = {} }: Counts): TableState {
  const counted: TableState = { ...state, rows, shownRows, deadRows, vectors };
  if (shownRows === undefined || !state.shape?.isFiltered) delete counted.shownRows;
  if (Object.keys(vectors).length === 0) delete counted.vectors;
  return counted;
}

/** How far delivery has come inside a batch that is too big for one transaction. */
export interface SplitPoint {
  /** An index into the batch's `parts`. Earlier parts are delivered whole. */
  part: number;
  /** How many of that part's events are delivered, in an order that depends on their values alone. */
  events: number;
}

/** A place in a lake's history, with all that is needed to check that nothing is lost from there on. */
export interface Position {
  lakeId: string;
  snapshotId: number;
  /** Microseconds since 1970. Tells this snapshot from one with the same id in a restored catalog. */
  snapshotTimeUs: number;
  nextFileId: number;
  /** The lake's DuckLake format version when the position was reached. Undefined is 1.0. */
  lakeFormat?: string;
  tables: TableState[];
  /** Set while a split batch is half delivered. `tables` are those of its parts, as they will be at its end. */
  split?: SplitPoint & { snapshotId: number; parts: string[]; tables: TableState[] };
  /** The id of the last `resync` or `rewind` that was carried out, so that none is carried out twice. */
  steeredBy?: string;
  /** The tables that are held or being copied. The other fields leave them out. */
  behind?: TableBehind[];
}

/** An operator's order. It has been carried out once a stored position has its id as `steeredBy`. */
export type SinkCommand = { id: string } & (
  | /** Copy these tables again, or all. They are given as `schema.table`. */ { kind: 'resync'; tables?: string[] }
  | { kind: 'rewind'; snapshotId: number }
);

/** A table name that does not stand where the others do. */
export interface TableBehind {
  /** As `schema.table`. */
  table: string;
  /** Of this name alone. Undefined until something of it is delivered. */
  position?: Position;
  /** Why it cannot be delivered. Without this, it is being copied. */
  held?: { code: string; since: string };
  /** The order that it has yet to take up. */
  command?: SinkCommand;
  /** Tables with excluded columns that have left the other positions meanwhile, perhaps for this name. */
  departed?: TableState[];
}

export function lakeNameIn(state: TableState): TableName {
  return state.shape?.lakeName ?? state;
}

export function awaitingCopy(state: TableState, copy: TableState['copy']): TableState {
  return { ...withCounts(state, { rows: 0, deadRows: {} }), copy };
}

/** Whether a sink has a copy or a split snapshot to finish. */
export function isUnfinished(position: Position): boolean {
  const { split, tables, behind = [] } = position;
  return split !== undefined || tables.some(({ copy }) => copy) || behind.some(({ held }) => !held);
}

/** One commit of the lake. */
export interface Snapshot {
  id: number;
  /** Microseconds since 1970. */
  timeUs: number;
  schemaVersion: number;
  nextFileId: number;
  /** The catalog's `changes_made`: which tables to look at, not what happened. */
  changesMade: string | null;
  author: string | null;
  message: string | null;
  extraInfo: string | null;
}

/** The newest snapshot. A migration changes its format and makes no new one. */
export interface Head extends Snapshot {
  /** The lake's DuckLake format version. */
  format: string;
}

/** A snapshot id, or the newest snapshot at or before a time. */
export type Point = number | Date;

export function snapshotTime(snapshot: { timeUs: number }): Date {
  return new Date(Math.floor(snapshot.timeUs / 1000));
}

/** One end of a range of snapshots. */
export interface Boundary {
  snapshotId: number;
  nextFileId: number;
}
