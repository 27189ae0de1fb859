import type { Session } from '../../engine/session.js';
import { briefly, messageOf } from '../../errors/error.js';
import { displayName, type TableName } from '../../source/schema.js';
import { notFollowed, type Followed, type Leftover } from '../leftovers.js';
import { TABLES } from './bookkeeping.js';
import { foldedName, Inventory } from './inventory.js';
import { mirrorTable } from './mirror-file.js';

/** Of the attached mirror. Call these outside a transaction. */
export async function leftoversOf(session: Session, followed: Followed): Promise<Leftover[]> {
  const stored = await session.rows<TableName>(`SELECT schema_name AS schema, table_name AS name FROM ${TABLES}`);
  const leftovers: Leftover[] = [];
  for (const table of notFollowed(stored, followed, foldedName)) {
    const rows = await session.count(`SELECT count(*) FROM (FROM ${mirrorTable(table)} LIMIT 1)`).catch((error) => {
      // Someone has dropped it.
      if (!/^(?:Catalog|Binder) Error/.test(messageOf(error))) throw error;
    });
    if (rows !== undefined) leftovers.push({ ...table, kind: 'table', place: displayName(table), isEmpty: !rows });
  }
  return leftovers;
}

/** Drops a table that the sink made. Gives the reason if DuckDB will not. */
export async function prune(session: Session, table: TableName): Promise<string | undefined> {
  const inventory = await new Inventory(session).take();
  try {
    await session.transaction(() => inventory.drop(table));
    return undefined;
  } catch (error) {
    if (!/^(?:Catalog|Dependency) Error/.test(messageOf(error))) throw error;
    return briefly(error);
  }
}
