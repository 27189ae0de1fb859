import { LakewakeError } from '../../errors/error.js';
import { groupBy } from '../../util/grouping.js';
import type { Boundary } from '../position.js';
import { displayName } from '../schema.js';
import { asBoolean, asNumber, asText, unions, type CatalogRow, type CatalogView } from './catalog.js';
import { storedPath, type SchemaHistory, type StoredPath } from './schema-history.js';

export interface StoredFile {
  id: number;
  tableId: number;
  path: StoredPath;
  begin: number;
  /** Infinity while the file is live. */
  end: number;
  sizeBytes: number | null;
  /** Base64. */
  encryptionKey: string | null;
}

export interface DataFile extends StoredFile {
  rows: number;
  /** Set if the file holds rows of several snapshots, each with its own, and is the newest of them. */
  partialMax: number | null;
  footerBytes: number | null;
  firstRowId: number | null;
  mappingId: number | null;
}

export interface DeleteFile extends StoredFile {
  dataFileId: number;
  rows: number;
  format: 'parquet' | 'puffin';
  /** Set if the file holds deletes of several snapshots, each with its own, and is the newest of them. */
  partialMax: number | null;
}

/** Gives a field id to a column of a file that has none. */
export interface NameMapping {
  id: number;
  sourceName: string;
  fieldId: number;
  parentId: number | null;
  isPartition: boolean;
}

/** Beyond this, a list of ids costs more to send than the rows that it would save. */
const LONGEST_ID_LIST = 2000;

function storedFile(id: CatalogRow[string], row: CatalogRow): StoredFile {
  return {
    id: Number(id),
    tableId: Number(row.table_id),
    path: storedPath(row),
    begin: Number(row.begin_snapshot),
    end: asNumber(row.end_snapshot) ?? Infinity,
    sizeBytes: asNumber(row.file_size_bytes),
    encryptionKey: asText(row.encryption_key) || null,
  };
}

/** What the catalog is read with. */
interface Source {
  view: CatalogView;
  history: SchemaHistory;
}

function formatAmong<Format extends string>(known: Format[], row: CatalogRow, history: SchemaHistory): Format {
  const named = (asText(row.format) ?? 'parquet').toLowerCase();
  const format = known.find((one) => one === named);
  if (format) return format;
  const owner = history.tableVersions.findLast(({ id }) => id === Number(row.table_id));
  const table = owner && displayName(owner);
  const message = `Table ${table} has a ${'delete_file_id' in row ? 'delete' : 'data'} file of the format "${named}", and lakewake reads ${known.join(' and ')}.`;
  throw new LakewakeError('LAKE_FORMAT_UNSUPPORTED', message, {
    table,
    snapshot: Number(row.begin_snapshot),
    remedy: 'Upgrade lakewake, or skip the table with a `tables` rule.',
  });
}

const FILE_COLUMNS = 'table_id, begin_snapshot, end_snapshot, path, path_is_relative, file_size_bytes, encryption_key';

interface FileRange {
  from: Boundary | undefined;
  to: Boundary;
  tableIds: number[];
  /** The tables of inlined deletes that may name a file after `from`. */
  inlinedDeletes?: string[];
  /** If given, no other file is wanted. */
  fileIds?: ReadonlySet<number>;
}

/** The files that are there at `to`; or, with `from`, those in which a row may be born or die after it. */
export async function readDataFiles(
  { view, history }: Source,
  { from, to, tableIds, inlinedDeletes = [], fileIds }: FileRange,
): Promise<DataFile[]> {
  if (tableIds.length === 0 || fileIds?.size === 0) return [];
  const tests = [`table_id IN (${tableIds.join(', ')})`, `begin_snapshot <= ${to.snapshotId}`];
  tests.push(`(end_snapshot IS NULL OR end_snapshot > ${(from ?? to).snapshotId})`);
  if (fileIds && fileIds.size <= LONGEST_ID_LIST) tests.push(`data_file_id IN (${[...fileIds].join(', ')})`);
  if (from) {
    const touched = [
      `data_file_id >= ${from.nextFileId}`,
      `begin_snapshot > ${from.snapshotId}`,
      `end_snapshot <= ${to.snapshotId}`,
      `data_file_id IN (SELECT data_file_id FROM ${view.table('ducklake_delete_file')}
        WHERE delete_file_id >= ${from.nextFileId} OR begin_snapshot > ${from.snapshotId})`,
      ...unions(
        inlinedDeletes.map((table) => `SELECT file_id FROM ${table} WHERE begin_snapshot > ${from.snapshotId}`),
      ).map((query) => `data_file_id IN (${query})`),
    ];
    tests.push(`(${touched.join(' OR ')})`);
  }
  const rows =
    await view.rows(`SELECT data_file_id, ${FILE_COLUMNS}, file_format AS format, record_count, partial_max, footer_size, row_id_start, mapping_id
    FROM ${view.table('ducklake_data_file')} WHERE ${tests.join(' AND ')}`);
  for (const row of rows) formatAmong(['parquet'], row, history);
  return rows
    .map((row) => ({
      ...storedFile(row.data_file_id, row),
      rows: Number(row.record_count),
      partialMax: asNumber(row.partial_max),
      footerBytes: asNumber(row.footer_size),
      firstRowId: asNumber(row.row_id_start),
      mappingId: asNumber(row.mapping_id),
    }))
    .filter((file) => file.rows > 0 && (fileIds?.has(file.id) ?? true))
    .sort((a, b) => a.id - b.id);
}

