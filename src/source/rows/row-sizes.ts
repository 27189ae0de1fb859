import type { Session } from '../../engine/session.js';
import type { Load, MemoryBudget } from '../../engine/memory.js';
import type { Relation } from '../../engine/sql.js';
import { sumBy } from '../../util/grouping.js';
import type { FileLife, RowLifetimes } from '../lifetimes/row-lifetimes.js';
import { alias, child, contains, displayName, type Column } from '../schema.js';
import { pathLiteral } from '../storage.js';

/** The rows that DuckDB works on at once, however large they are. */
export const CHUNK_ROWS = 2048;
const FIXED_BYTES = 8;
/** Snappy, the lake's default, does no better than this. */
const BEST_COMPRESSION = 25;

const BYTES_BY_TYPE: Record<string, (value: string) => string> = {
  varchar: (value) => `strlen(${value})`,
  json: (value) => `strlen(${value})`,
  blob: (value) => `octet_length(${value})`,
  geometry: (value) => `octet_length(ST_AsWKB(${value}))`,
  variant: (value) => `strlen(CAST(${value} AS VARCHAR))`,
};

/** The columns that Parquet and DuckDB store for these, since each field of a nested one is stored by itself. */
export function countFields(columns: readonly Column[]): number {
  return sumBy(columns, ({ children }) => countFields(children) || 1);
}

export function variesInSize(column: Column): boolean {
  return contains(column, ({ type }) => type === 'list' || type === 'map' || Object.hasOwn(BYTES_BY_TYPE, type));
}

function bytesOfAll(columns: readonly Column[], valueOf: (column: Column, index: number) => string, depth = 0): string {
  const sizes = columns.flatMap((column, index) =>
    variesInSize(column) ? bytesOfValue(column, valueOf(column, index), depth) : [],
  );
  // A list, because a chain of hundreds of additions is deeper than DuckDB allows.
  return `list_sum([${[(columns.length - sizes.length) * FIXED_BYTES, ...sizes].join(', ')}])::BIGINT`;
}

/** SQL for about how many bytes a value has in memory. It may be NULL for none. */
export function bytesOfValue(column: Column, value: string = alias(column), depth = 0): string {
  const item = `_sized${depth}`;
  const ofFields = (struct: string): string =>
    bytesOfAll(column.children, (_, index) => `struct_extract_at(${struct}, ${index + 1})`, depth + 1);
  const ofItems = (list: string, bytes: string): string =>
    `list_sum(list_transform(${list}, lambda ${item}: ${bytes}))::BIGINT`;
  if (column.type === 'struct') return ofFields(value);
  if (column.type === 'map') return ofItems(`map_entries(${value})`, ofFields(item));
  if (column.type !== 'list') return BYTES_BY_TYPE[column.type]?.(value) ?? String(FIXED_BYTES);
  const element = child(column, 0);
  return variesInSize(element)
    ? ofItems(value, bytesOfValue(element, item, depth + 1))
    : `len(${value}) * ${FIXED_BYTES}`;
}

/** The same for a row of `c<id>`. It is never NULL. */
export function bytesOfRow(columns: readonly Column[]): string {
  return bytesOfAll(columns, alias);
}

/** A row's average size in its file, compressed, as the catalog has it. */
export function storedRowBytes({ file }: FileLife): number {
  return Math.max(0, (file.sizeBytes ?? 0) - (file.footerBytes ?? 0)) / file.rows;
}

/** The stored size of the largest rows that make one chunk, and the file that has the most of it. */
function largestChunk(files: readonly FileLife[]): { bytes: number; life: FileLife | undefined } {
  let rowsLeft = CHUNK_ROWS;
  const shares = files
    .toSorted((a, b) => storedRowBytes(b) - storedRowBytes(a))
    .map((life) => {
      const rows = Math.min(rowsLeft, life.file.rows);
      rowsLeft -= rows;
      return { life, bytes: rows * storedRowBytes(life) };
    });
  return { bytes: sumBy(shares, ({ bytes }) => bytes), life: shares.sort((a, b) => b.bytes - a.bytes)[0]?.life };
}

