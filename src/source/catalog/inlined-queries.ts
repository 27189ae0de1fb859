import { ident } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { groupBy } from '../../util/grouping.js';
import type { Boundary, Head } from '../position.js';
import { alias, type Column, type LakeTable } from '../schema.js';
import { askEarly, asNumber, queryUnion, together, type CatalogView } from './catalog.js';
import { explainTooLarge, sizeCheck } from './inlined-limit.js';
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

/** Asks about each table id once, and about all that are new in one query. */
function onceForEach<Answer>(
  look: (tableIds: number[]) => Promise<Map<number, Answer[]>>,
): (tableIds: readonly number[]) => Promise<Answer[]> {
  const looks = new Map<number, Promise<Map<number, Answer[]>>>();
  return async (tableIds) => {
    const unknown = tableIds.filter((id) => !looks.has(id));
    const found = unknown.length ? look(unknown) : undefined;
    for (const id of unknown) looks.set(id, found!);
    const answers = await Promise.all(tableIds.map((id) => looks.get(id)!));
    return tableIds.flatMap((id, index) => answers[index]?.get(id) ?? []);
  };
}

/** Which inlined tables exist in one view of the catalog. They come and go, and asking a missing one is fatal. */
export class InlinedCatalog {
  constructor(private readonly view: CatalogView) {}

  readonly dataTables = onceForEach<InlinedTable>(async (tableIds) => {
    const rows = await this.view.rows(`SELECT DISTINCT table_id, table_name, schema_version
      FROM ${this.view.table('ducklake_inlined_data_tables')} WHERE table_id IN (${tableIds.join(', ')})`);
    const tables = rows.map((row) => ({
      name: String(row.table_name),
      tableId: Number(row.table_id),
      schemaVersion: Number(row.schema_version),
    }));
    return groupBy(tables, ({ tableId }) => tableId);
  });

  /** Those of the ids that have a table of inlined deletes. */
  readonly withInlinedDeletes = onceForEach<number>(async (tableIds) => {
    const names = tableIds.map((id) => `'${inlinedDeleteTable(id)}'`).join(', ');
    const rows = await this.view.rows(`SELECT name FROM (${this.view.tableNames}) t WHERE name IN (${names})`);
    const found = new Set(rows.map((row) => row.name));
    return new Map(tableIds.map((id) => [id, found.has(inlinedDeleteTable(id)) ? [id] : []]));
  });

  /** Lets both questions travel with the next query. */
  askEarly(tableIds: readonly number[]): void {
    askEarly(this.view, () => Promise.all([this.dataTables(tableIds), this.withInlinedDeletes(tableIds)]));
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
    const query = `SELECT ${[...list, ...sizeCheck(view, tableId, columns)].join(', ')} FROM ${view.table(name)} WHERE ${test}`;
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
  const copied = await together(view, copies).catch((error: unknown) => {
    throw explainTooLarge(error, tables);
  });
  return groupBy(copied, ({ tableId }) => tableId);
}

/** What one transaction of the catalog gives to all who list rows in it. */
export interface ListingContext {
  head: Head;
  view: CatalogView;
  history: SchemaHistory;
  workspace: Workspace;
  inlinedCatalog: InlinedCatalog;
}
