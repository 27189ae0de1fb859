import { displayName, lakeNameOf, nameKey, type Column, type Table } from '../schema.js';
import type { TablePair } from './differences.js';
import type { PlanContext } from './plan-context.js';
import type { PlanRequest } from './request.js';

function gainsDefault(column: Column, before: readonly Column[]): boolean {
  const old = before.find(({ id }) => id === column.id);
  return old ? column.children.some((field) => gainsDefault(field, old.children)) : column.initialDefault !== null;
}

/** The lake's columns in which every old row has just got a value, without a change that says so. */
export function newDefaults(before: Table | undefined, after: Table | undefined): Column[] {
  if (!before || before.id !== after?.id) return [];
  return (after.source ?? after).columns.filter((column) => gainsDefault(column, (before.source ?? before).columns));
}

/** Says which tables have gained such a column. It gives those that are to be copied again, by `nameKey`. */
export function noteNewDefaults(
  { log }: PlanContext,
  { onNewDefault }: PlanRequest,
  pairs: readonly TablePair[],
  snapshot: number,
): Set<string> {
  const resynced = new Set<string>();
  for (const { before, after } of onNewDefault ? pairs : []) {
    const columns = newDefaults(before?.table, after?.table).map(({ name }) => name);
    if (!after || columns.length === 0 || !(before?.state.shownRows ?? before?.state.rows)) continue;
    const fields = { table: displayName(after.table), columns, snapshot };
    if (onNewDefault === 'resync') {
      resynced.add(nameKey(after.table));
      log.info(fields, 'A column was added with a default, so the table is sent again.');
      continue;
    }
    const resync = `lakewake resync ${displayName(lakeNameOf(after.table))}`;
    const remedy = `\`${resync}\` sends them again, and \`on_new_default: resync\` does so each time.`;
    log.warn({ ...fields, remedy }, 'A column was added with a default, which the rows that were sent before lack.');
  }
  return resynced;
}
