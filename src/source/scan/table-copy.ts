import { writeFile } from 'node:fs/promises';
import { literal, unionAll, values } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { readDataFiles, readDeleteFiles, readNameMappings } from '../catalog/file-queries.js';
import type { DataFile, DeleteFile, NameMapping } from '../catalog/file-queries.js';
import { inlinedDeleteTable, readInlinedRows } from '../catalog/inlined-queries.js';
import type { Lake } from '../lake.js';
import { locator } from '../lifetimes/compute.js';
import { readVectorFiles } from '../lifetimes/deletion-vectors.js';
import { boundaryOf, readLakeState, retained, type LakeState } from '../plan/lake-state.js';
import { checkInlined, decodeInlined } from '../rows/inlined-rows.js';
import { withNanoseconds } from '../rows/nanosecond-files.js';
import { hasPlainVariants } from '../rows/plain-variants.js';
import { COLUMN_FIELDS, columnRows, standIn } from '../rows/private-lake.js';
import { alias, duckdbType, type LakeTable } from '../schema.js';

export const COPIED_TABLE = 'copy';

interface Request {
  table: LakeTable;
  snapshotId: number;
  /** The private lake's catalog. */
  catalog: string;
}

const FILE =
  'data_file_id, table_id, begin_snapshot, end_snapshot, path, path_is_relative, file_size_bytes, footer_size, encryption_key, partial_max';

/** The table's files are copied row for row, so that the extension and not lakewake decides which of them count. */
async function copyRows(
  { view, workspace, inlinedCatalog }: LakeState,
  { table: { id }, catalog }: Request,
): Promise<string[]> {
  const own = `WHERE table_id = ${id}`;
  const copies = [
    ['ducklake_data_file', `${FILE}, file_format, record_count, row_id_start, mapping_id`, own],
    ['ducklake_delete_file', `${FILE}, delete_file_id, format, delete_count`, own],
    ['ducklake_column_mapping', 'mapping_id, table_id, type', own],
    [
      'ducklake_name_mapping',
      'mapping_id, column_id, source_name, target_field_id, parent_column, is_partition',
      `WHERE mapping_id IN (SELECT mapping_id FROM ${view.table('ducklake_column_mapping')} ${own})`,
    ],
  ] as const;
  const statements: string[] = [];
  for (const [name, columns, where] of copies) {
    const { table } = await workspace.store(await view.relation(`SELECT ${columns} FROM ${view.table(name)} ${where}`));
    statements.push(`INSERT INTO ${catalog}.${name} BY NAME FROM ${table}`);
  }
  for (const name of (await inlinedCatalog.withInlinedDeletes([id])).map(inlinedDeleteTable)) {
    const { table } = await workspace.store(
      await view.relation(`SELECT file_id, row_id, begin_snapshot FROM ${view.table(name)}`),
    );
    statements.push(`CREATE TABLE ${catalog}.${name} AS SELECT COLUMNS(*)::BIGINT FROM ${table}`);
  }
  return statements;
}

/** The table gets the columns of the snapshot, named by id, and one schema version. */
function defineTable({ history, head }: LakeState, { table: { id }, snapshotId, catalog }: Request): string[] {
  const [schemaPath, tablePath] = history.pathsOf(id);
  const columns = columnRows(history.columnsAt(id, snapshotId)).map((row) => [id, 0, ...row]);
  const snapshots = [...new Set([snapshotId, head.id])].filter((one) => one > 0);
  return [
    `UPDATE ${catalog}.ducklake_schema SET path = ${literal(schemaPath?.path)}, path_is_relative = ${schemaPath?.isRelative}`,
    `INSERT INTO ${catalog}.ducklake_table VALUES (${id}, uuid(), 0, NULL, 0, '${COPIED_TABLE}', ${literal(tablePath?.path)}, ${tablePath?.isRelative})`,
    `INSERT INTO ${catalog}.ducklake_column (table_id, begin_snapshot, ${COLUMN_FIELDS}) VALUES ${values(columns)}`,
    `INSERT INTO ${catalog}.ducklake_schema_versions (begin_snapshot, schema_version, table_id) VALUES (0, 1, ${id})`,
    ...snapshots.map(
      (one) => `INSERT INTO ${catalog}.ducklake_snapshot VALUES (${one}, now(), 1, ${id + 1}, ${head.nextFileId})`,
    ),
  ];
}

