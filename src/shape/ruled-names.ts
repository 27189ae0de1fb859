import type { SchemaHistory } from '../source/catalog/schema-history.js';
import type { TableState } from '../source/position.js';
import { nameKey, type LakeTable, type TableName } from '../source/schema.js';
import type { Rules } from './rules.js';

function distinct(names: readonly TableName[]): TableName[] {
  return [...new Map(names.map(({ schema, name }) => [nameKey({ schema, name }), { schema, name }])).values()];
}

/**
 * Finds the names whose shaping rules hold for a table. A table keeps its rules when it is renamed, and passes them on
 * to a table that takes its place.
 */
export class RuledNames {
  readonly #byId = new Map<number, TableName[]>();
  /** The names that a table is given after the snapshot. */
  readonly #toCome = new Map<number, TableName[]>();

  constructor(
    private readonly rules: Rules,
    history: SchemaHistory,
    snapshotId: number,
  ) {
    const byName = new Map<string, TableName[]>();
    for (const version of rules.hasShaping ? history.tableVersions : []) {
      const own = rules.verdictOn(version).shaping.length ? [version] : [];
      const found = version.begin > snapshotId ? this.#toCome : this.#byId;
      const carried = [...(this.#byId.get(version.id) ?? []), ...(this.#toCome.get(version.id) ?? [])];
      // One with rules of its own only passes through a name that another table has used.
      const inherited = this.#isNamed(carried) ? [] : (byName.get(nameKey(version)) ?? []);
      const names = distinct([...carried, ...inherited, ...own]);
      byName.set(nameKey(version), names);
      found.set(version.id, names);
    }
  }

  /** Those that the table has had by now, or has inherited. `earlier` remember what expiry has taken from the catalog. */
  past(table: LakeTable, earlier: readonly TableState[]): TableName[] {
    const stillRuled = (name: TableName): boolean => this.rules.verdictOn(name).shaping.length > 0;
    const ofStates = (isOwn: boolean): TableName[] =>
      earlier.flatMap(({ id, shape }) => ((id === table.id) === isOwn && shape?.ruledAs.filter(stillRuled)) || []);
    const inherited = this.#isNamed(ofStates(true)) ? [] : ofStates(false);
    return distinct([...ofStates(true), ...inherited, ...(this.#byId.get(table.id) ?? [])]);
  }

  /** With those that it is yet to get, so that an older snapshot shows no more than a newer one. */
  ever(table: LakeTable, earlier: readonly TableState[]): TableName[] {
    return distinct([...this.past(table, earlier), ...(this.#toCome.get(table.id) ?? [])]);
  }

  #isNamed(names: readonly TableName[]): boolean {
    return names.some((name) => this.rules.verdictOn(name).shaping.some((rule) => rule.isExplicit));
  }
}
