import { displayName, type TableName } from '../../source/schema.js';
import { notFollowed, type Followed, type Leftover } from '../leftovers.js';
import { hasState } from './connection.js';
import { dropTable } from './ddl.js';
import { explainPostgres } from './explain-postgres.js';
import { mirrorPlace, placeName } from './names.js';
import { describe, listOwnTables, objection } from './own-tables.js';
import { ownRows } from './row-sql.js';
import type { Store } from './store.js';
import type { Workspace } from './workspace.js';

/** A lock, a missing grant, or a table that has just gone. */
const UNSEEN = ['55P03', '42501', '42P01', '3F000'];
const LOCK_WAIT_MS = 100;

/** Inside a transaction. A table that cannot be looked into is taken to hold rows. */
export async function leftoversOf(workspace: Workspace, followed: Followed): Promise<Leftover[]> {
  const { postgres } = workspace;
  const stored = (await listOwnTables(workspace)).flatMap(({ table, ...rest }) => (table ? { ...table, ...rest } : []));
  const leftovers: Leftover[] = [];
  for (const { place, isAdopted, ...table } of notFollowed(stored, followed)) {
    await postgres.run(`SAVEPOINT looking; SET LOCAL lock_timeout = ${LOCK_WAIT_MS}`);
    const rows = await postgres.attempt(UNSEEN, `SELECT FROM ${ownRows(place)} LIMIT 1`);
    await postgres.run('ROLLBACK TO looking; RELEASE looking');
    leftovers.push({ ...table, kind: isAdopted ? 'adopted' : 'table', place: placeName(place), isEmpty: rows === 0 });
  }
  return leftovers;
}

/** Drops a table that the sink made. Gives the reason if Postgres will not. */
export async function prune(workspace: Workspace, store: Store, table: TableName): Promise<string | undefined> {
  const { postgres, settings, context } = workspace;
  try {
    await store.transaction(async () => {
      await postgres.run(`SET LOCAL lock_timeout = ${Math.max(1, settings.lock_timeout)}`);
      const found = await describe(postgres, mirrorPlace(table, settings));
      if (found && !found.isAdopted && !objection(found, context.owner, table)) await dropTable(workspace, found);
    });
    return undefined;
  } catch (error) {
    if (!hasState(error, '')) throw error;
    return (explainPostgres(error, { table: displayName(table) }) as Error).message;
  }
}
