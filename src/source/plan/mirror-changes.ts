import type { MirrorChange } from '../batch.js';
import type { RowLifetimes } from '../lifetimes/row-lifetimes.js';
import type { TableState } from '../position.js';
import type { Table } from '../schema.js';
import type { MirrorIntent } from './mirror-intents.js';
import type { PlanContext } from './plan-context.js';
import { shownChanges, shownContents, shownTable, type Growth } from './shown.js';

/** The rows that each intent needs, as the mirror is shown them. */
export async function changesOf(
  context: PlanContext,
  entries: readonly { intent: MirrorIntent; lifetimes: RowLifetimes; state: TableState }[],
): Promise<MirrorChange[]> {
  const { reader } = context;
  const shown = (table: Table): Promise<Table> => shownTable(context, table);
  const drafts: (() => Promise<MirrorChange>)[] = [];
  for (const { intent, lifetimes, state } of entries) {
    if (intent.kind === 'delta') {
      const unnetted = await reader.changes(lifetimes, { collapse: true });
      drafts.push(async () => ({
        kind: 'delta',
        table: await shown(intent.table),
        previous: await shown(intent.previous),
        rows: await shownChanges(context, intent.table, unnetted),
      }));
    } else {
      const all = { table: intent.table, contents: await reader.contents(lifetimes), rows: state.rows };
      drafts.push(async () => {
        const { table, contents, rows } = await shownContents(context, all);
        const previous = intent.previous && (await shown(intent.previous));
        const pieceBytes = reader.pieceBytesOf(table);
        return { kind: 'reconcile', table, previous, reason: intent.reason, contents, rowCount: rows, pieceBytes };
      });
    }
  }
  await reader.publish();
  const changes = [];
  for (const complete of drafts) changes.push(await complete());
  return changes;
}

export function growthOfChange(change: MirrorChange): Growth[] {
  if (change.kind === 'drop') return [];
  const { table } = change;
  if (change.kind === 'reconcile') return [{ table, rows: change.rowCount }];
  return [{ table, from: change.previous, by: change.rows.added - change.rows.removed }];
}
