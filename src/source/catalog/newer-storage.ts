import { findDuckdb2, withDuckdb2, type Query } from '../../engine/duckdb-2.js';
import { ident, literal } from '../../engine/sql.js';
import { briefly, LakewakeError, messageOf } from '../../errors/error.js';
import { groupBy } from '../../util/grouping.js';

const VERSION_OFFSET = 12;
/** The newest storage version that the engine opens. */
const ENGINE_STORAGE = 68n;

/** The types of inlined columns that the engine lacks, with what it holds them in. */
const OLDER_TYPES: Record<string, string> = { TIMESTAMPTZ_NS: 'TIMESTAMP_NS', '"NULL"': 'INTEGER' };
/** One of those types, or else a quoted name of a field, which is passed over whole. */
const NEWER_TYPE = /(TIMESTAMPTZ_NS|"NULL")(?=$|[,)[])|"(?:[^"]|"")*"/g;

/** Whether a DuckDB file with this header is one that only DuckDB 2.0 or later opens. */
export function hasNewerStorage(header: Buffer): boolean {
  return header.length >= VERSION_OFFSET + 8 && header.readBigUInt64LE(VERSION_OFFSET) > ENGINE_STORAGE;
}

async function copyTables(query: Query, from: string, to: string, schema: string): Promise<void> {
  await query(`SET TimeZone = 'UTC'; ATTACH ${literal(from)} AS newer (TYPE duckdb, READ_ONLY);
    ATTACH ${literal(to)} AS older (TYPE duckdb, STORAGE_VERSION 'v1.5.0')`);
  const columns = await query<{ table_name: string; column_name: string; data_type: string }>(
    `SELECT table_name, column_name, data_type FROM duckdb_columns()
    WHERE database_name = 'newer' AND lower(schema_name) = lower(${literal(schema)}) AND starts_with(table_name, 'ducklake_')
    ORDER BY column_index`,
  );
  const statements = [...groupBy(columns, ({ table_name }) => table_name)].map(([table, own]) => {
    const list = own.map(({ column_name, data_type }) => {
      const type = data_type.replace(NEWER_TYPE, (text, name?: string) => OLDER_TYPES[name ?? ''] ?? text);
      return `CAST(t.${ident(column_name)} AS ${type}) AS ${ident(column_name)}`;
    });
    return `CREATE TABLE ${ident('older', schema, table)} AS SELECT ${list.join(', ')} FROM ${ident('newer', schema, table)} t`;
  });
  // Run-length encoding takes -0.0 for 0.0, so nothing is compressed.
  await query(`SET force_compression = 'uncompressed'; BEGIN; CREATE SCHEMA IF NOT EXISTS ${ident('older', schema)};
    ${statements.map((statement) => `${statement};`).join('')} COMMIT; DETACH older`);
}

/** Writes the catalog in a private copy of a newer file to one that the engine opens, and returns its path. */
export async function convertCopy(copy: string, { path, schema }: { path: string; schema: string }): Promise<string> {
  const module = findDuckdb2();
  if (!module) {
    throw new LakewakeError('CATALOG_UNSUPPORTED', `The catalog ${path} needs DuckDB 2.0, which is not installed.`, {
      remedy: 'Install lakewake again with its optional dependencies: `npm install --include=optional`.',
    });
  }
  const converted = `${copy}-converted`;
  try {
    await withDuckdb2(module, (query) => copyTables(query, copy, converted, schema));
    return converted;
  } catch (error) {
    if (!/newer version of DuckDB|storage version|version number/i.test(messageOf(error))) throw error;
    throw new LakewakeError('CATALOG_UNSUPPORTED', `The catalog ${path} is newer than DuckDB 2.0: ${briefly(error)}`, {
      remedy: 'Upgrade lakewake, or keep the catalog in Postgres or SQLite.',
    });
  }
}
