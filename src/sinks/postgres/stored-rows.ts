// A trigger or a rule can store other values than it was given, or none. Where a table has one, its rows are read back.
import { ident } from '../../engine/sql.js';
import type { DeltaChange, ReconcileChange } from '../../source/batch.js';
import { alias, displayName, type Table } from '../../source/schema.js';
import { Diverged } from '../sink.js';
import { fieldsOf } from './cells.js';
import { rowIndexOf } from './ddl.js';
import { shortened } from './explain-postgres.js';
import { columnName } from './names.js';
import { describe, type Found } from './own-tables.js';
import { bagDifference, distinctRows, mirrored, ownRows, sameHash, sameKey, sameRow, staged } from './row-sql.js';
import { changedByHook, hooksOf } from './side-effects.js';
import { byIndex } from './transfer.js';
import type { Workspace } from './workspace.js';

/** Throws `Diverged` unless each row that the change added is there, as this transaction wrote it. */
export async function requireAddedRows(
  workspace: Workspace,
  found: Found,
  { table, rows }: DeltaChange,
): Promise<void> {
  if (!rows.added || !found.hooks.some(({ canRewrite }) => canRewrite)) return;
  const { postgres, transfer, settings } = workspace;
  // The change may have built the index of a table without a key.
  const index = table.key.length ? undefined : rowIndexOf((await describe(postgres, found.place)) ?? found);
  const lookUp = index ? sameHash(index.columns, table) : sameKey(table);
  const relation = `SELECT * FROM (${rows.relation}) WHERE _sign = 1`;
  const added = { fields: fieldsOf(table, settings.replace_nul), relation, count: rows.added };
  const lacking = await transfer.stage(added, table.key.map(alias), ({ source, parameters }) =>
    byIndex(postgres, () =>
      postgres.run(
        `SELECT FROM (${distinctRows(table, source)}) s WHERE s.copies > (SELECT count(*) FROM ${ownRows(found.place)}
           WHERE ${lookUp} AND ${sameRow(table)} AND age(t.xmin) <= 0) LIMIT 1`,
        parameters,
      ),
    ),
  );
  if (lacking)
    throw new Diverged(table, `Rows of ${displayName(table)} were changed in Postgres by ${hooksOf(found)}.`);
}

/** The key of a row of `bagDifference`, as JSON text. */
function keyOfDifference({ place }: Found, table: Table, source: string): string {
  const keyOf = (valueOf: typeof staged, from: string): string => {
    const cells = table.key.map((column) => `${valueOf(column)} AS ${ident(columnName(column))}`);
    return `(SELECT row_to_json(cells.*)::text FROM (SELECT ${cells.join(', ')} FROM ${from}) cells)`;
  };
  const inLake = keyOf(staged, `${source} s WHERE s.ctid = d.lake_row`);
  return `coalesce(${inLake}, ${keyOf(mirrored, `${ownRows(place)} WHERE t.ctid = d.mirror_row`)})`;
}

/** Stops the sink unless the table equals the lake's. */
export async function requireContents(workspace: Workspace, found: Found, change: ReconcileChange): Promise<void> {
  if (!found.hooks.length) return;
  const { postgres, transfer, settings } = workspace;
  const { table, contents: relation, rowCount: count } = change;
  const rows = { fields: fieldsOf(table, settings.replace_nul), relation, count };
  const [difference] = await transfer.stageInTable(rows, [], ({ source }) =>
    postgres.rows<{ key: string }>(
      `SELECT ${keyOfDifference(found, table, source)} AS key FROM (${bagDifference(found.place, table, source)} LIMIT 1) d`,
    ),
  );
  if (difference) throw changedByHook(table, hooksOf(found), table.key.length ? shortened(difference.key) : undefined);
}
