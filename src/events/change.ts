import { snapshotTime, type Snapshot } from '../source/position.js';
import type { Column, Table } from '../source/schema.js';
import { parseRow, type Row } from './cells.js';
import type { Op } from './format.js';

/** An event whose rows are still JSON text. */
export interface RawEvent {
  snapshot: Snapshot;
  table: Table;
  op: Op;
  before: string | null;
  /** Those of `before`, if they are not the table's. */
  beforeColumns?: Column[];
  after: string | null;
  json: string;
}

/** One row's change in one commit. */
export interface Change {
  /** `c` is an insert, `u` an update, `d` a delete, and `r` a row of a first copy. */
  op: Op;
  schema: string;
  table: string;
  /** The key columns of the row. Null if the table has no key. */
  key: Row | null;
  before: Row | null;
  after: Row | null;
  snapshotId: number;
  /** Whether this is the snapshot's last change. Only then is `snapshotId` a place to go on from. */
  endsSnapshot: boolean;
  time: Date;
  /** Whatever the writer claimed. */
  author: string | null;
  message: string | null;
  extraInfo: string | null;
  /** The Debezium event, as `lakewake tail --json` prints it. */
  json: string;
}

export async function* changesOf(chunks: AsyncIterable<RawEvent[]>): AsyncGenerator<Change> {
  let held: RawEvent | undefined;
  for await (const events of chunks) {
    for (const event of events) {
      if (held) yield toChange(held, held.snapshot !== event.snapshot);
      held = event;
    }
  }
  if (held) yield toChange(held, true);
}

function toChange({ snapshot, table, op, json, ...images }: RawEvent, endsSnapshot: boolean): Change {
  const before = images.before === null ? null : parseRow(images.beforeColumns ?? table.columns, images.before);
  const after = images.after === null ? null : parseRow(table.columns, images.after);
  const key = table.key.length
    ? Object.fromEntries(table.key.map(({ name }) => [name, (after ?? before)![name]!]))
    : null;
  const { id: snapshotId, author, message, extraInfo } = snapshot;
  const commit = { snapshotId, endsSnapshot, time: snapshotTime(snapshot), author, message, extraInfo };
  return { op, schema: table.schema, table: table.name, key, before, after, ...commit, json };
}
