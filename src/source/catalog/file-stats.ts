import type { Relation } from '../../engine/sql.js';
import { decimalOf, duckdbType, type Column, type LakeTable } from '../schema.js';
import type { ListingContext } from './inlined-queries.js';

/** Types whose statistics every writer spells so that a cast reads them exactly. */
const INTEGER = /^u?int(?:8|16|32|64)$/;
const PLAIN = /^(?:varchar|uuid|date|timestamp)$/;

/** A file's statistics are in the type that it was written with. */
export function hasUsableStats(
  { history }: Pick<ListingContext, 'history'>,
  table: LakeTable,
  column: Column,
): boolean {
  const versions = history.columnVersions(table.id).filter(({ id }) => id === column.id);
  if (INTEGER.test(column.type) || decimalOf(column))
    return versions.every((one) => INTEGER.test(one.type) || decimalOf(one));
  return PLAIN.test(column.type) && versions.every(({ type }) => type === column.type);
}

/** Some ranges of one column's values, as `low` and `high`. */
export interface ColumnRanges {
  column: Column;
  ranges: Relation;
}

/** The table's files at a snapshot, less those whose statistics show that they have no value in some column's ranges. */
export async function filesInRanges(
  { view }: ListingContext,
  { table, snapshotId }: { table: LakeTable; snapshotId: number },
  wanted: readonly ColumnRanges[],
): Promise<Set<number>> {
  const bounds = wanted.map((_, n) => `, s${n}.min_value AS low${n}, s${n}.max_value AS high${n}`);
  const joins = wanted.map(
    ({ column }, n) => `LEFT JOIN ${view.table('ducklake_file_column_stats')} s${n}
      ON s${n}.data_file_id = f.data_file_id AND s${n}.table_id = ${table.id} AND s${n}.column_id = ${column.id}`,
  );
  const files = await view.relation(`SELECT f.data_file_id ${bounds.join('')}
    FROM ${view.table('ducklake_data_file')} f ${joins.join(' ')} WHERE f.table_id = ${table.id}
      AND f.begin_snapshot <= ${snapshotId} AND (f.end_snapshot IS NULL OR f.end_snapshot > ${snapshotId})`);
  const tests = wanted.map(({ column, ranges }, n) => {
    const [low, high] = ['low', 'high'].map((bound) => `TRY_CAST(f.${bound}${n} AS ${duckdbType(column)})`);
    return `(${low} IS NULL OR ${high} IS NULL OR EXISTS (FROM (${ranges}) r WHERE r.low <= ${high} AND ${low} <= r.high))`;
  });
  const rows = await view.session.rows<{ id: bigint }>(
    `SELECT data_file_id::BIGINT AS id FROM (${files}) f WHERE ${['true', ...tests].join(' AND ')}`,
  );
  return new Set(rows.map(({ id }) => Number(id)));
}
