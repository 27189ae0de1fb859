import type { Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { LakewakeError, messageOf } from '../../errors/error.js';
import type { InlinedRows } from '../catalog/inlined-queries.js';
import { isDuckdb, type CatalogLocation } from '../catalog/location.js';
import { alias, contains, displayName, duckdbType, isNested, retyped, type Column, type LakeTable } from '../schema.js';
import { convertScalars, project } from './projection.js';

type CatalogKind = CatalogLocation['kind'];

/** Outside DuckDB, a variant is kept as Parquet's metadata followed by its value. A plain cast would wrap those bytes. */
const VARIANT_AS_BYTES = { variant: 'blob' };

/** The value that the writer gave, from the form in which the catalog keeps it. */
export function asWritten(kind: CatalogKind, column: Column): string {
  let stored = alias(column);
  if (isDuckdb(kind)) return `CAST(${stored} AS ${duckdbType(column)})`;
  const held = retyped(column, VARIANT_AS_BYTES);
  // A table that DuckLake 0.3 made has text where later ones have bytes.
  if (kind === 'postgres' && (column.type === 'varchar' || column.type === 'json'))
    stored = `if(typeof(${stored}) = 'BLOB', decode(${stored}::BLOB), ${stored}::VARCHAR)`;
  if (kind === 'sqlite' && held.type === 'blob') stored = `unhex(${stored})`;
  const value = `CAST(${stored} AS ${duckdbType(held)})`;
  return convertScalars(column, value, VARIANT_AS_BYTES, (bytes) => `variant_bytes_to_variant(${bytes})`);
}

/** Inlined rows in the table's columns: `_rowid`, `_born`, `_died`, then `c<id>`. */
export function decodeInlined(kind: CatalogKind, rows: InlinedRows, table: LakeTable): Relation {
  const written = new Map(rows.columns.map((column) => [column.id, column]));
  const typed = ['_rowid', '_born', '_died'].map((name) => `${name}::BIGINT AS ${name}`);
  typed.push(...rows.columns.map((column) => `${asWritten(kind, column)} AS ${alias(column)}`));
  const projected = table.columns.map(
    (column) => `${project(column, written.get(column.id), alias(column))} AS ${alias(column)}`,
  );
  return `SELECT _rowid, _born, _died, ${projected.join(', ')} FROM (SELECT ${typed.join(', ')} FROM ${rows.table})`;
}

/** Some nested values are inlined as text that nothing can read back. This finds them before a sink does. */
export async function checkInlined(
  workspace: Workspace,
  kind: CatalogKind,
  rows: InlinedRows,
  table: LakeTable,
): Promise<void> {
  if (isDuckdb(kind)) return;
  for (const column of rows.columns.filter((one) =>
    contains(one, (part) => isNested(part) || part.type === 'variant'),
  )) {
    try {
      await workspace.session.run(`SELECT max(hash(${asWritten(kind, column)})) FROM ${rows.table}`);
    } catch (error) {
      if (!/Conversion Error|Invalid Input Error|Data corruption/.test(messageOf(error))) throw error;
      const context = { table: displayName(table), column: table.columns.find(({ id }) => id === column.id)?.name };
      const message = `The catalog holds an inlined value of ${context.table}, column ${context.column}, in a form that DuckLake cannot read back.`;
      throw new LakewakeError('COLUMN_UNREADABLE', message, {
        ...context,
        remedy: `Add ${context.column} to the table's \`exclude_columns\`. Writers avoid this with DATA_INLINING_ROW_LIMIT 0.`,
      });
    }
  }
}
