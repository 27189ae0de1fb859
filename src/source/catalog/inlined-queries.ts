import { ident } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { groupBy } from '../../util/grouping.js';
import type { Boundary, Head } from '../position.js';
import { alias, type Column, type LakeTable } from '../schema.js';
import { asNumber, queryUnion, together, type CatalogView } from './catalog.js';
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

interface Found {
  dataTables: Map<number, InlinedTable[]>;
  deleteTables: Set<string>;
}

/** Which inlined tables exist in one view of the catalog. They come and go, and asking a missing one is fatal. */
export class InlinedCatalog {
  /** By table id, the look that covers it. */
  readonly #looks = new Map<number, Promise<Found>>();

  constructor(private readonly view: CatalogView) {}

  async dataTables(tableIds: readonly number[]): Promise<InlinedTable[]> {
    const found = await this.#find(tableIds);
    return tableIds.flatMap((id, index) => found[index]?.dataTables.get(id) ?? []);
  }

  /** Those of the ids that have a table of inlined deletes. */
  async withInlinedDeletes(tableIds: readonly number[]): Promise<number[]> {
    const found = await this.#find(tableIds);
    return tableIds.filter((id, index) => found[index]?.deleteTables.has(inlinedDeleteTable(id)));
  }

  #find(tableIds: readonly number[]): Promise<Found[]> {
    const unknown = tableIds.filter((id) => !this.#looks.has(id));
    if (unknown.length) {
      const look = this.#look(unknown);
      for (const id of unknown) this.#looks.set(id, look);
    }
    return Promise.all(tableIds.map((id) => this.#looks.get(id)!));
  }

  async #look(tableIds: readonly number[]): Promise<Found> {
    const { view } = this;
    const names = tableIds.map((id) => `'${inlinedDeleteTable(id)}'`).join(', ');
    const [dataTables, deleteTables] = await together(view, [
      () =>
        view.rows(`SELECT DISTINCT table_id, table_name, schema_version FROM ${view.table('ducklake_inlined_data_tables')}
          WHERE table_id IN (${tableIds.join(', ')})`),
      () => view.rows(`SELECT name FROM (${view.tableNames}) t WHERE name IN (${names})`),
    ]);
    return {
      dataTables: groupBy(
        dataTables.map((row) => ({
          name: String(row.table_name),
          tableId: Number(row.table_id),
          schemaVersion: Number(row.schema_version),
        })),
        (table) => table.tableId,
      ),
      deleteTables: new Set(deleteTables.map((row) => String(row.name))),
    };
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
  const { rowId, begin, end } = history.format.inlined;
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
  const copies = inlinedTables.flatMap(({ name, tableId, schemaVersion }, index) => {
    const groups = lifetimes.get(index);
    const wanted = wantedById.get(tableId);
    if (!groups || !wanted) return [];
    const columns = history.columnsOfVersion(tableId, schemaVersion).filter((column) => wanted.has(column.id));
    const list = [
      `${rowId} AS _rowid`,
      `${begin} AS _born`,
      `${end} AS _died`,
      ...columns.map((column) => `${storedForm(view, column)} AS ${alias(column)}`),
    ];
    const query = `SELECT ${list.join(', ')} FROM ${view.table(name)} WHERE ${test}`;
    return async () => ({
      tableId,
      columns,
      lifetimes: groups.map((row) => ({
        born: Number(row.born),
        died: asNumber(row.died) ?? Infinity,
        rows: Number(row.n),
      })),
      table: wanted.size ? (await workspace.store(await view.relation(query))).table : undefined,
    });
  });
  return groupBy(await together(view, copies), ({ tableId }) => tableId);
}

/** What one transaction of the catalog gives to all who list rows in it. */
export interface ListingContext {
  head: Head;
  view: CatalogView;
  history: SchemaHistory;
  workspace: Workspace;
  inlinedCatalog: InlinedCatalog;
}
