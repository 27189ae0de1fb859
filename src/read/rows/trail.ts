import { splitCells } from '../../events/cells.js';
import type { SchemaHistory } from '../../source/catalog/schema-history.js';
import { lakeNameOf, nameKey, type Column, type Table } from '../../source/schema.js';
import { Timeline } from '../../source/timeline.js';
import type { RowEvent } from './row-events.js';
import { columnIn, spellsAlike } from './row-match.js';

/** A row as it stood after a snapshot. */
export interface RowVersion {
  table: Table;
  /** As JSON text. */
  cells: string[];
  rowid: string | null;
  snapshotId: number;
}

/**
 * Why a change may be of another row. `twins`: equal rows were there. `values`: the lake gave the row a new rowid, and
 * it was found by its values. `lookalike`: it was removed and added, and only a column that looks like a key links the two.
 * `rewritten`: the trail ends in a commit that both removed and added rows, and so may only have changed this one.
 */
export type Doubt = 'twins' | 'values' | 'lookalike' | 'rewritten';

export interface Step {
  event: RowEvent;
  doubt?: Doubt;
}

export interface Start extends RowVersion {
  /** Other rows were equal to it. */
  hasTwins: boolean;
  /** A column that looks like a key, and whose value no other row had. */
  lookalike?: Column;
}

type Side = 'before' | 'after';

/** Links the changes of one row of a table that has no key, by its rowid where that lasts, and else by its values. */
export class Trail {
  /** Oldest first. */
  readonly steps: Step[];
  /** The row's oldest and newest known values. The trail goes on if some other change has them. */
  readonly ends: RowVersion[] = [];
  readonly #images = new Map<RowEvent, Record<Side, RowVersion | undefined>>();
  readonly #used = new Set<RowEvent>();
  readonly #sharedColumns = new Map<Table, Map<Table, [number, number][]>>();

  /** `events` are oldest first, and may be of other rows too. */
  constructor(
    private readonly history: SchemaHistory,
    private readonly events: readonly RowEvent[],
    private readonly start: Start,
  ) {
    for (const event of events) {
      const { table, rowid, before, after } = event;
      const version = (json: string | null, snapshotId: number): RowVersion | undefined =>
        json === null ? undefined : { table, rowid, snapshotId, cells: splitCells(json) };
      this.#images.set(event, { before: version(before, event.previousId), after: version(after, event.snapshot.id) });
    }
    const earlier = this.#walk(start, 'after');
    const later = this.#walk({ ...start, rowid: start.rowid ?? earlier[0]?.event.rowid ?? null }, 'before');
    this.steps = [...earlier.reverse(), ...later];
  }

  /** Whether two versions are equal in the columns that they share, or in the one given. */
  areEqual(one: RowVersion, other: RowVersion, only?: Column): boolean {
    const own = only && columnIn(this.history, one.table, this.start.table, only);
    const pairs = this.#shared(one.table, other.table).filter(([index]) => !only || one.table.columns[index] === own);
    return pairs.length > 0 && pairs.every(([index, otherIndex]) => one.cells[index] === other.cells[otherIndex]);
  }

