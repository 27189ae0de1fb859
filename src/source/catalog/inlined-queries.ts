import { ident } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { groupBy } from '../../util/grouping.js';
import type { Boundary, Head } from '../position.js';
import { alias, type Column, type LakeTable } from '../schema.js';
import { asNumber, queryRows, queryUnion, type CatalogView } from './catalog.js';
import type { LakeFormat } from './format.js';
import type { SchemaHistory } from './schema-history.js';

export interface InlinedTable {
  name: string;
  tableId: number;
  schemaVersion: number;
}

/** Rows of one inlined table, as the catalog stores them. */
export interface InlinedRows {
  /** The wanted columns that the table has, with the types that they were written with. */
  columns: Column[];
  /** `died` is Infinity for live rows. */
  lifetimes: { born: number; died: number; rows: number }[];
  /** A working table of `_rowid`, `_born`, `_died` and each column's stored form. Undefined if only counted. */
  table: string | undefined;
}

export function inlinedDeleteTable(tableId: number): string {
  return `ducklake_inlined_delete_${tableId}`;
}

/** Which inlined tables exist in one view of the catalog. They come and go, and asking a missing one is fatal. */
export class InlinedCatalog {
  readonly systemColumns: LakeFormat['inlined'];
  readonly #dataTables = new Map<number, InlinedTable[]>();
  readonly #hasDeletes = new Map<number, boolean>();

  constructor(
    private readonly view: CatalogView,
    format: LakeFormat,
  ) {
    this.systemColumns = format.inlined;
  }

  async dataTables(tableIds: readonly number[]): Promise<InlinedTable[]> {
    const unknown = tableIds.filter((id) => !this.#dataTables.has(id));
    if (unknown.length) {
      const rows = await queryRows(
        this.view,
        `SELECT DISTINCT table_id, table_name, schema_version FROM ${this.view.table('ducklake_inlined_data_tables')}
        WHERE table_id IN (${unknown.join(', ')})`,
      );
      const found = groupBy(
        rows.map((row) => ({
          name: String(row.table_name),
          tableId: Number(row.table_id),
          schemaVersion: Number(row.schema_version),
        })),
        (table) => table.tableId,
      );
      for (const id of unknown) this.#dataTables.set(id, found.get(id) ?? []);
    }
    return tableIds.flatMap((id) => this.#dataTables.get(id) ?? []);
  }

  /** Those of the ids that have a table of inlined deletes. */
  async withInlinedDeletes(tableIds: readonly number[]): Promise<number[]> {
    const unknown = tableIds.filter((id) => !this.#hasDeletes.has(id));
    if (unknown.length) {
      const names = unknown.map((id) => `'${inlinedDeleteTable(id)}'`).join(', ');
      const rows = await queryRows(this.view, `SELECT name FROM (${this.view.tableNames}) t WHERE name IN (${names})`);
      const found = new Set(rows.map((row) => row.name));
      for (const id of unknown) this.#hasDeletes.set(id, found.has(inlinedDeleteTable(id)));
    }
    return tableIds.filter((id) => this.#hasDeletes.get(id));
  }
}

/** SQLite hands every value over as text, which a blob's bytes need not be. */
export function storedForm(view: CatalogView, column: Column): string {
  const name = ident(column.name);
  return view.kind === 'sqlite' && (column.type === 'blob' || column.type === 'variant')
    ? `CASE WHEN ${name} IS NOT NULL THEN hex(${name}) END`
    : name;
}

/** Copies out the inlined rows that are there at `to`; or, with `from`, those born or dead after it. By table id. */
export async function readInlinedRows(
  { view, history, workspace, inlinedCatalog }: ListingContext,
  { from, to, tables }: { from: Boundary | undefined; to: Boundary; tables: LakeTable[] },
): Promise<Map<number, InlinedRows[]>> {
  const inlinedTables = await inlinedCatalog.dataTables(tables.map((table) => table.id));
  const { rowId, begin, end } = inlinedCatalog.systemColumns;
  const within = (column: string): string => `${column} > ${from?.snapshotId} AND ${column} <= ${to.snapshotId}`;
  const test = from
    ? `(${within(begin)}) OR (${within(end)})`
    : `${begin} <= ${to.snapshotId} AND (${end} IS NULL OR ${end} > ${to.snapshotId})`;
  const lifetimes = groupBy(
    await queryUnion(
      view,
      inlinedTables.map(
        ({ name }, index) =>
          `SELECT ${index} AS source, ${from ? begin : `max(${begin})`} AS born, ${end} AS died, count(*) AS n
          FROM ${view.table(name)} WHERE ${test} GROUP BY ${from ? `${begin}, ` : ''}${end}`,
      ),
    ),
    (row) => Number(row.source),
  );
  const wantedById = new Map(tables.map((table) => [table.id, new Set(table.columns.map((column) => column.id))]));
  const result = new Map<number, InlinedRows[]>();
  for (const [index, { name, tableId, schemaVersion }] of inlinedTables.entries()) {
    const groups = lifetimes.get(index);
    const wanted = wantedById.get(tableId);
    if (!groups || !wanted) continue;
    const columns = history.columnsOfVersion(tableId, schemaVersion).filter((column) => wanted.has(column.id));
    const list = [
      `${rowId} AS _rowid`,
      `${begin} AS _born`,
      `${end} AS _died`,
      ...columns.map((column) => `${storedForm(view, column)} AS ${alias(column)}`),
    ];
    const query = `SELECT ${list.join(', ')} FROM ${view.table(name)} WHERE ${test}`;
    const rows: InlinedRows = {
      columns,
      lifetimes: groups.map((row) => ({
        born: Number(row.born),
        died: asNumber(row.died) ?? Infinity,
        rows: Number(row.n),
      })),
      table: wanted.size ? (await workspace.store(view.relation(query))).table : undefined,
    };
    result.set(tableId, [...(result.get(tableId) ?? []), rows]);
  }
  return result;
}

/** What one transaction of the catalog gives to all who list rows in it. */
export interface ListingContext {
  head: Head;
  view: CatalogView;
  history: SchemaHistory;
  workspace: Workspace;
  inlinedCatalog: InlinedCatalog;
}