/** Whether the rows of these files might be bulky once they are decompressed. */
export function mayBeBulky(files: readonly FileLife[], { bulkyBytes }: MemoryBudget): boolean {
  return largestChunk(files).bytes * BEST_COMPRESSION > bulkyBytes;
}

interface ColumnSize {
  column: Column | undefined;
  rowBytes: number;
  rowGroupBytes: number;
}

/** The uncompressed sizes of a file's wanted columns. DuckDB cannot show the footer of an encrypted one. */
async function sizesInFile(session: Session, { table, layout }: RowLifetimes, life: FileLife): Promise<ColumnSize[]> {
  const { rows, encryptionKey, sizeBytes } = life.file;
  if (encryptionKey) return [{ column: undefined, rowBytes: storedRowBytes(life), rowGroupBytes: sizeBytes ?? 0 }];
  const path = pathLiteral(life.path);
  const sizes = await session.rows<{ name: string; id: number | null; bytes: number; most: number }>(
    `SELECT name, any_value(id) AS id, sum(bytes)::DOUBLE AS bytes, max(bytes)::DOUBLE AS most
    FROM (SELECT split_part(path_in_schema, ', ', 1) AS name, sum(total_uncompressed_size) AS bytes
      FROM parquet_metadata(${path}) GROUP BY name, row_group_id)
    LEFT JOIN (SELECT name, first(field_id)::INTEGER AS id FROM parquet_schema(${path}) GROUP BY name) USING (name)
    GROUP BY name`,
  );
  const wanted = new Set(table.columns.map(({ id }) => id));
  return sizes.flatMap(({ name, id, bytes, most }) => {
    const column = layout.find((one) => (id === null ? one.name === name : one.id === id));
    return column && !wanted.has(column.id) ? [] : { column, rowBytes: bytes / rows, rowGroupBytes: most };
  });
}

async function sizesInCatalog(session: Session, columns: readonly Column[], rows: Relation): Promise<ColumnSize[]> {
  if (columns.length === 0) return [];
  const sizes = columns.map((column) => `coalesce(max(${bytesOfValue(column)}), 0)::DOUBLE`);
  const [row] = await session.rows<{ most: number[] }>(`SELECT [${sizes.join(', ')}] AS most FROM (${rows})`);
  return columns.map((column, index) => ({ column, rowBytes: row?.most[index] ?? 0, rowGroupBytes: 0 }));
}

/**
 * How large a table's rows are. The catalog's sizes settle that for most tables. Only where they might be bulky once
 * they are decompressed is one footer read, and `inlined` rows are measured only after memory has run out.
 */
export async function weigh(
  session: Session,
  memory: MemoryBudget,
  lifetimes: RowLifetimes,
  inlined: readonly Relation[],
): Promise<Load> {
  const varying = lifetimes.table.columns.filter(variesInSize);
  const files = varying.length || memory.frugality ? lifetimes.files : [];
  const { bytes, life } = largestChunk(files);
  const sizes = life && mayBeBulky(files, memory) ? await sizesInFile(session, lifetimes, life) : [];
  const rowBytesInFile = sumBy(sizes, (size) => size.rowBytes);
  const chunkBytes = life && sizes.length ? (bytes * rowBytesInFile) / Math.max(1, storedRowBytes(life)) : 0;
  for (const rows of memory.frugality ? inlined : []) sizes.push(...(await sizesInCatalog(session, varying, rows)));
  const rowBytes = sumBy(sizes, (size) => size.rowBytes);
  const { column = varying.length === 1 ? varying[0] : undefined } =
    sizes.sort((a, b) => b.rowBytes - a.rowBytes)[0] ?? {};
  return {
    table: displayName(lifetimes.table),
    column: column?.name,
    rowBytes,
    chunkBytes: Math.max(chunkBytes, rowBytes),
    rowGroupBytes: sumBy(sizes, (size) => size.rowGroupBytes),
  };
}
