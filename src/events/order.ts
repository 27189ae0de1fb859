import type { Relation } from '../engine/sql.js';
import type { StreamPart } from '../source/batch.js';
import { comparesExactly } from '../source/identity.js';
import { isNested, type Column } from '../source/schema.js';
import { formatValue, jsonRow } from './json-values.js';
import { beforeOf, ofSubject } from './pairing.js';

/** Two values tie only if an event writes them alike. */
function sortable(column: Column, value: string): string {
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
  const terms = byValues ? [] : ['_snapshot'];
  if (rows.added > 0 && rows.removed > 0) terms.push(`CASE _op WHEN 'd' THEN 0 WHEN 'u' THEN 1 ELSE 2 END`);
  if (table.key.length === 0) terms.push(...(byValues ? by(table.columns) : ['_rowid']));
  else terms.push(...by(table.key));
  // Deleted rows may share a key, if they came in different snapshots.
  if (byValues && table.key.length > 0 && rows.removed > 1) {
    terms.push(`CASE WHEN _op = 'd' THEN ${jsonRow(table.columns, beforeOf)} END`);
  }
  return terms.length ? `SELECT * FROM (${pairs}) ORDER BY ${terms.join(', ')}` : pairs;
}
