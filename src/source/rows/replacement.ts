import type { Session } from '../../engine/session.js';
import type { Relation } from '../../engine/sql.js';
import { messageOf } from '../../errors/error.js';
import { identityOf } from '../identity.js';
import { alias, duckdbType, type Column, type Table } from '../schema.js';

function namesake(column: Column, table: Table): Column | undefined {
  return table.columns.find(({ name }) => name.toLowerCase() === column.name.toLowerCase());
}

/** The rows of a replaced table in the columns of its successor, matched by name. Undefined if that loses anything. */
export async function fitToSuccessor(
  session: Session,
  rows: Relation,
  old: Table,
  successor: Table,
): Promise<Relation | undefined> {
  const losses = old.columns.flatMap((column) => {
    const target = namesake(column, successor);
    if (!target) return [`${alias(column)} IS NOT NULL`];
    if (duckdbType(target) === duckdbType(column)) return [];
    const thereAndBack = `CAST(CAST(${alias(column)} AS ${duckdbType(target)}) AS ${duckdbType(column)})`;
    return [`${identityOf(column, thereAndBack)} IS DISTINCT FROM ${identityOf(column)}`];
  });
  try {
    if (losses.length && (await session.count(`SELECT count(*) FROM (${rows}) WHERE ${losses.join(' OR ')}`)) > 0)
      return undefined;
  } catch (error) {
    if (/^(?:Conversion|Binder|Mismatch Type|Out of Range) Error/.test(messageOf(error))) return undefined;
    throw error;
  }
  const list = successor.columns.map((column) => {
    const source = namesake(column, old);
    return `CAST(${source ? `old.${alias(source)}` : 'NULL'} AS ${duckdbType(column)}) AS ${alias(column)}`;
  });
  return `SELECT ${list.join(', ')} FROM (${rows}) old`;
}
