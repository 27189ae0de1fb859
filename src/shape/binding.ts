import type { ColumnVersion, SchemaHistory } from '../source/catalog/schema-history.js';
import type { ShapeState, TableState } from '../source/position.js';
import { nameKey, type Column, type LakeTable } from '../source/schema.js';
import { groupBy } from '../util/grouping.js';

export interface Bound {
  column: Column;
  /** `later`: it is added after the snapshot, so the rows there show its default. */
  presence: 'present' | 'later' | 'dropped';
}

/** Finds the columns that rules name, through renames of a column and replacements of its table. */
export class Binding {
  /** What was found, to be remembered. */
  readonly found: ShapeState['columns'] = {};

  /** By a name that another column has now, the name of the column that was found. */
  readonly shadowed = new Map<string, string>();

  constructor(
    private readonly history: SchemaHistory,
    private readonly table: LakeTable,
    private readonly snapshotId: number,
    private readonly earlier: readonly TableState[],
  ) {}

  /** `name` is in lower case. Undefined if the table has never had such a column. */
  find(name: string): Bound | undefined {
    const { id: tableId } = this.table;
    const remembered = this.earlier.flatMap(({ id, shape }) =>
      shape && Object.hasOwn(shape.columns, name) ? { tableId: id, ...shape.columns[name]! } : [],
    );
    const names = [name, ...remembered.map((one) => one.name), ...this.#namesInPredecessors(name)];
    const ids = [
      ...remembered.filter((one) => one.tableId === tableId).map(({ id }) => id),
      ...names.flatMap((one) => this.#holderOf(one) ?? []),
    ];
    const candidates = ids.flatMap((id) => this.#bound(id) ?? []);
    const bound = candidates.find(({ presence }) => presence !== 'dropped') ?? candidates[0];
    const namesake = this.table.columns.find((column) => column.name.toLowerCase() === name);
    if (bound && namesake && namesake.id !== bound.column.id) this.shadowed.set(name, bound.column.name);
    if (bound) this.found[name] = { id: bound.column.id, name: bound.column.name.toLowerCase() };
    return bound;
  }

  /** Whether any table that has had one of this table's names has had the column. If not, the name is mistyped. */
  wasEverKnown(name: string): boolean {
    if (this.earlier.some(({ shape }) => shape && Object.hasOwn(shape.columns, name))) return true;
    return [this.table.id, ...this.#namesakes(), ...this.#predecessors()].some(
      (id) => this.#versionsCalled(id, name).length > 0,
    );
  }

  #bound(columnId: number): Bound | undefined {
    const { history, table, snapshotId } = this;
    const present = history.columnsAt(table.id, snapshotId).find(({ id }) => id === columnId);
    if (present) return { column: present, presence: 'present' };
    const [first] = history.columnVersions(table.id).filter(({ id }) => id === columnId);
    const column = first && history.columnsAt(table.id, first.begin).find(({ id }) => id === columnId);
    return column && { column, presence: first.begin > snapshotId ? 'later' : 'dropped' };
  }

  /** The column that has had the name last by the snapshot, or else the first to get it. */
  #holderOf(name: string): number | undefined {
    const versions = this.#versionsCalled(this.table.id, name);
    return (versions.find(({ begin }) => begin <= this.snapshotId) ?? versions.at(-1))?.id;
  }

  /** The latest comes first. */
  #versionsCalled(tableId: number, name: string): ColumnVersion[] {
    return this.history
      .columnVersions(tableId)
      .filter((version) => version.parentId === null && version.name.toLowerCase() === name)
      .sort((a, b) => b.begin - a.begin);
  }

  #namesakes(): number[] {
    const { tableVersions } = this.history;
    const names = new Set(tableVersions.filter(({ id }) => id === this.table.id).map(nameKey));
    return tableVersions.filter((one) => one.id !== this.table.id && names.has(nameKey(one))).map(({ id }) => id);
  }

  /** The tables that this one has replaced, and those that they replaced under any of their names. Oldest first. */
  #predecessors(): number[] {
    const earlier = this.history.tableVersions.filter(({ id }) => id <= this.table.id);
    const [names, found] = [new Set<string>(), [] as number[]];
    for (const [id, versions] of [...groupBy(earlier, (version) => version.id)].sort(([a], [b]) => b - a)) {
      if (id !== this.table.id && !versions.some((version) => names.has(nameKey(version)))) continue;
      for (const version of versions) names.add(nameKey(version));
      if (id !== this.table.id) found.unshift(id);
    }
    return found;
  }

  /** What the column came to be called in the tables that this one has replaced. */
  #namesInPredecessors(name: string): string[] {
    const names = [name];
    for (const tableId of this.#predecessors()) {
      const [{ id } = {}] = names.flatMap((one) => this.#versionsCalled(tableId, one));
      const versions = this.history.columnVersions(tableId).filter((version) => version.id === id);
      names.unshift(
        ...versions
          .sort((a, b) => b.begin - a.begin)
          .slice(0, 1)
          .map((last) => last.name.toLowerCase()),
      );
    }
    return [...new Set(names)];
  }
}
