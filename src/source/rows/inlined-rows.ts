import type { Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { LakewakeError, messageOf } from '../../errors/error.js';
import type { InlinedRows } from '../catalog/inlined-queries.js';
import type { CatalogLocation } from '../catalog/location.js';
import { alias, contains, duckdbType, isNested, type Column } from '../columns.js';
import { displayName, type LakeTable } from '../tables.js';
import { project } from './projection.js';

type CatalogKind = CatalogLocation['kind'];

/** The value that the writer gave, from the form in which the catalog keeps it. */
function asWritten(kind: CatalogKind, column: Column): string {
  let stored = alias(column);
  if (kind === 'postgres' && (column.type === 'varchar' || column.type === 'json')) stored = `decode(${stored})`;
  if (kind === 'sqlite' && column.type === 'blob') stored = `unhex(${stored})`;
  return `CAST(${stored} AS ${duckdbType(column)})`;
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
  if (kind === 'duckdb') return;
  for (const column of rows.columns.filter((one) => contains(one, isNested))) {
    try {
      await workspace.session.run(`SELECT max(hash(${asWritten(kind, column)})) FROM ${rows.table}`);
    } catch (error) {
      if (!/Conversion Error|Invalid Input Error/.test(messageOf(error))) throw error;
      const context = { table: displayName(table), column: table.columns.find(({ id }) => id === column.id)?.name };
      throw new LakewakeError(
        'COLUMN_UNREADABLE',
        `The catalog holds an inlined value of ${context.table}, column ${context.column}, in a form that DuckLake cannot read back.`,
        {
          ...context,
          remedy: `Add ${context.column} to the table's \`exclude_columns\`. Writers avoid this with DATA_INLINING_ROW_LIMIT 0.`,
        },
      );
    }
  }
}
