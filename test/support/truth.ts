import type { DuckDBConnection } from '@duckdb/node-api';
import { ident, literal } from '../../src/engine/sql.js';
import { jsonRow, jsonValue } from '../../src/events/json-values.js';
import { initialValue } from '../../src/source/rows/projection.js';
import type { Column } from '../../src/source/schema.js';
import { parseExactly } from './exact-json.js';

export type Row = Record<string, unknown>;

export interface TrueColumn extends Column {
  children: TrueColumn[];
  /** What rows older than the column show, as an event spells it. */
  initial: unknown;
}

export interface TrueTable {
  id: number;
  columns: TrueColumn[];
  rows: Row[];
}

/** The lake right after one commit, by `schema.table`. */
export type Truth = Map<string, TrueTable>;

/** Queries the catalog of the attached lake. Quack joins tables only on the server. */
export async function readCatalog(connection: DuckDBConnection, query: (catalog: string) => string) {
  const read = async (sql: string) =>
    (await connection.runAndReadAll(sql)).getRowObjectsJS() as Record<string, never>[];
  const catalog = '__ducklake_metadata_lake';
  const [{ catalog_type }] = await read('SELECT catalog_type FROM lake.settings()');
  return read(
    catalog_type === 'quack' ? `FROM quack_query_by_name('${catalog}', ${literal(query('main'))})` : query(catalog),
  );
}

/** Reads every table with a plain SELECT, and its column ids straight from the catalog. Time travel is no oracle. */
export async function readTruth(connection: DuckDBConnection): Promise<Truth> {
  const read = async (sql: string) =>
    (await connection.runAndReadAll(sql)).getRowObjectsJS() as Record<string, never>[];
  const listed = await readCatalog(
    connection,
    (
      catalog,
    ) => `SELECT schema_name || '.' || table_name AS display, schema_name, table_name, table_id::INT AS table_id,
      column_id::INT AS id, parent_column::INT AS parent, column_name AS name, column_type AS type, initial_default
    FROM ${catalog}.ducklake_column c JOIN ${catalog}.ducklake_table t USING (table_id) JOIN ${catalog}.ducklake_schema s USING (schema_id)
    WHERE c.end_snapshot IS NULL AND t.end_snapshot IS NULL ORDER BY column_order`,
  );
  const truth: Truth = new Map();
  for (const { display, schema_name, table_name, table_id } of listed) {
    if (truth.has(display)) continue;
    const childrenOf = async (parent: number | null) => {
      const columns: TrueColumn[] = [];
      for (const { id, name, type, initial_default } of listed.filter(
        (row) => row.table_id === table_id && row.parent === parent,
      )) {
        const column: TrueColumn = {
          id,
          name,
          type,
          initialDefault: initial_default,
          children: await childrenOf(id),
          initial: null,
        };
        if (initial_default !== null)
          column.initial = parseExactly(
            (await read(`SELECT ${jsonValue(column, initialValue(column))} AS json`))[0].json,
          );
        columns.push(column);
      }
      return columns;
    };
    const columns = await childrenOf(null);
    const rows = await read(
      `SELECT ${jsonRow(columns, (column) => `t.${ident(column.name)}`)} AS json FROM ${ident('lake', schema_name, table_name)} t`,
    );
    truth.set(display, { id: table_id, columns, rows: rows.map(({ json }) => parseExactly(json)) });
  }
  return truth;
}

/** A row of one version of a table's columns, in another version. */
export function projectRow(row: Row, from: TrueColumn[], to: TrueColumn[]): Row {
  return Object.fromEntries(
    to.map((column) => {
      const source = from.find(({ id }) => id === column.id);
      if (!source) return [column.name, column.initial];
      const value = row[source.name];
      return [
        column.name,
        value && column.type === 'struct' ? projectRow(value as Row, source.children, column.children) : value,
      ];
    }),
  );
}

/** Equal for equal values, whatever the order of their fields. */
export function canonical(value: unknown) {
  return JSON.stringify(value, (_, inner) =>
    inner && typeof inner === 'object' && !Array.isArray(inner)
      ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1)))
      : inner,
  );
}
