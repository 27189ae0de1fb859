import { groupBy } from '../../util/grouping.js';
import { parseActions } from '../timeline.js';
import { asNumber, asText, type CatalogView } from './catalog.js';

export interface SortKey {
  /** SQL, most often a column's name. It is a writer's text, and is never run. */
  expression: string;
  isDescending: boolean;
  nullsFirst: boolean;
}

/** One snapshot's flush of one table that had a sort order. */
export interface SortedFlush {
  tableId: number;
  snapshotId: number;
  /** The files that the snapshot wrote have the ids from the first up to, and not including, the next. */
  firstFileId: number;
  nextFileId: number;
  extraInfo: string | null;
  sortKeys: SortKey[];
}

/** The flushes of these tables after one snapshot, up to another, as far as expiry has left them whole. */
export async function readSortedFlushes(
  view: CatalogView,
  tableIds: readonly number[],
  { after, until }: { after: number; until: number },
): Promise<SortedFlush[]> {
  const keys =
    await view.rows(`SELECT i.sort_id, i.table_id, i.begin_snapshot, i.end_snapshot, e.expression, e.sort_direction, e.null_order
    FROM ${view.table('ducklake_sort_info')} i
    JOIN ${view.table('ducklake_sort_expression')} e ON e.sort_id = i.sort_id AND e.table_id = i.table_id
    WHERE i.table_id IN (${tableIds.join(', ')}) AND e.dialect = 'duckdb' ORDER BY e.sort_key_index`);
  if (keys.length === 0) return [];
  const snapshots =
    await view.rows(`SELECT s.snapshot_id, p.next_file_id AS first_file_id, s.next_file_id, c.changes_made, c.commit_extra_info
    FROM ${view.table('ducklake_snapshot_changes')} c
    JOIN ${view.table('ducklake_snapshot')} s ON s.snapshot_id = c.snapshot_id
    JOIN ${view.table('ducklake_snapshot')} p ON p.snapshot_id = c.snapshot_id - 1
    WHERE c.snapshot_id > ${after} AND c.snapshot_id <= ${until} AND c.changes_made LIKE '%flush%' ORDER BY s.snapshot_id`);
  return snapshots.flatMap((row) => {
    const snapshotId = Number(row.snapshot_id);
    const actions = parseActions(asText(row.changes_made));
    const inForce = keys.filter(
      ({ table_id, begin_snapshot, end_snapshot }) =>
        actions?.get(Number(table_id))?.has('inline_flush') &&
        Number(begin_snapshot) <= snapshotId &&
        snapshotId < (asNumber(end_snapshot) ?? Infinity),
    );
    return [...groupBy(inForce, ({ table_id }) => Number(table_id))].map(([tableId, own]) => ({
      tableId,
      snapshotId,
      firstFileId: Number(row.first_file_id),
      nextFileId: Number(row.next_file_id),
      extraInfo: asText(row.commit_extra_info),
      sortKeys: own.map(({ expression, sort_direction, null_order }) => ({
        expression: String(expression),
        isDescending: /^desc/i.test(String(sort_direction)),
        nullsFirst: /first/i.test(String(null_order)),
      })),
    }));
  });
}
