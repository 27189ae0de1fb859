import type { Workspace } from '../../engine/workspace.js';
import type { DataFile, DeleteFile, Locate } from '../catalog/file-queries.js';
import type { SchemaHistory } from '../catalog/schema-history.js';
import type { Lake } from '../lake.js';
import { withNanoseconds } from '../rows/nanosecond-files.js';
import { hasPlainVariants } from '../rows/plain-variants.js';
import { fileExists } from '../storage.js';
import type { Timeline } from '../timeline.js';
import { dateDeaths, type DatingContext } from './backdating.js';
import { readBirths, readDeaths, type DeleteGroup } from './births-and-deaths.js';
import type { Listing, TableListing } from './listing.js';
import { refuseLostDates } from './lost-dates.js';
import { PastSnapshots } from './past-snapshots.js';
import type { FileLife, RowLifetimes } from './row-lifetimes.js';

export interface LifetimesContext {
  lake: Lake;
  history: SchemaHistory;
  workspace: Workspace;
}

export function locator(lake: Lake, history: SchemaHistory): Locate {
  return (file) => lake.paths.locate([...history.pathsOf(file.tableId), file.path]);
}

/** Whether a compacted file has rows born on both sides of a boundary, or in a range where it matters when. */
function needsBirths(file: DataFile, { from, to }: Listing): boolean {
  return file.partialMax !== null && file.partialMax > (from ?? to).snapshotId;
}

/** The one delete file that alone says how many of a file's rows are dead, where rows are only counted. */
function countedDeleteFile(file: DataFile, listing: Listing, { table }: TableListing): DeleteFile | undefined {
  if (listing.from || table.columns.length || listing.inlinedDeletes?.files.has(file.id)) return undefined;
  const [only, another] = listing.deleteFiles.get(file.id) ?? [];
  return only && !another && only.id < listing.to.nextFileId ? only : undefined;
}

function asGroup({ begin, rows }: DeleteFile): DeleteGroup {
  return { recordedAt: begin, exact: true, rows, code: -1, firstPosition: 0, lastPosition: 0, positions: undefined };
}

function deleteFilesToRead(listing: Listing): DeleteFile[] {
  return listing.tables.flatMap((listed) =>
    listed.files.flatMap((file) =>
      countedDeleteFile(file, listing, listed) ? [] : (listing.deleteFiles.get(file.id) ?? []),
    ),
  );
}

/**
 * The replaced delete files that are still stored, by data file id. Cleanup removes a file before its entry, and a
 * transaction that deletes from a file twice lists the path of its own first try, which it has removed.
 */
async function storedReplacedFiles(lake: Lake, listing: Listing): Promise<Map<number, DeleteFile>> {
  const stored = new Map<number, DeleteFile>();
  for (const [dataFileId, file] of listing.replaced) {
    // Its path does not start at its table's, and it was delivered whole by the range's start.
    const path = lake.paths.locate([file.path]);
    if (await fileExists(lake.session, path))
      stored.set(dataFileId, { ...file, begin: listing.from?.snapshotId ?? 0, path: { path, isRelative: false } });
  }
  return stored;
}

/**
 * Works out a lifetimes for each listed table, by table id. It reads delete files, and no cell of a data file. With
 * `collapse`, only the two ends of the range need be right.
 */
export async function computeLifetimes(
  context: LifetimesContext,
  listing: Listing,
  { timeline, collapse = true }: { timeline?: Timeline; collapse?: boolean } = {},
): Promise<Map<number, RowLifetimes>> {
  const { lake, history, workspace } = context;
  const { from, to, inlinedDeletes } = listing;
  const locate = locator(lake, history);
  const files = listing.tables.flatMap((table) => table.files);
  // DuckDB's own cipher can read, but only OpenSSL's, which comes with httpfs, is fast.
  if (files.some(({ encryptionKey }) => encryptionKey)) await lake.engine.load('httpfs');
  const [compacted, deleteFiles] = [files.filter((file) => needsBirths(file, listing)), deleteFilesToRead(listing)];
  await lake.prefetcher.fetch([...compacted, ...deleteFiles].map((file) => ({ ...file, path: locate(file) })));
  const births = await readBirths(workspace, compacted, locate);
  const inlinedFor = files.filter(({ id }) => inlinedDeletes?.files.has(id)).map(({ id }) => id);
  const replaced = await storedReplacedFiles(lake, listing);
  const deaths = await readDeaths(workspace, {
    deleteFiles: [...deleteFiles, ...replaced.values()],
    inlined: inlinedFor.length
      ? `SELECT * FROM ${inlinedDeletes?.table} WHERE file IN (${inlinedFor.join(', ')})`
      : undefined,
    locate,
  });
  await refuseLostDates(lake, listing, { deletes: deaths?.groups, collapse });
  const visibleAt = (snapshotId: number): number => timeline?.visibleAt(snapshotId) ?? snapshotId;

  const past = new PastSnapshots(lake);
  const lifetimesById = new Map<number, RowLifetimes>();
  for (const listed of listing.tables) {
    const { table, inlined, deadAtFrom, deadAtTo } = listed;
    const layout = table.columns.length && listed.files.length ? history.columnsAt(table.id, to.snapshotId) : [];
    const lifetimes: RowLifetimes = {
      table,
      layout,
      timeline,
      to,
      files: [],
      inlined,
      deathsTable: deaths?.table,
      consistent: true,
    };
    for (const file of listed.files) {
      const counted = countedDeleteFile(file, listing, listed);
      const dating: DatingContext = {
        from: from && { ...from, deadRows: deadAtFrom && (deadAtFrom[file.id] ?? 0) },
        to: { ...to, deadRows: deadAtTo && (deadAtTo[file.id] ?? 0) },
        timeline,
        past,
      };
      const groups = counted ? [asGroup(counted)] : (deaths?.groups.get(file.id) ?? []);
      const dated = await dateDeaths(file, { groups, deleteFiles: listing.deleteFiles.get(file.id) ?? [] }, dating);
      const vector = listing.mayBeMerged.get(file.id);
      if (!dated) lifetimes.consistent = false;
      if (!dated && vector) lifetimes.mergedVector = vector;
      const end = visibleAt(file.end);
      const mapping = listing.mappings.get(file.mappingId ?? -1);
      const located = { ...file, path: locate(file), mapping };
      const life: FileLife = {
        file,
        path: await withNanoseconds(context, located, table.columns),
        mapping,
        hasPlainVariants: await hasPlainVariants(context, located, table.columns),
        births: (births.get(file.id) ?? [{ born: file.begin, rows: file.rows }]).map(({ born, rows }) => ({
          born: visibleAt(born),
          rows,
        })),
        deaths: (dated ?? []).filter(({ at }) => at < end),
        end,
        vectorId: (vector && vector.id < to.nextFileId ? vector : replaced.get(file.id))?.id,
      };
      lifetimes.files.push(life);
    }
    lifetimesById.set(table.id, lifetimes);
  }
  return lifetimesById;
}

export function lifetimesOf(lifetimesById: Map<number, RowLifetimes>, table: { id: number }): RowLifetimes {
  const lifetimes = lifetimesById.get(table.id);
  if (!lifetimes) throw new Error(`Table ${table.id} was not listed.`);
  return lifetimes;
}
