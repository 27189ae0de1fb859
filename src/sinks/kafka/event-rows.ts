import type { DuckDBDataChunk } from '@duckdb/node-api';
import type { Engine } from '../../engine/engine.js';
import { literal, type Relation } from '../../engine/sql.js';
import { imagesOf, type Op } from '../../events/envelope.js';
import { inEventOrder } from '../../events/order.js';
import { afterOf, beforeOf, ofSubject, pairRows } from '../../events/pairing.js';
import { jsonRow } from '../../events/spelling.js';
import type { StreamPart } from '../../source/batch.js';
import type { Column } from '../../source/columns.js';
import type { Destination } from './destination.js';
import { bytesOf, numbersOf } from './text-vector.js';

/** One event. Its bytes are DuckDB's, and are valid only until the next chunk is asked for. */
export interface EventRow {
  snapshot: number;
  op: Op;
  /** The record's whole key. */
  key: Uint8Array | null;
  before: Uint8Array | null;
  after: Uint8Array | null;
  /** Set if the event cannot be sent faithfully: a `Fault`, as JSON. */
  fault: Uint8Array | null;
}

export interface Fault {
  kind: 'null-key' | 'non-finite';
  column: string;
  /** The row's key as JSON text, in the `debezium` spelling. */
  key: string | null;
}

/** SQL for the whole key of a record, given SQL for its payload. */
export function recordKey({ format, names }: Destination, table: StreamPart['table'], payload: string): string {
  const [before, after] = format.keyWrapping(table, names.topicOf(table));
  return before ? `${literal(before)} || ${payload} || ${literal(after)}` : payload;
}

function faultOf({ format, settings }: Destination, part: StreamPart): string {
  const { key, columns } = part.table;
  const cases: string[] = [];
  const when = (condition: string | undefined, kind: Fault['kind'], column: Column): void => {
    if (condition)
      cases.push(`WHEN ${condition} THEN ${literal(JSON.stringify({ kind, column: column.name }).slice(0, -1))}`);
  };
  for (const column of key) {
    const isNull = ofSubject(part, (valueOf) => `${valueOf(column)} IS NULL`);
    when(isNull, 'null-key', column);
  }
  const images = [...(part.rows.removed ? [beforeOf] : []), ...(part.rows.added ? [afterOf] : [])];
  // Keys that became null would merge, so the user's choice does not reach them.
  for (const column of settings.on_non_finite === 'stop' ? columns : key) {
    for (const valueOf of images) when(format.isLost(column, valueOf(column)), 'non-finite', column);
  }
  if (cases.length === 0) return 'CAST(NULL AS VARCHAR)';
  const keyJson = key.length ? `to_json(${ofSubject(part, (valueOf) => jsonRow(key, valueOf))})` : `'null'`;
  const start = `CASE ${cases.join(' ')} END`;
  return `CASE WHEN ${start} IS NOT NULL THEN concat(${start}, ',"key":', ${keyJson}, '}') END`;
}

/** A part's events in delivery order, less the first `skip`, for `readEvents`. */
export function eventQuery(
  destination: Destination,
  part: StreamPart,
  order: { byValues: boolean; skip: number },
): Relation {
  const ordered = inEventOrder(part, pairRows(part), order);
  const rest = order.skip ? `SELECT * FROM (${ordered}) OFFSET ${order.skip}` : ordered;
  return `SELECT CAST(_snapshot AS DOUBLE), CAST(ascii(_op) AS DOUBLE), ${recordKey(destination, part.table, '_key')},
      _before, _after, _fault
    FROM (SELECT _snapshot, _op, ${imagesOf(part, destination.format.spellRow)}, ${faultOf(destination, part)} AS _fault
      FROM (${rest}))`;
}

function rowsOf(chunk: DuckDBDataChunk): EventRow[] {
  const [snapshots, ops] = [numbersOf(chunk, 0), numbersOf(chunk, 1)];
  const [keys, befores, afters, faults] = [bytesOf(chunk, 2), bytesOf(chunk, 3), bytesOf(chunk, 4), bytesOf(chunk, 5)];
  return keys.map((key, row) => ({
    snapshot: snapshots[row] ?? 0,
    op: String.fromCharCode(ops[row] ?? 0) as Op,
    key,
    before: befores[row] ?? null,
    after: afters[row] ?? null,
    fault: faults[row] ?? null,
  }));
}

/** Streams a query, a chunk at a time. DuckDB makes the next chunk while the caller works on this one. */
export async function* readAhead<Rows>(
  engine: Engine,
  query: Relation,
  read: (chunk: DuckDBDataChunk) => Rows,
): AsyncGenerator<Rows> {
  const session = await engine.connect();
  const chunks = session.stream(query);
  let coming = chunks.next();
  try {
    for (let step = await coming; !step.done; step = await coming) {
      coming = chunks.next();
      coming.catch(() => undefined);
      yield read(step.value);
      // Its memory would otherwise wait for the garbage collector, which cannot see how much it is.
      step.value.reset();
    }
  } finally {
    await coming.catch(() => undefined);
    session.close();
  }
}

export function readEvents(engine: Engine, query: Relation): AsyncGenerator<EventRow[]> {
  return readAhead(engine, query, rowsOf);
}