function inlineRows({ table: { id, columns }, catalog }: Request, relations: string[]): string[] {
  if (relations.length === 0) return [];
  const name = `ducklake_inlined_data_${id}_1`;
  const cells = columns.map((column) => `CAST(${alias(column)} AS ${duckdbType(standIn(column))}) AS ${alias(column)}`);
  const list = `_rowid AS row_id, _born AS begin_snapshot, _died AS end_snapshot, ${cells.join(', ')}`;
  return [
    `CREATE TABLE ${catalog}.${name} AS ${unionAll(relations.map((rows) => `SELECT ${list} FROM (${rows})`))}`,
    `INSERT INTO ${catalog}.ducklake_inlined_data_tables VALUES (${id}, '${name}', 1)`,
  ];
}

/** Points the copy at files that stand in for those which the extension would misread. */
async function replaceFiles(
  lakeState: LakeState,
  { table, snapshotId, catalog }: Request,
  files: { data: DataFile[]; deletes: DeleteFile[]; mappings: Map<number, NameMapping[]> },
): Promise<{ statements: string[]; plainFiles: string[] }> {
  const { lake, workspace, history } = lakeState;
  const locate = locator(lake, history);
  const move = (kind: string, id: number, path: string, more = ''): string =>
    `UPDATE ${catalog}.ducklake_${kind} SET path = ${literal(path)}, path_is_relative = false ${more} WHERE ${kind}_id = ${id}`;
  const statements: string[] = [];
  const plainFiles: string[] = [];
  for (const file of files.data) {
    const located = { ...file, path: locate(file), mapping: files.mappings.get(file.mappingId ?? -1) };
    const path = await withNanoseconds(lakeState, located, table.columns);
    if (path !== located.path) statements.push(move('data_file', file.id, path));
    if (await hasPlainVariants(lakeState, located, table.columns)) plainFiles.push(path);
  }
  // The extension reads only bare vectors. It gets the one for the snapshot, and decodes that itself.
  const puffins = files.deletes.filter(({ format }) => format === 'puffin');
  for await (const { file, vectors } of readVectorFiles(lake.session, puffins, locate)) {
    const vector = vectors.findLast((one) => (one.snapshotId ?? file.begin) <= snapshotId);
    const path = workspace.filePath(lake.engine.folder, 'puffin');
    if (vector) await writeFile(path, vector.blob);
    statements.push(
      vector
        ? move('delete_file', file.id, path, `, file_size_bytes = ${vector.blob.length}, partial_max = NULL`)
        : `DELETE FROM ${catalog}.ducklake_delete_file WHERE delete_file_id = ${file.id}`,
    );
  }
  return { statements, plainFiles };
}

/**
 * Fills an empty private lake with one table of the real one, in format 1.0, for reading at one snapshot. Gives the paths
 * of its files that hold plain variants.
 */
export async function copyTable(lake: Lake, workspace: Workspace, request: Request): Promise<string[]> {
  const { table, snapshotId } = request;
  const { lakeState, copies, inlined, files } = await lake.catalog.read(async (view) => {
    const lakeState = await readLakeState(lake, view, workspace);
    const range = { from: undefined, to: boundaryOf(await retained(lakeState, snapshotId)) };
    const data = await readDataFiles(lakeState, { ...range, tableIds: [table.id] });
    return {
      lakeState,
      copies: await copyRows(lakeState, request),
      inlined: (await readInlinedRows(lakeState, { ...range, tables: [table] })).get(table.id) ?? [],
      files: { data, deletes: await readDeleteFiles(lakeState, data), mappings: await readNameMappings(view, data) },
    };
  });
  if (lake.encrypted) await lake.engine.load('httpfs');
  for (const rows of inlined) await checkInlined(workspace, lake.catalog.kind, rows, table);
  const decoded = inlined.map((rows) => decodeInlined(lake.catalog.kind, rows, table));
  const replaced = await replaceFiles(lakeState, request, files);
  const statements = [
    ...defineTable(lakeState, request),
    ...copies,
    ...inlineRows(request, decoded),
    ...replaced.statements,
  ];
  await lake.session.run(statements.join('; '));
  return replaced.plainFiles;
}