  #shared(one: Table, other: Table): [number, number][] {
    const known = this.#sharedColumns.get(one) ?? new Map<Table, [number, number][]>();
    const pairs =
      known.get(other) ??
      one.columns.flatMap((column, index): [number, number][] => {
        const twin = columnIn(this.history, other, one, column);
        return twin && spellsAlike(column, twin) ? [[index, other.columns.indexOf(twin)]] : [];
      });
    this.#sharedColumns.set(one, known.set(other, pairs));
    return pairs;
  }

  #has(event: RowEvent, side: Side, version: RowVersion, only?: Column): boolean {
    const image = this.#images.get(event)![side];
    return !!image && this.areEqual(version, image, only);
  }

  /** Goes from change to change. Each has the row in hand on the `near` side: `before` when going forward in time. */
  #walk(from: RowVersion, near: Side): Step[] {
    const far = near === 'before' ? 'after' : 'before';
    const steps: Step[] = [];
    let version = from;
    for (let step; (step = this.#next(version, near));) {
      const { event } = step;
      const isFirstOfTwins =
        !steps.length && this.start.hasTwins && (!this.start.rowid || this.start.rowid !== event.rowid);
      steps.push(isFirstOfTwins ? { event, doubt: 'twins' } : step);
      this.#used.add(event);
      const images = this.#images.get(event)!;
      const bridge = images[far] ? undefined : this.#bridge(event, near);
      const onward = bridge ? this.#images.get(bridge.event)![far] : images[far];
      if (bridge) {
        steps.push(bridge);
        this.#used.add(bridge.event);
      }
      const last = onward ?? images[near]!;
      version = { ...last, rowid: last.rowid ?? (last.table.id === version.table.id ? version.rowid : null) };
      if (onward) continue;
      if (!this.start.lookalike && this.#mayRewrite(event)) steps.splice(-1, 1, { event, doubt: 'rewritten' });
      break;
    }
    this.ends.push(version);
    return steps;
  }

  /** A merge of files can renumber old rows, after which even an update shows as a delete and an insert. */
  #mayRewrite({ snapshot, previousId, table }: RowEvent): boolean {
    const holderAt = (id: number): number | undefined =>
      this.history.versionsAt(id).find((one) => nameKey(one) === nameKey(lakeNameOf(table)))?.id;
    const holders = [holderAt(previousId), holderAt(snapshot.id)];
    if (holders.includes(undefined)) return false;
    const actions = [...new Timeline(previousId, [snapshot]).actionsOn(table.id)];
    const did = (what: string): boolean => actions.some((action) => action.includes(what));
    return holders[0] !== holders[1] || (did('insert') && did('delete'));
  }

  /** The unused events on one side of a snapshot, the nearest first. */
  #beyond(snapshotId: number, near: Side): RowEvent[] {
    const beyond = this.events.filter(
      (one) => one.snapshot.id > snapshotId === (near === 'before') && !this.#used.has(one),
    );
    return near === 'before' ? beyond : beyond.reverse();
  }

  #next(version: RowVersion, near: Side): Step | undefined {
    const isItself = ({ rowid, table }: RowEvent): boolean =>
      rowid !== null && rowid === version.rowid && table.id === version.table.id;
    const beyond = this.#beyond(version.snapshotId, near);
    const nearest = beyond.find((event) => this.#has(event, near, version));
    if (!nearest || isItself(nearest)) return nearest && { event: nearest };

    // An equal row that came or went on the way accounts for one such change of its own.
    const passing: (string | null)[] = [];
    const candidates = beyond.filter((event) => {
      if (this.#has(event, near === 'before' ? 'after' : 'before', version)) passing.push(event.rowid);
      if (!this.#has(event, near, version)) return false;
      const index = passing.findIndex((rowid) => rowid === event.rowid || rowid === null || event.rowid === null);
      return index < 0 || !passing.splice(index, 1);
    });
    const event =
      candidates.find((one) => isItself(one) || one.isByRename) ??
      candidates.find((one) => !this.#isOfTwin(one, version));
    if (!event || isItself(event)) return event && { event };
    // Of equal rows that one commit added, it does not matter which this is.
    const areAllAlike = candidates.every(({ snapshot, before }) => snapshot === event.snapshot && before === null);
    if (candidates.length > 1 && !areAllAlike) return { event, doubt: 'twins' };
    const isRenumbered = event.table.id !== version.table.id || (version.rowid !== null && event.rowid !== null);
    return { event, doubt: isRenumbered && !this.start.lookalike ? 'values' : undefined };
  }

  /** Whether the change is of an equal row that is known, by another rowid, to have been there beside this one. */
  #isOfTwin(event: RowEvent, version: RowVersion): boolean {
    if (version.rowid === null || event.rowid === null || event.table.id !== version.table.id) return false;
    const isLater = event.snapshot.id > version.snapshotId;
    return this.events.some(
      (other) =>
        other.rowid === event.rowid &&
        other.snapshot.id > version.snapshotId !== isLater &&
        this.#has(other, isLater ? 'after' : 'before', version),
    );
  }

  /** The insert that goes with a delete, or the delete that goes with an insert, if the row seems to have lived on. */
  #bridge(event: RowEvent, near: Side): Step | undefined {
    const [far, op] = near === 'before' ? (['after', 'c'] as const) : (['before', 'd'] as const);
    const version = this.#images.get(event)![near]!;
    const others = this.#beyond(near === 'before' ? event.previousId : event.snapshot.id, near).filter(
      (one) => one.op === op,
    );
    const equal = others.find((one) => one.snapshot.id === event.snapshot.id && this.#has(one, far, version));
    if (equal) return { event: equal, doubt: equal.isByRename || this.start.lookalike ? undefined : 'values' };
    const { lookalike } = this.start;
    const alike = lookalike && others.find((one) => this.#has(one, far, version, lookalike));
    return alike && { event: alike, doubt: 'lookalike' };
  }
}