/** Every delete file of these data files, live or ended. */
export async function readDeleteFiles({ view, history }: Source, files: readonly DataFile[]): Promise<DeleteFile[]> {
  if (files.length === 0) return [];
  const ids = new Set(files.map((file) => file.id));
  const test =
    ids.size <= LONGEST_ID_LIST
      ? `data_file_id IN (${[...ids].join(', ')})`
      : `table_id IN (${[...new Set(files.map((file) => file.tableId))].join(', ')})`;
  const rows = await view.rows(`SELECT delete_file_id, data_file_id, ${FILE_COLUMNS}, delete_count, format, partial_max
    FROM ${view.table('ducklake_delete_file')} WHERE ${test}`);
  return rows
    .filter((row) => ids.has(Number(row.data_file_id)))
    .map((row) => ({
      ...storedFile(row.delete_file_id, row),
      dataFileId: Number(row.data_file_id),
      rows: Number(row.delete_count),
      format: formatAmong(['parquet', 'puffin'], row, history),
      partialMax: asNumber(row.partial_max),
    }));
}

/** Where these replaced delete files still lie, by id. Cleanup removes them. The paths start at the data path. */
export async function readReplacedFiles(view: CatalogView, ids: readonly number[]): Promise<Map<number, StoredPath>> {
  if (ids.length === 0) return new Map();
  const rows =
    await view.rows(`SELECT data_file_id, path, path_is_relative FROM ${view.table('ducklake_files_scheduled_for_deletion')}
    WHERE data_file_id IN (${ids.join(', ')})`);
  return new Map(rows.map((row) => [Number(row.data_file_id), storedPath(row)]));
}

/** The name mappings that these files use, by mapping id. */
export async function readNameMappings(
  view: CatalogView,
  files: readonly DataFile[],
): Promise<Map<number, NameMapping[]>> {
  const ids = new Set(files.flatMap((file) => file.mappingId ?? []));
  if (ids.size === 0) return new Map();
  const rows = await view.rows(
    `SELECT * FROM ${view.table('ducklake_name_mapping')} WHERE mapping_id IN (${[...ids].join(', ')})`,
  );
  return new Map(
    [...groupBy(rows, (row) => Number(row.mapping_id))].map(([id, entries]) => [
      id,
      entries.map((row) => ({
        id: Number(row.column_id),
        sourceName: String(row.source_name),
        fieldId: Number(row.target_field_id),
        parentId: asNumber(row.parent_column),
        isPartition: asBoolean(row.is_partition),
      })),
    ]),
  );
}

/** The rows and bytes of the files written between two boundaries, by snapshot. Compacted files, which span several, are left out. */
export async function readWritten(
  view: CatalogView,
  from: Boundary,
  to: Boundary,
  tableIds: number[],
): Promise<Record<'rows' | 'bytes', Map<number, number>>> {
  if (from.nextFileId >= to.nextFileId || tableIds.length === 0) return { rows: new Map(), bytes: new Map() };
  const rows = await view.rows(
    `SELECT begin_snapshot, CAST(sum(record_count) AS BIGINT) AS written, CAST(sum(file_size_bytes) AS BIGINT) AS bytes
    FROM ${view.table('ducklake_data_file')}
    WHERE data_file_id >= ${from.nextFileId} AND data_file_id < ${to.nextFileId} AND partial_max IS NULL
      AND table_id IN (${tableIds.join(', ')})
    GROUP BY begin_snapshot`,
  );
  const bySnapshot = (column: string): Map<number, number> =>
    new Map(rows.map((row) => [Number(row.begin_snapshot), Number(row[column])]));
  return { rows: bySnapshot('written'), bytes: bySnapshot('bytes') };
}

/** Gives the path by which this process opens a file. */
export type Locate = (file: StoredFile) => string;
