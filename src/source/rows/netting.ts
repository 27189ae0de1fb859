import type { Session } from '../../engine/session.js';
import type { Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import type { SignedRows } from '../batch.js';
import { alias, aliases, duckdbType, identities, type Column } from '../schema.js';
import { pieceNumber, SIGNED, storeBulky } from './bulky-rows.js';

/** Gives rows of `c<id>` columns the leading columns of signed rows. */
export function signed(rows: Relation, sign: 1 | -1, snapshotId: number): Relation {
  return `SELECT ${snapshotId}::BIGINT AS _snapshot, (${sign})::TINYINT AS _sign, NULL::BIGINT AS _rowid, * FROM (${rows})`;
}

/** A relation of these `c<id>` columns with no rows. */
export function noRows(columns: readonly Column[]): Relation {
  return `SELECT ${columns.map((column) => `NULL::${duckdbType(column)} AS ${alias(column)}`).join(', ')} WHERE false`;
}

function hashed(rows: Relation, columns: readonly Column[]): Relation {
  const hash = `hash(_snapshot, ${identities(columns).join(', ')})`;
  return `SELECT ${SIGNED.join(', ')}, ${aliases(columns)}, ${hash} AS _hash FROM (${rows})`;
}

async function netAtOnce(workspace: Workspace, rows: Relation, columns: readonly Column[]): Promise<Relation> {
  const identity = identities(columns);
  const list = `${SIGNED.join(', ')}, ${aliases(columns)}`;
  const all = await workspace.store(hashed(rows, columns));
  const clashes = await workspace.store(
    `SELECT _hash FROM ${all.table} WHERE _sign < 0 INTERSECT SELECT _hash FROM ${all.table} WHERE _sign > 0`,
  );
  const relation = `SELECT ${list} FROM ${all.table}`;
  if (clashes.rows === 0) return relation;
  const picked = columns.map((column) =>
    identity.includes(alias(column)) ? alias(column) : `first(${alias(column)}) AS ${alias(column)}`,
  );
  const sums = `SELECT _snapshot, sum(_sign)::BIGINT AS _sum, ${picked.join(', ')},
      CASE WHEN count(*) = 1 THEN first(_rowid) END AS _rowid
    FROM ${all.table} SEMI JOIN ${clashes.table} USING (_hash) GROUP BY _snapshot, ${identity.join(', ')} HAVING _sum <> 0`;
  const kept = await workspace.store(`${relation} ANTI JOIN ${clashes.table} USING (_hash)
    UNION ALL SELECT ${list} FROM (SELECT *, sign(_sum)::TINYINT AS _sign, unnest(range(abs(_sum))) FROM (${sums}))`);
  return `SELECT ${list} FROM ${kept.table}`;
}

/** The rows are stored once, and stay where they are. Only the numbers of those that have an equal are noted. */
async function netInPieces(
  workspace: Workspace,
  rows: Relation,
  columns: readonly Column[],
  pieceBytes: number,
): Promise<Relation> {
  const { session } = workspace;
  const all = await storeBulky(workspace, hashed(rows, columns), {
    leading: [...SIGNED, '_hash'],
    columns,
    pieceBytes,
  });
  const clashes = await workspace.store(`SELECT _hash, ${pieceNumber(pieceBytes)} AS _piece
    FROM (SELECT _hash, min(_row) AS _row, sum(_bytes) AS _bytes FROM (${all()}) GROUP BY _hash HAVING min(_sign) < max(_sign))`);
  if (clashes.rows === 0) return all();
  const equals = await workspace.store('SELECT 0::BIGINT AS _row, true AS _stays WHERE false');
  for (const { _piece } of await session.rows<{ _piece: bigint }>(`SELECT DISTINCT _piece FROM ${clashes.table}`)) {
    const piece = all(`SEMI JOIN (FROM ${clashes.table} WHERE _piece = ${_piece}) USING (_hash)`);
    // With the sign that there is more of in front, the first so many rows stay.
    const groups = `SELECT abs(sum(_sign)) AS _staying, list_sort(list([_sign, _row]), 'DESC') AS _rows, sum(_sign) > 0 AS _adds
      FROM (${piece}) GROUP BY _snapshot, ${identities(columns).join(', ')} HAVING count(*) > 1`;
    await session.run(`INSERT INTO ${equals.table} SELECT unnest(_rows)[2], unnest(range(len(_rows))) < _staying
      FROM (SELECT _staying, if(_adds, _rows, list_reverse(_rows)) AS _rows FROM (${groups}))`);
  }
  return `SELECT * EXCLUDE (_stays) REPLACE (CASE WHEN _stays IS NULL THEN _rowid END AS _rowid)
    FROM (${all()}) LEFT JOIN ${equals.table} USING (_row) WHERE _stays IS NOT false`;
}

/** False if these columns alone show that no row has an equal of the other sign. A collision can only make it true. */
export async function mayCancel(session: Session, rows: Relation, columns: readonly Column[]): Promise<boolean> {
  const side = (sign: number): Relation => `SELECT _hash FROM (${hashed(rows, columns)}) WHERE _sign = ${sign}`;
  return (await session.rows(`FROM (${side(-1)}) SEMI JOIN (${side(1)}) USING (_hash) LIMIT 1`)).length > 0;
}

/**
 * Cancels equal rows of opposite signs within each snapshot, as bags. Grouping whole rows is slow and rarely cancels
 * any, so only rows whose hash has both signs are compared. `pieceBytes` is for bulky rows.
 */
export async function net(
  workspace: Workspace,
  rows: Relation,
  columns: readonly Column[],
  pieceBytes?: number,
): Promise<SignedRows> {
  const relation = await (pieceBytes
    ? netInPieces(workspace, rows, columns, pieceBytes)
    : netAtOnce(workspace, rows, columns));
  return { ...(await counted(workspace, relation)), ...(pieceBytes && { pieceBytes, isNumbered: true }) };
}

export async function counted(workspace: Workspace, relation: Relation): Promise<SignedRows> {
  const [counts] = await workspace.session.rows<{ added: bigint; removed: bigint }>(
    `SELECT count(*) FILTER (_sign > 0) AS added, count(*) FILTER (_sign < 0) AS removed FROM (${relation})`,
  );
  return { relation, added: Number(counts?.added), removed: Number(counts?.removed) };
}
