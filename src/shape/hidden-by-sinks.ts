import { LakewakeError } from '../errors/error.js';
import type { SchemaHistory } from '../source/catalog/schema-history.js';
import type { Exclusion } from '../source/position.js';
import { displayName, lakeNameOf, nameKey, type LakeTable, type Table } from '../source/schema.js';
import type { Shape } from '../source/shape.js';
import { groupBy } from '../util/grouping.js';
import { MASKS } from './rules.js';

/** 0 for a column that is shown as it is, more for a stronger mask, and the most for one that is left out. */
function concealment({ view, columns }: Pick<Table, 'view' | 'columns'>, columnId: number): number {
  if (!view) return columns.some(({ id }) => id === columnId) ? 0 : Infinity;
  const output = view.outputs.find(({ id }) => id === columnId);
  return !output ? Infinity : output.mask ? MASKS.indexOf(output.mask) + 1 : 0;
}

interface SinksTable {
  table: Table;
  /** Set if a rule names a column to hide, and cannot find it. */
  problem: string | undefined;
}

/** Finds the columns of which every sink that takes their table shows less than a reader's own rules would. */
export class HiddenBySinks {
  /** By snapshot, then by table id. */
  readonly #taken = new Map<number, Map<number, SinksTable[]>>();

  constructor(
    private readonly sinks: readonly Shape[],
    private readonly history: SchemaHistory,
    private readonly snapshotId: number,
  ) {}

  /** `own` is the table as the reader's rules show it. */
  of(table: LakeTable, own: Pick<Table, 'view' | 'columns'>): Exclusion[] {
    const takers = this.#takersOf(table);
    const sound = takers.filter(({ problem }) => !problem);
    if (!takers[0]) return [];
    // No sink gets the table, and which column was meant is unknown.
    if (!sound.length) throw new LakewakeError('SETTINGS_INVALID', takers[0].problem!, { table: displayName(table) });
    return table.columns
      .filter(({ id }) => sound.every((sink) => concealment(sink.table, id) > concealment(own, id)))
      .map(({ id, name }) => ({ columnId: id, table: lakeNameOf(table), column: name.toLowerCase() }));
  }

  /** If no sink takes the table now, some may under an earlier or a later name. */
  #takersOf(table: LakeTable): SinksTable[] {
    const now = this.#takenAt(this.snapshotId).get(table.id);
    if (now) return now;
    return this.history.tableVersions
      .filter((version) => version.id === table.id && nameKey(version) !== nameKey(table))
      .flatMap(({ end }) => this.#takenAt(Math.min(end - 1, Number.MAX_SAFE_INTEGER)).get(table.id) ?? []);
  }

  #takenAt(snapshotId: number): Map<number, SinksTable[]> {
    const { history } = this;
    const tablesOf = (shape: Shape): SinksTable[] =>
      [...shape.at(history, snapshotId, []).values()].map((selected) => {
        const { problem } = selected.table.view ?? {};
        const unknown = shape.unknownColumn(history, selected, { ofKey: false });
        return { table: selected.table, problem: problem?.isMistyped ? problem.message : unknown };
      });
    if (!this.#taken.has(snapshotId))
      this.#taken.set(
        snapshotId,
        groupBy(this.sinks.flatMap(tablesOf), ({ table }) => table.id),
      );
    return this.#taken.get(snapshotId)!;
  }
}
