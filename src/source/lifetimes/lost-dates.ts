import { LakewakeError } from '../../errors/error.js';
import { groupBy } from '../../util/grouping.js';
import type { CatalogView } from '../catalog/catalog.js';
import type { DataFile, DeleteFile } from '../catalog/file-queries.js';
import { readSnapshots } from '../catalog/snapshot-queries.js';
import type { Lake } from '../lake.js';
import { displayName, type TableName } from '../schema.js';
import { Timeline } from '../timeline.js';
import type { DeleteGroup } from './births-and-deaths.js';
import type { Listing, TableListing } from './listing.js';
import { newestDate } from './merged-deletes.js';

// Nothing in a delete file shows that it took in older deletes without their dates. What shows is the id of the file
// that it replaced, which is then missing from the catalog.

/** The snapshots after one, up to another. */
interface Span {
  after: number;
  until: number;
}

export function lostDates(table: TableName, merged: DeleteFile): LakewakeError {
  const name = displayName(table);
  const snapshot = newestDate(merged);
  const message = `A deletion vector of ${name}, written by snapshot ${snapshot}, may hold deletes of earlier snapshots, and does not say which.`;
  return new LakewakeError('DELETION_VECTORS', message, { table: name, snapshot });
}

/** The snapshots whose deletes from a file the listing needs at their true date, if they are now dated at `merged`. */
function spanAtRisk(
  { from, to }: Listing,
  { deadAtFrom }: TableListing,
  { file, merged, collapse }: { file: DataFile; merged: number; collapse: boolean },
): Span {
  // The count of dead rows vouches for what lies before the range.
  const after = Math.max(file.begin - 1, from && deadAtFrom ? from.snapshotId : -1);
  if (merged > to.snapshotId) return { after, until: to.snapshotId };
  if (!from || merged <= from.snapshotId) return { after, until: after };
  return { after, until: collapse ? from.snapshotId : merged - 1 };
}

/** For each snapshot of a span that has any, how many of the files that it wrote the catalog no longer lists. */
async function countMissingFiles(
  view: CatalogView,
  span: Span,
): Promise<{ timeline: Timeline; missing: Map<number, number> }> {
  const [start] = await readSnapshots(view, { until: span.after, newestFirst: true, limit: 1 });
  const timeline = new Timeline(start?.id ?? -1, await readSnapshots(view, span));
  const [low, high] = [start?.nextFileId ?? 0, timeline.snapshots.at(-1)?.nextFileId ?? 0];
  const queries = ['data_file', 'delete_file'].map(
    (kind) =>
      `SELECT ${kind}_id AS id FROM ${view.table(`ducklake_${kind}`)} WHERE ${kind}_id >= ${low} AND ${kind}_id < ${high}`,
  );
  const listed = groupBy(await view.rows(queries.join(' UNION ALL ')), ({ id }) => timeline.writerOf(Number(id)));
  const counts = timeline.snapshots.map(({ id, nextFileId }, index): [number, number] => {
    const written = nextFileId - (timeline.snapshots[index - 1]?.nextFileId ?? low);
    return [id, written - (listed.get(id)?.length ?? 0)];
  });
  return { timeline, missing: new Map(counts.filter(([, count]) => count > 0)) };
}

/**
 * Throws if a delete that the listing needs at its true snapshot may have lost it. It errs on the side of throwing.
 * `deletes` are the deletes that were read, by data file id.
 */
export async function refuseLostDates(
  lake: Lake,
  listing: Listing,
  { deletes, collapse }: { deletes: Map<number, DeleteGroup[]> | undefined; collapse: boolean },
): Promise<void> {
  const risks = listing.tables.flatMap((listed) =>
    listed.files.flatMap((file) => {
      const merged = listing.mayBeMerged.get(file.id);
      const span = merged && spanAtRisk(listing, listed, { file, merged: newestDate(merged), collapse });
      return span && span.after < span.until ? [{ table: listed.table, merged, ...span }] : [];
    }),
  );
  if (risks.length === 0) return;
  const earliest = risks.reduce((least, { after }) => Math.min(least, after), Infinity);
  const { timeline, missing } = await lake.catalog.read((view) =>
    countMissingFiles(view, { after: earliest, until: listing.to.snapshotId }),
  );
  // A missing file is accounted for if its successor has kept its date. An inlined delete's date had no file.
  for (const { id, dataFileId, tableId } of [...listing.deleteFiles.values()].flatMap((files) => files.slice(0, 1))) {
    for (const { recordedAt } of deletes?.get(dataFileId) ?? []) {
      const count = missing.get(recordedAt);
      if (count && timeline.writerOf(id) > recordedAt && !timeline.actionsIn(recordedAt, tableId).has('inlined_delete'))
        missing.set(recordedAt, count - 1);
    }
  }
  for (const { table, merged, after, until } of risks) {
    for (const [id, count] of missing) {
      if (count > 0 && after < id && id <= until && timeline.actionsIn(id, table.id).has('deleted_from_table'))
        throw lostDates(table, merged);
    }
  }
}
