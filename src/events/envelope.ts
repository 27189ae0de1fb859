import { literal, values, type Relation } from '../engine/sql.js';
import { ownRange, type StreamBatch, type StreamPart } from '../source/batch.js';
import type { Snapshot } from '../source/position.js';
import type { Column, TableName } from '../source/schema.js';
import { version } from '../util/version.js';
import { beforeColumns } from './before.js';
import type { CopyMark, Op, RowFormatter } from './format.js';
import { jsonRow } from './json-values.js';
import { afterOf, beforeOf, inEventOrder, ofSubject, pairRows } from './pairing.js';

export const BEFORE_MEMBER = '{"before":';
export const AFTER_MEMBER = ',"after":';

/** The `source` of a table's events in one snapshot, as JSON text. */
export function sourceOf(pipeline: string, table: TableName, snapshot: Snapshot, mark: CopyMark): string {
  return JSON.stringify({
    version,
    connector: 'ducklake',
    name: pipeline,
    db: pipeline,
    schema: table.schema,
    table: table.name,
    snapshot: mark,
    snapshot_id: snapshot.id,
    lsn: snapshot.id,
    ts_ms: Math.floor(snapshot.timeUs / 1000),
    author: snapshot.author,
    commit_message: snapshot.message,
    commit_extra_info: snapshot.extraInfo,
  });
}

/** Whether the last row of this part is the last row of the copy that it belongs to. */
export function endsCopy(batch: StreamBatch, part: StreamPart): boolean {
  const last = batch.parts.findLast((other) => other.isCopy && other.rows.added > 0);
  return part === last && !ownRange(batch).to.tables.some((table) => table.copy);
}

/** The select list that turns `pairRows` into `_key`, `_before` and `_after`: JSON text, or NULL if there is none. */
export function imagesOf(part: StreamPart, formatRow: RowFormatter): string {
  const { table, rows } = part;
  const none = 'CAST(NULL AS VARCHAR)';
  const image = (columns: Column[], valueOf: (column: Column) => string, count: number, absentFrom: Op): string => {
    if (count === 0) return none;
    const json = formatRow(columns, valueOf);
    return rows.added > 0 && rows.removed > 0 ? `CASE WHEN _op <> '${absentFrom}' THEN ${json} END` : json;
  };
  const key = table.key.length ? ofSubject(part, (valueOf) => formatRow(table.key, valueOf)) : none;
  const before = image(beforeColumns(part), beforeOf, rows.removed, 'c');
  return `${key} AS _key, ${before} AS _before, ${image(table.columns, afterOf, rows.added, 'd')} AS _after`;
}

export interface EventOptions {
  /** The pipeline's name. */
  pipeline: string;
  format?: 'debezium';
}

/**
 * A part's events in the `debezium` format: `_snapshot`, `_op`, then as JSON text `_key`, `_before`, `_after` (each NULL
 * if there is none) and `_value`, the whole event. They are in delivery order, and `_ordinal` counts them from 1. In a
 * split batch that order depends on values alone.
 */
export function eventsOf(batch: StreamBatch, part: StreamPart, { pipeline }: EventOptions): Relation {
  const source = (snapshot: Snapshot, mark: CopyMark): string => sourceOf(pipeline, part.table, snapshot, mark);
  const mark = part.isCopy ? 'true' : 'false';
  const [first, second] = batch.snapshots;
  if (!first) throw new Error('A batch with rows names no snapshot.');
  let pairs = pairRows(part);
  let sourceText = literal(source(first, mark));
  if (second) {
    const sources = values(batch.snapshots.map((snapshot) => [snapshot.id, source(snapshot, mark)]));
    pairs = `SELECT * FROM (${pairs}) LEFT JOIN (VALUES ${sources}) _sources(_snapshot, _source) USING (_snapshot)`;
    sourceText = `coalesce(_source, error('A row names a snapshot that its batch lacks.'))`;
  } else if (endsCopy(batch, part)) {
    sourceText = `CASE WHEN _ordinal = ${part.rows.added} THEN ${literal(source(first, 'last'))} ELSE ${sourceText} END`;
  }
  const ordered = inEventOrder(part, pairs, { byValues: !!batch.split });
  return `SELECT _snapshot, _op, _key, _before, _after,
      concat('${BEFORE_MEMBER}', coalesce(_before, 'null'), '${AFTER_MEMBER}', coalesce(_after, 'null'),
        ',"op":"', _op, '","ts_ms":${Date.now()},"source":', ${sourceText}, '}') AS _value, _ordinal
    FROM (SELECT _snapshot, _op, ${imagesOf(part, jsonRow)}, ${second ? '_source,' : ''} row_number() OVER () AS _ordinal
      FROM (${ordered}))`;
}
