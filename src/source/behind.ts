import type { Batch } from './batch.js';
import { tableOfPart } from './plan/split.js';
import {
  awaitingCopy,
  lakeNameIn,
  type Position,
  type SinkCommand,
  type TableBehind,
  type TableState,
} from './position.js';
import { displayName, type TableName } from './schema.js';

/** A mirror may ignore case, so names that differ only in that stand behind together. */
export function foldedTable(table: TableName | string): string {
  return (typeof table === 'string' ? table : displayName(table)).toLowerCase();
}

/** The position of some of the tables. Those of a half-delivered snapshot keep their share of its progress. */
function narrowed({ split, ...position }: Position, keeps: (table: TableName) => boolean): Position {
  const narrow = { ...position, tables: position.tables.filter(keeps) };
  const isKept = split?.parts.map((part) => keeps(tableOfPart(part))) ?? [];
  if (!split || !(isKept.includes(true) || split.tables.some(keeps))) return narrow;
  return {
    ...narrow,
    split: {
      snapshotId: split.snapshotId,
      parts: split.parts.filter((_, index) => isKept[index]),
      tables: split.tables.filter(keeps),
      part: isKept.slice(0, split.part).filter(Boolean).length,
      events: isKept[split.part] ? split.events : 0,
    },
  };
}

function standsWith(main: Position, { position, command }: TableBehind): boolean {
  if (!position || command || main.split || position.split || position.tables.some(({ copy }) => copy)) return false;
  const same = (fact: 'snapshotId' | 'snapshotTimeUs' | 'lakeFormat'): boolean => position[fact] === main[fact];
  return same('snapshotId') && same('snapshotTimeUs') && same('lakeFormat');
}

/** A batch of some tables as the sink gets it: from its whole position, to what `wholeAt` makes of each one reached. */
export function widened(batch: Batch, from: Position | undefined, wholeAt: (reached: Position) => Position): Batch {
  const to = wholeAt(batch.to);
  if (from === batch.from && to === batch.to) return batch;
  const wide = { ...batch, from, to, own: { from: batch.from, to: batch.to } };
  if (wide.kind === 'mirror' || !wide.split) return wide;
  const { split } = wide;
  return { ...wide, split: { ...split, positionAt: (point) => wholeAt(split.positionAt(point)) } };
}

/**
 * A sink's position, taken apart: that of most tables, and one for each table that stands behind them. Each is an
 * ordinary position of its own tables, so the planner moves one at a time and knows nothing of the others.
 * No method changes the value that it is called on.
 */
export class Positions {
  #whole: Position | undefined;

  private constructor(
    readonly main: Position | undefined,
    readonly behind: readonly TableBehind[],
  ) {}

  static of(whole: Position | undefined): Positions {
    if (!whole?.behind) return new Positions(whole, []);
    const { behind, ...main } = whole;
    const positions = new Positions(main, behind);
    positions.#whole = whole;
    return positions;
  }

  /** What the sink stores. */
  get whole(): Position | undefined {
    const { main, behind } = this;
    return (this.#whole ??= main && behind.length ? { ...main, behind: [...behind] } : main);
  }

  /** A renamed table can pass from one position to another, and must take its excluded columns and its shape along. */
  get exclusions(): TableState[] {
    if (!this.behind.length) return [];
    const states = this.behind.flatMap(({ position, departed = [] }) => [...departed, ...(position?.tables ?? [])]);
    return [...states, ...(this.main?.tables ?? [])].flatMap((state) =>
      state.excluded.length || state.shape ? awaitingCopy(state, 'now') : [],
    );
  }

  find(table: TableName | string): TableBehind | undefined {
    return this.behind.find((one) => foldedTable(one.table) === foldedTable(table));
  }

  /** Leaves a table where it is, while the main position goes on without it. */
  setAside(table: string): Positions {
    if (this.find(table)) return this;
    const isIt = (other: TableName): boolean => foldedTable(other) === foldedTable(table);
    const { main } = this;
    const aside = { table, ...(main && { position: narrowed(main, isIt) }) };
    return new Positions(main && narrowed(main, (other) => !isIt(other)), [...this.behind, aside]);
  }

  hold(table: string, code: string): Positions {
    const { held } = this.find(table) ?? {};
    if (held?.code === code) return this;
    return this.setAside(table).#with(table, { held: { code, since: held?.since ?? new Date().toISOString() } });
  }

  released(table: string): Positions {
    return this.#with(table, { held: undefined });
  }

  /** Moves the main position, or that of a table behind. */
  moved(table: string | undefined, to: Position): Positions {
    const aside = table === undefined ? undefined : this.find(table);
    const before = aside ? aside.position : this.main;
    const command = aside?.command?.id === to.steeredBy ? undefined : aside?.command;
    const { main, behind } = aside
      ? this.#with(aside.table, { position: to, command })
      : new Positions(to, this.behind);
    const departed = (behind.length ? (before?.tables ?? []) : [])
      .filter(({ id, excluded, shape }) => (excluded.length || shape) && !to.tables.some((state) => state.id === id))
      .map((state) => awaitingCopy(state, 'now'));
    const noted = (one: TableBehind): TableBehind => ({ ...one, departed: [...(one.departed ?? []), ...departed] });
    return new Positions(main, departed.length ? behind.map(noted) : behind);
  }

  /** Hands a `resync` or `rewind` on to the tables behind that it concerns. It ends their hold, for another try. */
  commanded(command: SinkCommand, kind: 'mirror' | 'stream'): Positions {
    const concerns = ({ table, position, command: earlier }: TableBehind): boolean => {
      const names = [table, ...(position?.tables.map(lakeNameIn) ?? [])].map(foldedTable);
      if (command.kind === 'resync') return command.tables?.some((name) => names.includes(foldedTable(name))) ?? true;
      // A stream's table must neither skip changes, nor a copy that it is due.
      return kind === 'mirror' || (earlier?.kind !== 'resync' && (position?.snapshotId ?? -1) > command.snapshotId);
    };
    const behind = this.behind.map((one) => (concerns(one) ? { ...one, command, held: undefined } : one));
    return new Positions(this.main, behind);
  }

  /** Takes in a table if it has caught up. Only its own plan can tell that today's settings ask nothing more of it. */
  joined(table: string): Positions {
    return this.#takingIn((one) => one === this.find(table) && !!this.main && standsWith(this.main, one));
  }

  /** For a mirror that is about to reconcile every table: takes them in wherever they stand, unless one `stays`. */
  dissolved(stays: (table: string) => boolean): Positions {
    const isShared = ({ id }: TableState): boolean => !!this.main?.tables.some((state) => state.id === id);
    return this.#takingIn(
      ({ table, position, departed }) => !stays(table) && !departed && !position?.tables.some(isShared),
    );
  }

  #takingIn(joins: (one: TableBehind) => boolean): Positions {
    const joining = this.behind.filter(joins);
    if (!this.main || !joining.length) return this;
    const tables = [...this.main.tables, ...joining.flatMap(({ position }) => position?.tables ?? [])];
    const rest = this.behind.filter((one) => !joining.includes(one));
    return new Positions({ ...this.main, tables }, rest);
  }

  #with(table: string, facts: Partial<TableBehind>): Positions {
    const aside = this.find(table);
    const behind = this.behind.map((one) => (one === aside ? { ...one, ...facts } : one));
    return new Positions(this.main, behind);
  }
}
