import { expect } from 'vitest';
import { duckdbType } from '../../src/source/schema.js';
import type { Counts } from './history.js';
import { canonical, projectRow, type Row, type TrueTable, type Truth } from './truth.js';

/** The part of a Debezium event that says what changed. */
export interface ChangeEvent {
  op: 'c' | 'u' | 'd' | 'r';
  before: Row | null;
  after: Row | null;
  source: { schema: string; table: string; snapshot_id: number };
}

export function countOps(events: ChangeEvent[]): Counts {
  const count = (op: string) => events.filter((event) => event.op === op).length;
  return { c: count('c') + count('r'), u: count('u'), d: count('d') };
}

function nameOf({ source }: ChangeEvent) {
  return `${source.schema}.${source.table}`;
}

/** The rows that a consumer holds, in the columns of the table that now has the name. */
function carryOver(held: TrueTable | undefined, now: TrueTable | undefined, removed: string[]): Row[] {
  if (!held || !now) return held?.rows ?? [];
  if (held.id === now.id) return held.rows.map((row) => projectRow(row, held.columns, now.columns));
  // Rows that do not fit a successor's types are all deleted in their own columns. With the same types they fit.
  const isRetyped = held.columns.some((old) =>
    now.columns.some((column) => column.name === old.name && duckdbType(column) !== duckdbType(old)),
  );
  if (isRetyped && removed.toSorted().join() === held.rows.map(canonical).sort().join()) return held.rows;
  const lost = held.columns.filter(({ name }) => !now.columns.some((column) => column.name === name));
  if (held.rows.some((row) => lost.some(({ name }) => row[name] !== null))) return held.rows;
  return held.rows.map((row) => Object.fromEntries(now.columns.map(({ name }) => [name, row[name] ?? null])));
}

/** A consumer of events that knows the truth. It fails unless each snapshot's events are exactly its difference. */
export class Replay {
  #tables = new Map<string, TrueTable>();
  readonly #hasKey: boolean;

  constructor(hasKey: boolean) {
    this.#hasKey = hasKey;
  }

  /** With `mayDiffer`, a delete may have been credited to an overlapping commit, so only a later snapshot must agree. */
  apply(snapshotId: number, events: ChangeEvent[], truth: Truth, mayDiffer: boolean) {
    const next = new Map<string, TrueTable>();
    for (const name of new Set([...this.#tables.keys(), ...truth.keys(), ...events.map(nameOf)])) {
      const where = `${name} in snapshot ${snapshotId}`;
      const [held, now] = [this.#tables.get(name), truth.get(name)];
      const own = events.filter((event) => nameOf(event) === name);
      const removed = own.flatMap(({ before }) => (before ? canonical(before) : []));
      const added = own.flatMap(({ after }) => (after ? canonical(after) : []));
      const addedSet = new Set(added);
      expect(
        removed.filter((row) => addedSet.has(row)),
        `rows both removed and added: ${where}`,
      ).toEqual([]);

      const bag = new Map<string, number>();
      for (const row of [...carryOver(held, now, removed).map(canonical), ...added])
        bag.set(row, (bag.get(row) ?? 0) + 1);
      for (const row of removed) bag.set(row, (bag.get(row) ?? 0) - 1);
      expect(
        [...bag].filter(([, count]) => count < 0),
        `removed rows that were not there: ${where}`,
      ).toEqual([]);
      const rows = [...bag].flatMap(([row, count]) => Array<string>(count).fill(row)).sort();
      if (!mayDiffer || !now) expect(rows, where).toEqual((now?.rows ?? []).map(canonical).sort());
      if (now) next.set(name, { ...now, rows: rows.map((row) => JSON.parse(row)) });
      if (this.#hasKey && held?.id === now?.id) this.#checkPairing(own, where);
    }
    this.#tables = next;
  }

  #checkPairing(events: ChangeEvent[], where: string) {
    const keys = events.map(({ before, after }) => (before ?? after)!.id).filter((id) => id !== undefined);
    expect(keys.length, `events that share a key: ${where}`).toBe(new Set(keys).size);
    const moved = events.filter(({ op, before, after }) => op === 'u' && before!.id !== after!.id);
    expect(moved, `updates that change the key: ${where}`).toEqual([]);
  }
}
