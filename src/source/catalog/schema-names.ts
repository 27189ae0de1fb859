import { ident } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import { groupBy } from '../../util/grouping.js';
import { asNumber, type CatalogRow } from './catalog.js';

/** Each schema's names from the top-level one down, by id. One whose parent has expired is left out. */
export function schemaPaths(schemas: readonly CatalogRow[]): Map<number, string[]> {
  const paths = new Map<number, string[]>();
  // A parent is made before its children, so it has the lower id.
  for (const row of schemas.toSorted((a, b) => Number(a.schema_id) - Number(b.schema_id))) {
    const parentId = asNumber(row.parent_id);
    const above = parentId === null ? [] : paths.get(parentId);
    if (above) paths.set(Number(row.schema_id), [...above, String(row.schema_name)]);
  }
  return paths;
}

/** Downstream a name is its dotted path, and a sink may ignore case. So nesting can give two things one name. */
export function refuseSharedNames<Item>(
  items: readonly Item[],
  nameOf: (item: Item) => string,
  pathOf: (item: Item) => readonly string[],
): void {
  for (const sharing of groupBy(items, (item) => nameOf(item).toLowerCase()).values()) {
    const [first = [], ...others] = sharing.map(pathOf);
    const second = others.find((path) => ident(...path).toLowerCase() !== ident(...first).toLowerCase());
    if (!second) continue;
    const message = `The lake has both ${ident(...first)} and ${ident(...second)}, and downstream each would be ${first.join('.')}.`;
    throw new LakewakeError('SCHEMA_NAMES_COLLIDE', message);
  }
}
