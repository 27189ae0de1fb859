import type { Session } from '../../engine/session.js';
import { Workspace } from '../../engine/workspace.js';
import { jsonRow } from '../../events/json-values.js';
import type { Position } from '../../source/position.js';
import { alias, type Table } from '../../source/schema.js';
import { problem, type Finding } from '../findings.js';
import type { Inspection } from '../sink.js';
import { tableExistsError } from './dialect.js';
import { Inventory } from './inventory.js';
import { leftoversOf } from './leftovers.js';
import { differenceTo, hasColumns } from './mirror-rows.js';

/** The tables whose names something else has in the attached mirror. */
export async function takenNames(session: Session, tables: Table[]): Promise<Finding[]> {
  const inventory = await new Inventory(session).take();
  const taken = tables.filter((table) => inventory.occupant(table) === 'theirs').map(tableExistsError);
  return taken.map(({ message, remedy }) => problem(message, remedy));
}

export async function inspectAttached(
  session: Session,
  read: () => Promise<Position | undefined>,
  letGo: () => Promise<void>,
): Promise<Inspection | undefined> {
  const workspace = new Workspace(session, 'memory');
  const close = async (): Promise<void> => {
    await workspace.clear().catch(() => undefined);
    await letGo().catch(() => undefined);
  };
  const position = await read().catch(async (error: unknown) => {
    await close();
    throw error;
  });
  if (!position) return close().then(() => undefined);
  let inventory: Inventory | undefined;
  return {
    position,
    close,
    leftovers: (followed) => leftoversOf(session, followed),
    async compare(table, lakeRows) {
      inventory ??= await new Inventory(session).take();
      if (inventory.occupant(table) !== 'ours') return { mismatch: 'The mirror does not have this table.' };
      if (!(await hasColumns(session, table)))
        return { mismatch: "The mirror's table has other columns or types than the lake's." };
      await workspace.clear();
      const { relation } = await differenceTo(workspace, table, lakeRows);
      return { differences: `SELECT _sign, ${jsonRow(table.columns, alias)} AS _row FROM (${relation})` };
    },
  };
}
