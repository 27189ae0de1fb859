import { groupBy } from '../../util/grouping.js';
import { askEarly, together, unions } from '../catalog/catalog.js';
import { readDataFiles, readDeleteFiles, readNameMappings } from '../catalog/file-queries.js';
import type { DataFile, DeleteFile, NameMapping } from '../catalog/file-queries.js';
import { inlinedDeleteTable, readInlinedRows } from '../catalog/inlined-queries.js';
import type { InlinedRows, ListingContext } from '../catalog/inlined-queries.js';
import type { Boundary } from '../position.js';
import type { LakeTable } from '../schema.js';
import { findMergedDeletes, readVectorOptions, type MergedDeletes } from './merged-deletes.js';

/** One table to look at. */
export interface Wanted {
  /** With the columns that rows are to have. None, if rows are only to be counted. */
  table: LakeTable;
  /** The range only says `inlined_insert` for the table, so only a later flush can have put its rows in a file. */
  onlyInlined?: boolean;
  /** Each file's dead rows as they were delivered at the range's start, if that is known. */
  deadAtFrom?: Record<number, number>;
  /** The deletion vectors that were delivered at the range's start. */
  vectorsAtFrom?: Record<number, number>;
  /** The dead rows at its end, where delivery up to there has already begun. */
  deadAtTo?: Record<number, number>;
}

export interface ListingRequest {
  /** Undefined asks for the rows that are there at `to`. Otherwise, for the rows born or dead after it, up to `to`. */
  from: Boundary | undefined;
  to: Boundary;
  wanted: Wanted[];
  /** If given, no other data file is listed. */
  fileIds?: ReadonlySet<number>;
}

export interface TableListing extends Wanted {
  files: DataFile[];
  inlined: InlinedRows[];
}

/** What the catalog says about a range, copied out so that its transaction can end before any file is read. */
export interface Listing extends Omit<ListingRequest, 'wanted'>, MergedDeletes {
  tables: TableListing[];
  /** By data file id. */
  deleteFiles: Map<number, DeleteFile[]>;
  /** A working table of `file`, `pos` and `recordedAt`, and the ids of the files in it. */
  inlinedDeletes: { table: string; files: Set<number> } | undefined;
  mappings: Map<number, NameMapping[]>;
}

async function copyInlinedDeletes(
  { view, workspace }: ListingContext,
  tables: string[],
): Promise<Listing['inlinedDeletes']> {
  if (tables.length === 0) return undefined;
  const reads = unions(tables.map((table) => `SELECT file_id, row_id, begin_snapshot FROM ${table}`)).map(
    (query) => () => view.relation(query),
  );
  // Quack runs one remote query in a statement, so each is stored by itself.
  const [first = '', ...rest] = (await together(view, reads)).map(
    (rows) =>
      `SELECT file_id::BIGINT AS file, row_id::BIGINT AS pos, begin_snapshot::BIGINT AS recordedAt FROM (${rows})`,
  );
  const { table, rows } = await workspace.store(first);
  for (const relation of rest) await view.session.run(`INSERT INTO ${table} ${relation}`);
  if (rows === 0 && rest.length === 0) return undefined;
  const files = await view.session.rows<{ file: bigint }>(`SELECT DISTINCT file FROM ${table}`);
  return { table, files: new Set(files.map(({ file }) => Number(file))) };
}

/** Finds the files and inlined rows that a range touches. It always reads the catalog as of the head. */
export async function listFiles(context: ListingContext, request: ListingRequest): Promise<Listing> {
  const { from, to, wanted, fileIds } = request;
  const { view, head, inlinedCatalog } = context;
  const hasLaterFiles = head.nextFileId > to.nextFileId;
  const tableIds = wanted.filter(({ onlyInlined }) => !onlyInlined || hasLaterFiles).map(({ table }) => table.id);
  const tables = wanted.map(({ table }) => table);
  inlinedCatalog.askEarly(tables.map(({ id }) => id));
  const deleteTables = (await inlinedCatalog.withInlinedDeletes(tableIds)).map((id) =>
    view.table(inlinedDeleteTable(id)),
  );
  const readFiles = async (): Promise<[DataFile[], DeleteFile[], Listing['mappings']]> => {
    const files = await readDataFiles(context, { from, to, tableIds, inlinedDeletes: deleteTables, fileIds });
    if (files.length) askEarly(view, () => readVectorOptions(view));
    return [
      files,
      ...(await together(view, [() => readDeleteFiles(context, files), () => readNameMappings(view, files)])),
    ];
  };
  const [inlinedDeletes, [files, deleteFiles, mappings], inlined] = await together(view, [
    () => copyInlinedDeletes(context, deleteTables),
    readFiles,
    () => readInlinedRows(context, { from, to, tables }),
  ]);
  const filesByTable = groupBy(files, (file) => file.tableId);
  return {
    from,
    to,
    tables: wanted.map((one) => ({
      ...one,
      files: filesByTable.get(one.table.id) ?? [],
      inlined: inlined.get(one.table.id) ?? [],
    })),
    deleteFiles: groupBy(deleteFiles, (file) => file.dataFileId),
    ...(await findMergedDeletes(context, wanted, deleteFiles)),
    inlinedDeletes,
    mappings,
  };
}
