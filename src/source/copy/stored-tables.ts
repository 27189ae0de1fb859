import { ident, literal, postgresLiteral, type Relation } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import { groupBy } from '../../util/grouping.js';
import type { CatalogView } from '../catalog/catalog.js';
import { storedForm } from '../catalog/inlined-queries.js';
import type { SchemaHistory } from '../catalog/schema-history.js';
import { asWritten } from '../rows/inlined-rows.js';
import { needsStandIn } from '../rows/private-lake.js';
import { alias, contains } from '../schema.js';

/** One of the catalog's tables, and how a DuckDB catalog would hold it. */
export interface StoredTable {
  name: string;
  /** Select lists: in the catalog's SQL, and then over that in DuckDB's. */
  stored: string;
  converted: string;
}

const FLAGS = /^(?:path_is_relative|nulls_allowed|contains_n(?:ull|an)|is_partition|\w+_is_exact)$/;

/** SQLite has only numbers and text. */
function sqliteType(column: string, declared: string): string {
  if (FLAGS.test(column)) return 'BOOLEAN';
  if (column.endsWith('_uuid')) return 'UUID';
  if (column === 'snapshot_time' || column === 'schedule_start') return 'TIMESTAMPTZ';
  return /int/i.test(declared) ? 'BIGINT' : 'VARCHAR';
}

function columnsQuery(view: CatalogView, schema: string): Relation {
  if (view.kind === 'sqlite')
    return `SELECT m.name AS owner, c.name, c.type, c.cid AS place FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.type = 'table'`;
  if (view.kind === 'postgres') {
    return `SELECT relname::text AS owner, attname::text AS name, '' AS type, attnum AS place FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
      WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = ${postgresLiteral(schema)}) AND relkind = 'r' AND attnum > 0 AND NOT attisdropped`;
  }
  const database = view.kind === 'quack' ? 'current_database()' : `'lakewake_catalog'`;
  return `SELECT table_name AS owner, column_name AS name, '' AS type, column_index AS place FROM duckdb_columns()
    WHERE database_name = ${database} AND lower(schema_name) = lower(${literal(schema)})`;
}

/** Inlined rows come last, since a flush waits for whoever has read them. */
export async function listStoredTables(
  view: CatalogView,
  schema: string,
  history: SchemaHistory,
): Promise<StoredTable[]> {
  const found = await view.rows(`SELECT * FROM (${columnsQuery(view, schema)}) c WHERE owner LIKE 'ducklake%'`);
  const inlined = await view.rows(
    `SELECT table_id, table_name, schema_version FROM ${view.table('ducklake_inlined_data_tables')}`,
  );
  const inlinedByName = new Map(inlined.map((row) => [String(row.table_name), row]));
  const owners = groupBy(
    found.sort((a, b) => Number(a.place) - Number(b.place)),
    (row) => String(row.owner),
  );
  const tables = [...owners].flatMap(([name, all]): StoredTable[] => {
    const row = inlinedByName.get(name);
    if (!name.startsWith('ducklake_') || (!row && /^ducklake_inlined_data_\d/.test(name))) return [];
    const own = (row ? all.slice(0, 3) : all).map((column) => {
      const quoted = ident(String(column.name));
      const type = view.kind === 'sqlite' && sqliteType(String(column.name), String(column.type));
      return [quoted, type ? `CAST(${quoted} AS ${type}) AS ${quoted}` : quoted];
    });
    const cells = (row ? history.columnsOfVersion(Number(row.table_id), Number(row.schema_version)) : []).map(
      (column) => {
        if (contains(column, ({ type }) => needsStandIn(type))) {
          const message = `The catalog has inlined rows with the column ${column.name}, whose type DuckDB 1.5 lacks.`;
          throw new LakewakeError('VALUE_UNSUPPORTED', message, { remedy: 'Query the lake through its own catalog.' });
        }
        return [
          `${storedForm(view, column)} AS ${alias(column)}`,
          `${asWritten(view.kind, column)} AS ${ident(column.name)}`,
        ];
      },
    );
    const [stored = '', converted = ''] = [0, 1].map((side) => [...own, ...cells].map((pair) => pair[side]).join(', '));
    return [{ name, stored, converted }];
  });
  return tables.sort((a, b) => Number(a.name.includes('_inlined_')) - Number(b.name.includes('_inlined_')));
}
