import type { Definitions, TableDefinition } from '../../source/definitions.js';

/**
 * The comments to write, by column; null removes one. `present` has every column that may be commented on, and the
 * table itself under the empty name. A user's comment stays where the lake has none, or everywhere with `yields`.
 */
export function commentChanges(
  { comments }: TableDefinition,
  present: ReadonlyMap<string, string | null>,
  { knownComments, yields = false }: Pick<Definitions, 'knownComments'> & { yields?: boolean },
): [column: string, text: string | null][] {
  return [...present].flatMap(([column, now]): [string, string | null][] => {
    const wanted = comments.get(column)?.replaceAll('\0', '') ?? null;
    const isTheirs = now !== null && !knownComments.has(now);
    return wanted === now || (isTheirs && (yields || wanted === null)) ? [] : [[column, wanted]];
  });
}
