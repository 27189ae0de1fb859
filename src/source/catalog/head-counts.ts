import { queryUnion } from './catalog.js';
import { inlinedDeleteTable, type ListingContext } from './inlined-queries.js';

/**
 * How many rows each table has at the head, by the catalog's own figures. The like sum for an older snapshot is not
 * reliable. It is too low where a writer lists one delete twice.
 */
export async function readHeadCounts(
  { view, history, inlinedCatalog: inlined }: ListingContext,
  tableIds: number[],
): Promise<Map<number, number>> {
  const counts = new Map(tableIds.map((id) => [id, 0]));
  if (tableIds.length === 0) return counts;
  const files = view.table('ducklake_data_file');
  const isLive = `f.end_snapshot IS NULL AND f.table_id IN (${tableIds.join(', ')})`;
  const queries = [
    `SELECT f.table_id AS id, CAST(sum(f.record_count) AS BIGINT) AS n FROM ${files} f WHERE ${isLive} GROUP BY f.table_id`,
    `SELECT f.table_id AS id, -CAST(sum(d.delete_count) AS BIGINT) AS n FROM ${view.table('ducklake_delete_file')} d
      JOIN ${files} f ON f.data_file_id = d.data_file_id WHERE d.end_snapshot IS NULL AND ${isLive} GROUP BY f.table_id`,
    ...(await inlined.withInlinedDeletes(tableIds)).map(
      (id) => `SELECT ${id} AS id, -count(*) AS n FROM ${view.table(inlinedDeleteTable(id))} d
        JOIN ${files} f ON f.data_file_id = d.file_id WHERE f.end_snapshot IS NULL`,
    ),
    ...(await inlined.dataTables(tableIds)).map(
      ({ tableId, name }) =>
        `SELECT ${tableId} AS id, count(*) AS n FROM ${view.table(name)} WHERE ${history.format.inlined.end} IS NULL`,
    ),
  ];
  for (const { id, n } of await queryUnion(view, queries))
    counts.set(Number(id), (counts.get(Number(id)) ?? 0) + Number(n));
  return counts;
}
