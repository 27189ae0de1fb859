import type { Session } from '../../engine/session.js';
import { ident, unionAll, type Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import type { SignedRows } from '../../source/batch.js';
import { net, signed } from '../../source/rows/netting.js';
import { alias, aliases, duckdbType, identities, type Table } from '../../source/schema.js';
import { mirrorTable } from './mirror-file.js';

export function withSign(table: Table, rows: SignedRows, sign: 1 | -1): Relation {
  return `SELECT ${aliases(table.columns)} FROM (${rows.relation}) WHERE _sign = ${sign}`;
}

/** The mirror's rows as `c<id>`. */
function mirrorRows(table: Table): Relation {
  return `SELECT ${table.columns.map((column) => `m.${ident(column.name)} AS ${alias(column)}`).join(', ')} FROM ${mirrorTable(table)} m`;
}

/** The identities of these rows, each once, as `_0`, `_1` and so on. */
function distinctIdentities(table: Table, rows: Relation): Relation {
  return `SELECT DISTINCT ${identities(table.columns)
    .map((value, index) => `${value} AS _${index}`)
    .join(', ')} FROM (${rows})`;
}

/** That the mirror's row `m` has the identities `r`. A user's column may be called `rowid`, so rows are found by value. */
function sameRow(table: Table): string {
  return identities(table.columns, (column) => `m.${ident(column.name)}`)
    .map((value, index) => `${value} IS NOT DISTINCT FROM r._${index}`)
    .join(' AND ');
}

/** Whether the mirror's table has exactly these names and types, in this order. */
export async function hasColumns(session: Session, table: Table): Promise<boolean> {
  const wanted = table.columns.map((column) => `NULL::${duckdbType(column)} AS ${ident(column.name)}`).join(', ');
  const describe = async (relation: Relation): Promise<string> =>
    JSON.stringify(await session.rows(`SELECT column_name, column_type FROM (DESCRIBE ${relation})`));
  return (await describe(`SELECT * FROM ${mirrorTable(table)}`)) === (await describe(`SELECT ${wanted}`));
}

export function insertRows(session: Session, table: Table, rows: Relation): Promise<number> {
  const names = table.columns.map((column) => ident(column.name)).join(', ');
  return session.run(`INSERT INTO ${mirrorTable(table)} (${names}) ${rows}`);
}

export interface Removal {
  /** As `c<id>`. */
  rows: Relation;
  /** A condition on the mirror's row `m` that they all meet. */
  bounds?: string;
  /** The optimizer cannot tell how few rows come from files, and might keep the mirror's side of the join in memory. */
  mostRows?: number;
}

export function deleteEqual(
  session: Session,
  table: Table,
  { rows, bounds = 'true', mostRows }: Removal,
): Promise<number> {
  const removed = `${distinctIdentities(table, rows)} ${mostRows ? `LIMIT ${mostRows}` : ''}`;
  // A correlated subquery would be asked once for values that compare equal, such as 30 days and a month.
  return session.run(`DELETE FROM ${mirrorTable(table)} m USING (${removed}) r WHERE ${sameRow(table)} AND ${bounds}`);
}

/** The mirror's rows that equal one to remove and must stay (+1), and those to remove that it lacks (-1). */
export function surplusOf(workspace: Workspace, table: Table, rows: SignedRows): Promise<SignedRows> {
  const removed = withSign(table, rows, -1);
  const equal = `${mirrorRows(table)} SEMI JOIN (${distinctIdentities(table, removed)}) r ON ${sameRow(table)}`;
  return net(workspace, unionAll([signed(equal, 1, 0), signed(removed, -1, 0)]), table.columns, rows.pieceBytes);
}

/** What the mirror's table lacks (+1) and has too many of (-1). */
export function differenceTo(
  workspace: Workspace,
  table: Table,
  contents: Relation,
  pieceBytes?: number,
): Promise<SignedRows> {
  return net(
    workspace,
    unionAll([signed(contents, 1, 0), signed(mirrorRows(table), -1, 0)]),
    table.columns,
    pieceBytes,
  );
}
