import { asBoolean, asNumber, type CatalogRow, type CatalogView } from '../catalog/catalog.js';
import { readReplacedFiles, type DeleteFile } from '../catalog/file-queries.js';
import type { ListingContext } from '../catalog/inlined-queries.js';
import { readSnapshots } from '../catalog/snapshot-queries.js';
import type { LakeTable } from '../schema.js';

// With deletion vectors on, DuckDB 1.5 replaces a data file's delete file with a bare vector of all its deletes, dated
// at the newest. A flush then carries that one date into a Parquet file.

/** A table, with the deletion vectors that were delivered of it. */
type Delivered = { table: LakeTable; vectorsAtFrom?: Record<number, number> };

export interface MergedDeletes {
  /** By data file id, the delete files that may give older deletes the date of a newer one. */
  mayBeMerged: Map<number, DeleteFile>;
  /** By data file id, such a file that was delivered and has been replaced since, until cleanup removes it. */
  replaced: Map<number, DeleteFile>;
}

/** ducklakepy marks its commits. It never gives a delete another's date. */
export function isByDucklakepy(extraInfo: string | null | undefined): boolean {
  return !!extraInfo?.includes('ducklakepy:transaction=');
}

/** The newest snapshot that a delete file names. */
export function newestDate({ begin, partialMax }: DeleteFile): number {
  return partialMax ?? begin;
}

/** DuckDB 1.5 cannot write to the lake from this file id on. */
async function firstFileOf11({ view, history }: ListingContext): Promise<number> {
  const [first] = await view.rows(
    `SELECT data_file_id FROM ${view.table('ducklake_data_file')} WHERE ${history.format.isFileOf11} ORDER BY data_file_id LIMIT 1`,
  );
  return asNumber(first?.data_file_id) ?? Infinity;
}

export function readVectorOptions(view: CatalogView): Promise<CatalogRow[]> {
  return view.rows(`SELECT * FROM ${view.table('ducklake_metadata')} WHERE key = 'write_deletion_vectors'`);
}

async function findMayBeMerged(context: ListingContext, deleteFiles: readonly DeleteFile[]): Promise<DeleteFile[]> {
  const { view } = context;
  const bare = deleteFiles.filter((file) => file.format === 'puffin' && newestDate(file) === file.begin);
  const flushed = deleteFiles.filter(({ format, partialMax }) => format === 'parquet' && partialMax !== null);
  const options = flushed.length ? await readVectorOptions(view) : [];
  const writesVectors = ({ tableId }: DeleteFile): boolean =>
    options.some(
      ({ value, scope, scope_id }) => asBoolean(value) && (scope !== 'table' || Number(scope_id) === tableId),
    );
  const candidates = [...bare, ...flushed.filter(writesVectors)];
  const limit = candidates.length ? await firstFileOf11(context) : 0;
  const old = candidates.filter(({ id }) => id < limit);
  if (old.length === 0) return [];

  const ids = [...new Set(old.map(newestDate))];
  const commits = new Map((await readSnapshots(view, { ids })).map((snapshot) => [snapshot.id, snapshot]));
  // An expired commit is taken to be by the writer of the one that it folds into.
  for (const id of ids.filter((one) => !commits.has(one)))
    for (const next of await readSnapshots(view, { after: id, limit: 1 })) commits.set(id, next);
  return old.filter((file) => !isByDucklakepy(commits.get(newestDate(file))?.extraInfo));
}

async function findReplaced(
  { view }: ListingContext,
  wanted: readonly Delivered[],
  deleteFiles: readonly DeleteFile[],
): Promise<DeleteFile[]> {
  const delivered = new Map(wanted.map(({ table, vectorsAtFrom }) => [table.id, vectorsAtFrom]));
  const listed = new Set(deleteFiles.map(({ id }) => id));
  const gone = deleteFiles.flatMap((successor) => {
    const id = delivered.get(successor.tableId)?.[successor.dataFileId];
    return id === undefined || listed.has(id) ? [] : [{ ...successor, id }];
  });
  const paths = await readReplacedFiles(
    view,
    gone.map(({ id }) => id),
  );
  return gone.flatMap((file): DeleteFile[] => {
    const path = paths.get(file.id);
    if (path?.path.endsWith('.puffin')) return [{ ...file, path, format: 'puffin' }];
    // An encrypted file's key went with its row in the catalog.
    return path && !file.encryptionKey ? [{ ...file, path, format: 'parquet' }] : [];
  });
}

export async function findMergedDeletes(
  context: ListingContext,
  wanted: readonly Delivered[],
  deleteFiles: readonly DeleteFile[],
): Promise<MergedDeletes> {
  const byDataFile = (files: DeleteFile[]): Map<number, DeleteFile> =>
    new Map(files.map((file) => [file.dataFileId, file]));
  return {
    mayBeMerged: byDataFile(await findMayBeMerged(context, deleteFiles)),
    replaced: byDataFile(await findReplaced(context, wanted, deleteFiles)),
  };
}
