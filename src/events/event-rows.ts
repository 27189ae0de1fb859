import type { DuckDBDataChunk } from '@duckdb/node-api';
import type { Engine } from '../engine/engine.js';
import { literal, unionAll, type Relation } from '../engine/sql.js';
import { bytesOf, numbersOf, readAhead } from '../engine/vectors.js';
import type { StreamPart } from '../source/batch.js';
import type { Column } from '../source/schema.js';
import { beforeColumns } from './before.js';
import { imagesOf } from './envelope.js';
import type { EventFormat, EventRow, Op } from './format.js';
import { jsonRow } from './json-values.js';
import { afterOf, beforeOf, inEventOrder, ofSubject, pairRows } from './pairing.js';

export interface Fault {
  kind: 'null-key' | 'non-finite';
  column: string;
  /** The row's key as JSON text, in the `debezium` format. */
  key: string | null;
}

/** One part's share of a query for events. */
export interface PartQuery {
  part: StreamPart;
  index: number;
  subject: string;
  /** How many of its events are delivered already. */
  skip: number;
  /** The most that an event may have. */
  maxBytes?: number;
}

export interface QueryOptions {
  format: EventFormat;
  /** Whether a NULL in a key is a fault. */
  checksKeys: boolean;
  /** Whether the order must depend on values alone. */
  byValues: boolean;
}

function faultOf(part: StreamPart, { format, checksKeys }: QueryOptions): string {
  const { key, columns } = part.table;
  const cases: string[] = [];
  const when = (condition: string | undefined, kind: Fault['kind'], column: Column): void => {
    if (condition)
      cases.push(`WHEN ${condition} THEN ${literal(JSON.stringify({ kind, column: column.name }).slice(0, -1))}`);
  };
  for (const column of checksKeys ? key : []) {
    const isNull = ofSubject(part, (valueOf) => `${valueOf(column)} IS NULL`);
    when(isNull, 'null-key', column);
  }
  const inBefore = new Set(part.rows.removed ? beforeColumns(part).map(({ id }) => id) : []);
  for (const column of columns) {
    const isKey = key.some(({ id }) => id === column.id);
    const images = [...(inBefore.has(column.id) ? [beforeOf] : []), ...(part.rows.added ? [afterOf] : [])];
    for (const valueOf of images) when(format.isLost(column, valueOf(column), isKey), 'non-finite', column);
  }
  if (cases.length === 0) return 'CAST(NULL AS VARCHAR)';
  const keyJson = key.length ? `to_json(${ofSubject(part, (valueOf) => jsonRow(key, valueOf))})` : `'null'`;
  const start = `CASE ${cases.join(' ')} END`;
  return `CASE WHEN ${start} IS NOT NULL THEN concat(${start}, ',"key":', ${keyJson}, '}') END`;
}

/** The first three columns of a query for events, from those of `ownEvents`. */
export const EVENT_FACTS = `CAST(_snapshot AS DOUBLE) AS _snapshot, CAST(_part AS DOUBLE) AS _part, CAST(ascii(_op) AS DOUBLE) AS _op`;

/** A part's `pairRows` that are yet to be delivered, in order, with its index as `_part`. */
export function ownEvents({ part, index, skip }: PartQuery, options: QueryOptions): Relation {
  return `SELECT *, ${index} AS _part FROM (${inEventOrder(part, pairRows(part), options)}) ${skip ? `OFFSET ${skip}` : ''}`;
}

/** Turns pairs into the `kept` columns, `_key`, `_before`, `_after` and `_fault`. */
export function formatPairs(
  { part, subject }: Pick<PartQuery, 'part' | 'subject'>,
  pairs: Relation,
  options: QueryOptions,
  kept: string[],
): Relation {
  const { format } = options;
  return `SELECT ${kept.join(', ')}, ${format.recordKey(part.table, subject, '_key')} AS _key, _before, _after, _fault
    FROM (SELECT ${kept.join(', ')}, ${imagesOf(part, format.formatRow)}, ${faultOf(part, options)} AS _fault FROM (${pairs}))`;
}

/** Merges the parts' events, each in its own order: by snapshot, and then by part. */
export function inDeliveryOrder(queries: Relation[]): Relation {
  if (queries.length === 1) return queries.join();
  const numbered = queries.map((query) => `SELECT *, row_number() OVER () AS _ordinal FROM (${query})`);
  return `SELECT * FROM (${unionAll(numbered)}) ORDER BY _snapshot, _part, _ordinal`;
}

function partQuery(query: PartQuery, options: QueryOptions): Relation {
  const events = formatPairs(query, ownEvents(query, options), options, ['_snapshot', '_part', '_op']);
  return `SELECT ${EVENT_FACTS}, _key, _before, _after, _fault FROM (${events})`;
}

function rowsOf(chunk: DuckDBDataChunk): EventRow[] {
  const [snapshots, parts, ops] = [numbersOf(chunk, 0), numbersOf(chunk, 1), numbersOf(chunk, 2)];
  const [keys, befores, afters, faults] = [bytesOf(chunk, 3), bytesOf(chunk, 4), bytesOf(chunk, 5), bytesOf(chunk, 6)];
  return keys.map((key, row) => ({
    snapshot: snapshots[row] ?? 0,
    part: parts[row] ?? 0,
    op: String.fromCharCode(ops[row] ?? 0) as Op,
    key,
    before: befores[row] ?? null,
    after: afters[row] ?? null,
    fault: faults[row] ?? null,
  }));
}

/** The events of these parts in delivery order. */
export function readEvents(engine: Engine, parts: PartQuery[], options: QueryOptions): AsyncGenerator<EventRow[]> {
  return readAhead(engine, inDeliveryOrder(parts.map((part) => partQuery(part, options))), rowsOf);
}
