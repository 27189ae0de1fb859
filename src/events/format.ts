import type { Snapshot } from '../source/position.js';
import type { Column, Table } from '../source/schema.js';

export type Op = 'c' | 'u' | 'd' | 'r';

/** `source.snapshot`: whether an event belongs to a copy, and whether it ends that copy. */
export type CopyMark = 'false' | 'true' | 'last';

/** Gives SQL for the JSON text of an object with these columns. */
export type RowFormatter = (columns: readonly Column[], valueOf: (column: Column) => string) => string;

/** One event. Its bytes are DuckDB's, and are valid only until the next chunk is asked for. */
export interface EventRow {
  snapshot: number;
  /** An index into the batch's `parts`. */
  part: number;
  op: Op;
  /** The record's whole key. */
  key: Uint8Array | null;
  before: Uint8Array | null;
  after: Uint8Array | null;
  /** Set if the event cannot be sent faithfully: a `Fault`, as JSON. */
  fault: Uint8Array | null;
}

/** The text that stands before and after a payload. */
export type Wrapping = readonly [before: string, after: string];

/**
 * How a table's signed rows become the keys and values of records. DuckDB encodes the rows, and `encoder` puts what
 * many events share around them. A `subject` is the name of a table's events, such as their topic.
 */
export interface EventFormat {
  formatRow: RowFormatter;
  /** SQL for the whole key of a record, given SQL for the key's columns as a row. */
  recordKey(table: Table, subject: string, row: string): string;
  encoder(table: Table, subject: string, origin: Origin): Encoder;
  /** A record's key for people. */
  keyText(key: Uint8Array): string;
  /** Two keys with equal values have equal bytes if their tables give the same text here. */
  keySignature(table: Table, subject: string): string;
  /** SQL for whether a value holds something that the format would lose, and must refuse. Undefined if none can. */
  isLost(column: Column, value: string, isKey: boolean): string | undefined;
  /** What stands around each of a table's values. */
  valueWrapping(table: Table, subject: string): Wrapping;
  /** What stands around a struct with these fields, such as a heartbeat. */
  wrapping(name: string, fields: Record<string, 'string' | 'int64'>): Wrapping;
}

/** Where a batch's events come from. */
export interface Origin {
  pipeline: string;
  snapshots: Map<number, Snapshot>;
}

/** Gives an event's value, in pieces that are valid for as long as the row's bytes. */
export type Encoder = (row: EventRow, mark: CopyMark, timeMs: number) => Uint8Array[];
