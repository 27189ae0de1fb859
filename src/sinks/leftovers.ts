import type { Unselected } from '../offsets/record.js';
import { foldedTable } from '../source/behind.js';
import type { Position } from '../source/position.js';
import { displayName, nameKey, type TableName } from '../source/schema.js';

/** What a sink still has of a table that it no longer follows: one that was deselected, or kept after a drop. */
export interface Leftover extends TableName {
  /** Only a `table`, which lakewake made, can be pruned. */
  kind: Unselected['kind'];
  /** Its name in the sink. */
  place: string;
  isEmpty: boolean;
}

/** As people are told of them. An empty table is of interest only if it could not be pruned. */
export function asUnselected(leftovers: Leftover[], refusals?: Map<string, string | undefined>): Unselected[] {
  const named = leftovers.flatMap(({ kind, place, isEmpty, ...name }) => {
    const table = displayName(name);
    const refusal = refusals?.get(table);
    return isEmpty && !refusal ? [] : { table, kind, place, ...(refusal && { refusal }) };
  });
  return named.sort((a, b) => a.table.localeCompare(b.table));
}

/** The tables of a position. */
export type Followed = Pick<Position, 'split' | 'behind'> & { tables: readonly TableName[] };

/** Those of a sink's tables that stand nowhere in its position. `keyOf` is equal for names that the sink takes as one. */
export function notFollowed<Stored extends TableName>(
  stored: Stored[],
  { tables, split, behind = [] }: Followed,
  keyOf: (table: TableName) => string = nameKey,
): Stored[] {
  const followed = new Set([...tables, ...(split?.tables ?? [])].map(keyOf));
  const aside = new Set(behind.map(({ table }) => foldedTable(table)));
  return stored.filter((table) => !followed.has(keyOf(table)) && !aside.has(foldedTable(table)));
}

/** False only if nothing can have become a leftover, or ceased to be one, between the two. */
export function mayDifferInNames(from: Followed | undefined, to: Followed): boolean {
  if (from?.tables.length !== to.tables.length || from.behind?.length !== to.behind?.length) return true;
  if (from.behind?.some(({ table }, index) => table !== to.behind?.[index]?.table)) return true;
  const before = new Set(from.tables);
  const changed = to.tables.filter((table) => !before.has(table));
  return changed.length > 0 && notFollowed(changed, { tables: from.tables }).length > 0;
}
