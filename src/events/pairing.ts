import type { Relation } from '../engine/sql.js';
import type { StreamPart } from '../source/batch.js';
import { alias, comparesExactly, duckdbType, identityOf, isNested, type Column } from '../source/schema.js';
import { formatValue, jsonRow } from './json-values.js';

/** A column's name in `pairRows`, before the change. */
export function beforeOf(column: Column): string {
  return `b${column.id}`;
}

/** A column's name in `pairRows`, after the change. */
export function afterOf(column: Column): string {
  return `a${column.id}`;
}

function oneSided({ table, rows, isCopy }: StreamPart): Relation {
  const isDelete = rows.removed > 0;
  const [filled, empty] = isDelete ? [beforeOf, afterOf] : [afterOf, beforeOf];
  const images = table.columns.flatMap((column) => [
    `${alias(column)} AS ${filled(column)}`,
    `CAST(NULL AS ${duckdbType(column)}) AS ${empty(column)}`,
  ]);
  const op = isDelete ? 'd' : isCopy ? 'r' : 'c';
  return `SELECT ${['_snapshot', `'${op}' AS _op`, '_rowid', ...images].join(', ')} FROM (${rows.relation})`;
}

function joined({ table, rows }: StreamPart): Relation {
  const identities = table.key.length ? table.key.map((column) => identityOf(column)) : ['_rowid'];
  const ids = identities.map((_, index) => `_id${index}`);
  const same = (left: string, right: string): string => ids.map((id) => `${left}.${id} = ${right}.${id}`).join(' AND ');
  const identified = `(SELECT *, ${identities.map((identity, index) => `${identity} AS ${ids[index]}`).join(', ')}
    FROM (${rows.relation}))`;
  const canRepeat = rows.added > 1 || rows.removed > 1;
  // A NULL matches nothing, so a row whose identity repeats, or is NULL, stays alone.
  const meetsAt = canRepeat
    ? `CASE WHEN NOT EXISTS (FROM _repeated r WHERE r._snapshot = s._snapshot AND ${same('r', 's')}) THEN _snapshot END`
    : '_snapshot';
  const repeated = `WITH _repeated AS MATERIALIZED (SELECT _snapshot, ${ids.join(', ')} FROM ${identified}
    WHERE ${ids.map((id) => `${id} IS NOT NULL`).join(' AND ')}
    GROUP BY _snapshot, _sign, ${ids.join(', ')} HAVING count(*) > 1)`;
  const side = (sign: number): string => `(SELECT *, ${meetsAt} AS _meets FROM ${identified} s WHERE _sign = ${sign})`;
  const images = table.columns.flatMap((column) => [
    `b.${alias(column)} AS ${beforeOf(column)}`,
    `a.${alias(column)} AS ${afterOf(column)}`,
  ]);
  return `${canRepeat ? repeated : ''}
    SELECT coalesce(a._snapshot, b._snapshot) AS _snapshot,
      CASE WHEN a._sign IS NULL THEN 'd' WHEN b._sign IS NULL THEN 'c' ELSE 'u' END AS _op,
      ${['coalesce(a._rowid, b._rowid) AS _rowid', ...images].join(', ')}
    FROM ${side(-1)} b FULL JOIN ${side(1)} a ON a._meets = b._meets AND ${same('a', 'b')}`;
}

/**
 * A part's events, in no order: `_snapshot`, `_op` (`c`, `u`, `d` or `r`), `_rowid`, then `b<id>` (before) and `a<id>`
 * (after) for each column. A removed and an added row of one snapshot are a `u` if they alone have their key, or,
 * without a key, their rowid.
 */
export function pairRows(part: StreamPart): Relation {
  return part.rows.added > 0 && part.rows.removed > 0 ? joined(part) : oneSided(part);
}

/** Applies `make` to the row that an event is about: the new row, or for a `d` the old one. */
export function ofSubject({ rows }: StreamPart, make: (valueOf: (column: Column) => string) => string): string {
  if (rows.removed === 0) return make(afterOf);
  if (rows.added === 0) return make(beforeOf);
  return `CASE WHEN _op = 'd' THEN ${make(beforeOf)} ELSE ${make(afterOf)} END`;
}

/** Two values tie only if an event writes them alike. */
export function sortable(column: Column, value: string): string {
  return comparesExactly(column) && !isNested(column) ? value : formatValue(column, value);
}

/**
 * Sorts `pairs` by snapshot, then deletes, updates and inserts, then by key or else by rowid.
 *
 * With `byValues` the order depends on the rows' values alone, so that a count of events is a position that outlives a
 * compaction of the lake. Such counts are stored: a change to that order needs a new cursor format.
 */
export function inEventOrder(part: StreamPart, pairs: Relation, { byValues }: { byValues: boolean }): Relation {
  const { table, rows } = part;
  if (rows.added + rows.removed <= 1) return pairs;
  const by = (columns: Column[]): string[] =>
    columns.map((column) => ofSubject(part, (valueOf) => sortable(column, valueOf(column))));
  const terms = ['_snapshot'];
  if (rows.added > 0 && rows.removed > 0) terms.push(`CASE _op WHEN 'd' THEN 0 WHEN 'u' THEN 1 ELSE 2 END`);
  if (table.key.length === 0) terms.push(...(byValues ? by(table.columns) : ['_rowid']));
  else terms.push(...by(table.key));
  // Deleted rows may share a key, if they came in different snapshots.
  if (byValues && table.key.length > 0 && rows.removed > 1) {
    terms.push(`CASE WHEN _op = 'd' THEN ${jsonRow(table.columns, beforeOf)} END`);
  }
  return `SELECT * FROM (${pairs}) ORDER BY ${terms.join(', ')}`;
}
