import type { Snapshot } from '../source/position.js';
import type { Column, Table, TableName } from '../source/schema.js';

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
  /** The record's whole key, unless the format has a `keyEncoder`. */
  key: Uint8Array | null;
  before: Uint8Array | null;
  after: Uint8Array | null;
  /** Set if the event cannot be sent faithfully: a `Fault`, as JSON. */
  fault: Uint8Array | null;
  /** The size of the values that were left out of its rows, since each alone is too large to send. */
  omittedBytes?: number;
}

/** An event's place in its snapshot's transaction, under Debezium's names. Both orders count from 1. */
export interface TransactionBlock {
  id: string;
  total_order: number;
  data_collection_order: number;
}

/** The text that stands before and after a payload. */
export type Wrapping = readonly [before: string, after: string];

/** A type as Kafka Connect's JsonConverter writes it. It also describes records that are no events, in any format. */
export interface ConnectSchema {
  type: string;
  optional?: boolean;
  name?: string;
  fields?: (ConnectSchema & { field: string })[];
  items?: ConnectSchema;
  [member: string]: unknown;
}

/**
 * How a table's signed rows become the keys and values of records. DuckDB writes the rows as JSON, and `encoder` makes
 * a value of them. A `subject` is the name of a table's events, such as their topic.
 */
export interface EventFormat {
  /** Whether an update shows only its new row. */
  readonly hasOneImage?: boolean;
  /** Await it before any other call that takes this table. `earlier` is the table as it was, if it has just changed. */
  prepare?(table: Table, subject: string, earlier?: Table): Promise<void>;
  formatRow: RowFormatter;
  /** SQL for `EventRow.key`, given SQL for the key's columns as a row. */
  recordKey(table: Table, subject: string, row: string): string;
  /** Makes a record's key of `EventRow.key`. It is valid until the next call. */
  keyEncoder?(table: Table, subject: string): (key: Uint8Array) => Uint8Array;
  encoder(table: Table, subject: string, origin: Origin): Encoder;
  /** `EventRow.key` for people. */
  keyText(key: Uint8Array): string;
  /** Two keys with equal values have equal bytes if their tables give the same text here. */
  keySignature(table: Table, subject: string): string;
  /** SQL for whether a value holds something that the format would lose, and must refuse. Undefined if none can. */
  isLost(column: Column, value: string, isKey: boolean): string | undefined;
  /** The bytes that each of a table's values spends on its schema. */
  schemaBytes?(table: Table, subject: string): number;
  /** Encodes the keys or values of a topic that has no events, such as heartbeats. */
  noticeEncoder(topic: string, role: Role, schema: ConnectSchema): Promise<(notice: object) => Uint8Array>;
  reader(): EventReader;
}

export type Role = 'key' | 'value';

/** Where a batch's events come from. */
export interface Origin {
  pipeline: string;
  snapshots: Map<number, Snapshot>;
}

/** Gives an event's value, in pieces that are valid until the next call, and no longer than the row's bytes. */
export type Encoder = (row: EventRow, mark: CopyMark, timeMs: number, transaction?: TransactionBlock) => Uint8Array[];

/** Reads a topic's records back. They may be of any earlier columns, and of any format that is JSON. */
export interface EventReader {
  /** Await it before these keys and values are read. */
  learn?(encoded: (Buffer | null)[]): Promise<void>;
  /** Gives the event as JSON in Debezium's envelope, and a number for the way that it was written. */
  read(value: Buffer): [form: number, json: string];
  /** Writes further events in such a way. */
  encoder(form: number, table: TableName, origin: Origin): Encoder;
  /** For a format with a `keyEncoder`: a JSON array of the key's signature and its columns. */
  readKey?(key: Buffer): string | undefined;
}
