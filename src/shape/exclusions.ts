import type { SchemaHistory } from '../source/catalog/schema-history.js';
import { lakeNameIn, type Exclusion, type TableState } from '../source/position.js';
import { nameKey, type LakeTable, type TableName } from '../source/schema.js';
import { groupBy } from '../util/grouping.js';
import type { Rules } from './rules.js';

type Cause = Omit<Exclusion, 'columnId'>;

/** The names under which rules have caught these tables. */
export function caughtAs(states: readonly TableState[]): TableName[] {
  return states.flatMap(({ excluded, shape }) => [...excluded.map(({ table }) => table), ...(shape?.ruledAs ?? [])]);
}

/** Finds the states that may be of a table: those with its id, or with a name that it has had at any time. */
export function recall(states: readonly TableState[], history: SchemaHistory): (table: LakeTable) => TableState[] {
  if (!states.length) return () => [];
  const byId = groupBy(states, ({ id }) => id);
  const byName = groupBy(states, (state) => nameKey(lakeNameIn(state)));
  const versions = groupBy(history.tableVersions, ({ id }) => id);
  return ({ id }) => {
    const namesakes = (versions.get(id) ?? []).flatMap((version) => byName.get(nameKey(version)) ?? []);
    return [...new Set([...(byId.get(id) ?? []), ...namesakes])];
  };
}

/**
 * Finds the excluded or the masked columns, as known at one snapshot. A column stays so when it or its table is renamed, and passes
 * its names on to a table that takes its table's place.
 */
export class Exclusions {
  /** By table id, then column id. */
  readonly #byTable = new Map<number, Map<number, Cause>>();

  constructor(
    private readonly rules: Rules,
    private readonly history: SchemaHistory,
    private readonly snapshotId: number,
    private readonly kind: 'excluded' | 'masked',
  ) {
    if (!(kind === 'excluded' ? rules.hasExclusions : rules.hasShaping)) return;
    const byName = new Map<string, Map<string, Cause>>();
    for (const version of history.tableVersions) {
      if (version.begin > snapshotId) break;
      const table: TableName = { schema: version.schema, name: version.name };
      const names = byName.get(nameKey(table)) ?? new Map<string, Cause>();
      for (const column of rules.verdictOn(table)[kind].keys()) names.set(column, { table, column });
      const ids = this.#byTable.get(version.id) ?? new Map<number, Cause>();
      this.#spread(version.id, names, ids);
      byName.set(nameKey(table), names);
      this.#byTable.set(version.id, ids);
    }
  }

  /** `earlier` are stored states of the table's id or name. They remember what expiry has taken from the catalog. */
  of(table: LakeTable, earlier: readonly TableState[]): Exclusion[] {
    const ids = new Map(this.#byTable.get(table.id));
    for (const state of earlier) {
      const marked = this.kind === 'excluded' ? state.excluded : (state.shape?.masked ?? []);
      const stillRuled = marked.filter((one) => this.rules.verdictOn(one.table)[this.kind].has(one.column));
      for (const { columnId, ...cause } of stillRuled) {
        if (state.id === table.id) ids.set(columnId, cause);
        else this.#spread(table.id, this.#namesOf(state.id, columnId, cause), ids);
      }
    }
    return table.columns.flatMap(({ id }) => {
      const cause = ids.get(id);
      if (!cause) return [];
      const aliases = [...this.#namesOf(table.id, id, cause).keys()].filter((name) => name !== cause.column);
      return [{ columnId: id, ...cause, ...(aliases.length > 0 && { aliases }) }];
    });
  }

  #namesOf(tableId: number, columnId: number, cause: Cause): Map<string, Cause> {
    const names = new Map([cause.column, ...(cause.aliases ?? [])].map((name) => [name, cause]));
    this.#spread(tableId, names, new Map([[columnId, cause]]));
    return names;
  }

  /** Adds the ids of columns that have had one of the names, then every name of those ids. */
  #spread(tableId: number, names: Map<string, Cause>, ids: Map<number, Cause>): void {
    const versions = this.history
      .columnVersions(tableId)
      .filter(({ parentId, begin }) => parentId === null && begin <= this.snapshotId);
    for (const { id, name } of versions) {
      const cause = names.get(name.toLowerCase());
      if (cause && !ids.has(id)) ids.set(id, cause);
    }
    for (const { id, name } of versions) {
      const cause = ids.get(id);
      if (cause && !names.has(name.toLowerCase())) names.set(name.toLowerCase(), cause);
    }
  }
}
