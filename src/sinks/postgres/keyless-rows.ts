import type { DeltaChange, ReconcileChange } from '../../source/batch.js';
import { aliases } from '../../source/schema.js';
import type { Written } from '../mirror/dialect.js';
import { fieldsOf } from './cells.js';
import { addRowIndex, rowHash, rowIndexOf } from './ddl.js';
import { columnName, quoted } from './names.js';
import type { Found } from './own-tables.js';
import { bagDifference, intoTable, mirrored, rowDigest, sameRow, staged } from './row-sql.js';
import { byIndex } from './transfer.js';
import type { Workspace } from './workspace.js';

async function removeRows(workspace: Workspace, found: Found, { table, rows }: DeltaChange): Promise<number> {
  const { postgres, transfer, settings } = workspace;
  const names = rowIndexOf(found)?.columns ?? (await addRowIndex(workspace, found.place, [...found.columns.keys()]));
  const hashed = names.flatMap((name) => table.columns.filter((column) => columnName(column) === name));
  const relation = `SELECT * FROM (${rows.relation}) WHERE _sign = -1`;
  const gone = { fields: fieldsOf(table, settings.replace_nul), relation, count: rows.removed };
  // Rows are grouped here, because two that differ in the lake can be the same in Postgres.
  const sql = (source: string): string =>
    `DELETE FROM ${quoted(found.place)} doomed USING (
       SELECT matching.row_id
       FROM (SELECT DISTINCT ON (digest) *, count(*) OVER (PARTITION BY digest) AS copies
         FROM (SELECT *, ${rowDigest(table.columns.map(staged))} AS digest FROM ${source} s) digests) s,
       LATERAL (SELECT t.ctid AS row_id FROM ${quoted(found.place)} t
         WHERE ${rowHash(hashed.map(mirrored))} = ${rowHash(hashed.map(staged))} AND ${sameRow(table)}
         LIMIT s.copies) matching
     ) found WHERE doomed.ctid = found.row_id`;
  return transfer.stage(gone, [], ({ source, parameters }) =>
    byIndex(postgres, () => postgres.run(sql(source), parameters)),
  );
}

/** Removes as many copies of each row as the lake did, then adds rows. */
export async function applyKeyless(workspace: Workspace, found: Found, change: DeltaChange): Promise<Written> {
  const { table, rows } = change;
  const removed = rows.removed && (await removeRows(workspace, found, change));
  if (removed !== rows.removed || !rows.added) return { added: 0, removed };
  const added = await workspace.transfer.copy(intoTable(found.place, table), {
    fields: fieldsOf(table, workspace.settings.replace_nul),
    relation: `SELECT * FROM (${rows.relation}) WHERE _sign = 1`,
    count: rows.added,
  });
  if (!rows.removed && !rowIndexOf(found)) await addRowIndex(workspace, found.place, [...found.columns.keys()]);
  return { added, removed };
}

/** Changes only the rows that differ from `contents`. */
export async function reconcileKeyless(
  { postgres, transfer, settings }: Workspace,
  { place }: Found,
  { table, contents, rowCount }: ReconcileChange,
): Promise<Written> {
  const rows = { fields: fieldsOf(table, settings.replace_nul), relation: contents, count: rowCount };
  return transfer.stageInTable(rows, [], async ({ source }) => {
    const difference = 'pg_temp.lakewake_difference';
    await postgres.run(
      `CREATE TEMP TABLE ${difference} AS ${bagDifference(place, table, source)}; ANALYZE ${difference}`,
    );
    const removed = await postgres.run(
      `DELETE FROM ${quoted(place)} t USING ${difference} d WHERE t.ctid = d.mirror_row`,
    );
    const added = await postgres.run(
      `INSERT INTO ${intoTable(place, table)}
       SELECT ${aliases(table.columns)} FROM ${source} s JOIN ${difference} d ON s.ctid = d.lake_row`,
    );
    await postgres.run(`DROP TABLE ${difference}`);
    return { added, removed };
  });
}
