import type { Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import type { SignedRows } from '../batch.js';
import { alias, aliases, comparesExactly, duckdbType, identities, type Column } from '../schema.js';

/** Gives rows of `c<id>` columns the leading columns of signed rows. */
export function signed(rows: Relation, sign: 1 | -1, snapshotId: number): Relation {
  return `SELECT ${snapshotId}::BIGINT AS _snapshot, (${sign})::TINYINT AS _sign, NULL::BIGINT AS _rowid, * FROM (${rows})`;
}

/** A relation of these `c<id>` columns with no rows. */
export function noRows(columns: readonly Column[]): Relation {
  return `SELECT ${columns.map((column) => `NULL::${duckdbType(column)} AS ${alias(column)}`).join(', ')} WHERE false`;
}

/** Cancels equal rows of opposite signs within each snapshot, as bags. */
export async function net(workspace: Workspace, rows: Relation, columns: readonly Column[]): Promise<SignedRows> {
  const identity = identities(columns).join(', ');
  const list = `_snapshot, _sign, _rowid, ${aliases(columns)}`;
  // Grouping whole rows is slow and rarely cancels any. So only rows whose hash has both signs are compared.
  const all = await workspace.store(`SELECT ${list}, hash(_snapshot, ${identity}) AS _hash FROM (${rows})`);
  const clashes = await workspace.store(
    `SELECT _hash FROM ${all.table} WHERE _sign < 0 INTERSECT SELECT _hash FROM ${all.table} WHERE _sign > 0`,
  );
  let relation = `SELECT ${list} FROM ${all.table}`;
  if (clashes.rows > 0) {
    const picked = columns.map((column) =>
      comparesExactly(column) ? alias(column) : `first(${alias(column)}) AS ${alias(column)}`,
    );
    const sums = `SELECT _snapshot, sum(_sign)::BIGINT AS _sum, ${picked.join(', ')},
        CASE WHEN count(*) = 1 THEN first(_rowid) END AS _rowid
      FROM ${all.table} SEMI JOIN ${clashes.table} USING (_hash) GROUP BY _snapshot, ${identity} HAVING _sum <> 0`;
    const kept = await workspace.store(`${relation} ANTI JOIN ${clashes.table} USING (_hash)
      UNION ALL SELECT ${list} FROM (SELECT *, sign(_sum)::TINYINT AS _sign, unnest(range(abs(_sum))) FROM (${sums}))`);
    relation = `SELECT ${list} FROM ${kept.table}`;
  }
  return counted(workspace, relation);
}

export async function counted(workspace: Workspace, relation: Relation): Promise<SignedRows> {
  const [counts] = await workspace.session.rows<{ added: bigint; removed: bigint }>(
    `SELECT count(*) FILTER (_sign > 0) AS added, count(*) FILTER (_sign < 0) AS removed FROM (${relation})`,
  );
  return { relation, added: Number(counts?.added), removed: Number(counts?.removed) };
}
