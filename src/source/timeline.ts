import type { Snapshot } from './position.js';

/** What a snapshot says it did to the rows of a table. */
export type Action =
  | 'inserted_into_table'
  | 'deleted_from_table'
  | 'inlined_insert'
  | 'inlined_delete'
  | 'inline_flush'
  | 'merge_adjacent'
  | 'rewrite_delete';

const COMPACTIONS: readonly Action[] = ['inline_flush', 'merge_adjacent', 'rewrite_delete'];
const ALL_ACTIONS: ReadonlySet<Action> = new Set([
  'inserted_into_table',
  'deleted_from_table',
  'inlined_insert',
  'inlined_delete',
  ...COMPACTIONS,
]);
const NO_ACTIONS: ReadonlySet<Action> = new Set();
const SYNONYMS: Record<string, Action> = { flushed_inlined: 'inline_flush', compacted_table: 'merge_adjacent' };
const DEFINITION = /^(?:created|dropped|altered)_(?:schema|table|view|scalar_macro|table_macro)$/;

/** A snapshot's actions by table id, or undefined if it says something that lakewake does not know. */
export function parseActions(changesMade: string | null): Map<number, Set<Action>> | undefined {
  if (changesMade === null) return undefined;
  const actions = new Map<number, Set<Action>>();
  for (const token of changesMade.replace(/"[^"]*"/g, '').split(',')) {
    const [word = '', subject = ''] = token.trim().toLowerCase().split(':');
    if (!word || DEFINITION.test(word)) continue;
    const action = SYNONYMS[word] ?? (word as Action);
    if (!ALL_ACTIONS.has(action) || !/^\d+$/.test(subject)) return undefined;
    actions.set(Number(subject), (actions.get(Number(subject)) ?? new Set()).add(action));
  }
  return actions;
}

/** The retained snapshots that follow a starting point. An expired snapshot folds into the next one that is kept. */
export class Timeline {
  /** Undefined for a snapshot that may have done anything to any table, as one that follows a hole has. */
  readonly #actions: (Map<number, Set<Action>> | undefined)[];
  #overall: Map<number, Set<Action>> | 'anything' | undefined;

  constructor(
    readonly startId: number,
    readonly snapshots: readonly Snapshot[],
  ) {
    this.#actions = snapshots.map((snapshot, index) =>
      this.#idBefore(index) + 1 === snapshot.id ? parseActions(snapshot.changesMade) : undefined,
    );
  }

  get endId(): number {
    return this.snapshots.at(-1)?.id ?? this.startId;
  }

  upTo(snapshotId: number): Timeline {
    if (snapshotId >= this.endId) return this;
    return new Timeline(this.startId, this.snapshots.slice(0, this.#indexFrom(snapshotId + 1)));
  }

  /** The retained snapshot at which a commit shows. Infinity if that is beyond the timeline. */
  visibleAt(snapshotId: number): number {
    return snapshotId <= this.startId ? snapshotId : (this.snapshots[this.#indexFrom(snapshotId)]?.id ?? Infinity);
  }

  /** `visibleAt` in SQL, for ids within the timeline. */
  visibleAtSql(snapshotId: string): string {
    const holes = this.snapshots.flatMap(({ id }, index) =>
      this.#idBefore(index) + 1 === id
        ? []
        : [`WHEN ${snapshotId} > ${this.#idBefore(index)} AND ${snapshotId} < ${id} THEN ${id}`],
    );
    return holes.length ? `CASE ${holes.join(' ')} ELSE ${snapshotId} END` : snapshotId;
  }

  /** All that the timeline's snapshots may have done to the table. */
  actionsOn(tableId: number): ReadonlySet<Action> {
    this.#overall ??= this.#sumUp();
    return this.#overall === 'anything' ? ALL_ACTIONS : (this.#overall.get(tableId) ?? NO_ACTIONS);
  }

  /** Whether the snapshot says that it did nothing to the table but move its rows. */
  onlyCompacts(snapshotId: number, tableId: number): boolean {
    const actions = this.actionsIn(snapshotId, tableId);
    return actions.size > 0 && [...actions].every((action) => COMPACTIONS.includes(action));
  }

  /** All that one retained snapshot may have done to the table. */
  actionsIn(snapshotId: number, tableId: number): ReadonlySet<Action> {
    return this.#actionsAt(this.#indexFrom(snapshotId), tableId);
  }

  /** The snapshot that committed a file newer than the timeline's start. Infinity if that is beyond the timeline. */
  writerOf(fileId: number): number {
    return this.snapshots[this.#firstIndex(({ nextFileId }) => nextFileId > fileId)]?.id ?? Infinity;
  }

  /** The first snapshot from that id on that may have written a delete file for the table. */
  nextDeleting(snapshotId: number, tableId: number): number | undefined {
    for (let index = this.#indexFrom(snapshotId); index < this.snapshots.length; index++) {
      if (this.#actionsAt(index, tableId).has('deleted_from_table')) return this.snapshots[index]?.id;
    }
    return undefined;
  }

  /**
   * The earliest snapshot that can have committed a delete with this date. A second delete on one file is dated
   * with its transaction's start + 1, which may be another writer's commit.
   */
  commitOfDelete(recordedAt: number, tableId: number): number | undefined {
    const index = this.#indexFrom(recordedAt);
    if (this.#actionsAt(index, tableId).has('inlined_delete')) return this.snapshots[index]?.id;
    return this.nextDeleting(recordedAt, tableId);
  }

  #actionsAt(index: number, tableId: number): ReadonlySet<Action> {
    if (index >= this.snapshots.length) return NO_ACTIONS;
    const actions = this.#actions[index];
    return actions ? (actions.get(tableId) ?? NO_ACTIONS) : ALL_ACTIONS;
  }

  #sumUp(): Map<number, Set<Action>> | 'anything' {
    const overall = new Map<number, Set<Action>>();
    for (const actions of this.#actions) {
      if (!actions) return 'anything';
      for (const [tableId, done] of actions) overall.set(tableId, new Set([...(overall.get(tableId) ?? []), ...done]));
    }
    return overall;
  }

  #idBefore(index: number): number {
    return this.snapshots[index - 1]?.id ?? this.startId;
  }

  #indexFrom(snapshotId: number): number {
    return this.#firstIndex(({ id }) => id >= snapshotId);
  }

  /** A binary search, for a test that holds from some snapshot on. */
  #firstIndex(holds: (snapshot: Snapshot) => boolean): number {
    let [low, high] = [0, this.snapshots.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (holds(this.snapshots[middle] as Snapshot)) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
