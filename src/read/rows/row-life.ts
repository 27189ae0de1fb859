import { LakewakeError } from '../../errors/error.js';
import { splitCells } from '../../events/cells.js';
import { jsonRow } from '../../events/json-values.js';
import type { SchemaHistory } from '../../source/catalog/schema-history.js';
import { alias, type Column, type Table, type TableName } from '../../source/schema.js';
import { likelyKey } from '../naming-columns.js';
import type { Reading, Rules } from '../reader.js';
import { columnNamed, type ValueOf } from './conditions.js';
import { contentsOf, shownAt } from './contents.js';
import { rowEvents, type RowEvent } from './row-events.js';
import { columnIn, hasCells, hasDigest, type Sought } from './row-match.js';
import { Trail, type RowVersion, type Start, type Step } from './trail.js';

/** Names one row of a table as it was in one snapshot, or as that snapshot removed it. */
export interface RowName {
  /** The naming cells as JSON text, by column. */
  cells: Record<string, string>;
  /** Where those do not tell: a digest of all its cells, and the lake's number for it. */
  digest?: string;
  rowid?: string;
}

export interface RowAddress extends RowName {
  table: TableName;
  snapshotId: number;
  isRemoved?: boolean;
}

export interface RowLife {
  /** Oldest first. */
  steps: Step[];
  /** The names of the key's columns. Empty if the row itself was followed. */
  key: string[];
  /**
   * `shared`: several rows have had the key at once. `ambiguous`: the address fits several rows, and one was taken.
   * `cut`: the row has more changes than were followed. `missing`: the snapshot has no such row.
   */
  caveat?: 'shared' | 'ambiguous' | 'cut' | 'missing';
}

/** Without a key, the changes that may be the row's are linked in memory. */
export const MOST_CANDIDATES = 5000;
/** Each pass over the lake's history gets past one renumbering of the row, in each direction. */
const MOST_PASSES = 12;

export function soughtBy(table: Table, cells: RowName['cells']): Sought {
  return { table, cells: Object.entries(cells).map(([name, json]) => [columnNamed(table, name), json]) };
}

function cellsOf({ table, cells }: RowVersion, columns: readonly Column[]): Sought {
  return { table, cells: columns.map((column) => [column, cells[table.columns.indexOf(column)]!]) };
}

/** A row's changes, oldest first. With a key there are at most `limit`. */
export async function rowLife(reading: Reading, rules: Rules, address: RowAddress, limit: number): Promise<RowLife> {
  const { lake } = reading;
  // A link outlives its snapshot, whose changes the next one then includes.
  const { id } =
    (await lake.snapshots({ after: address.snapshotId - 1, limit: 1 }))[0] ?? (await lake.resolve(address.snapshotId));
  const ids = (await lake.snapshots({ until: id, newestFirst: true, limit: 2 })).map((snapshot) => snapshot.id);
  const { table, snapshotId } = await shownAt(reading, rules, address.table, ids);
  const follower = new RowFollower(reading, rules, await lake.historyAtHead());
  const hasKey = table.key.length > 0 && table.key.every(({ name }) => Object.hasOwn(address.cells, name));
  if (hasKey) return follower.byKey(soughtBy(table, address.cells), limit);

  const amongRemoved = (): Promise<Found | undefined> => follower.removedIn(table, address, ids);
  const found =
    address.isRemoved || snapshotId !== id
      ? await amongRemoved()
      : ((await follower.presentAt(table, address, id)) ?? (await amongRemoved()));
  if (!found) return { steps: [], key: table.key.map(({ name }) => name), caveat: 'missing' };
  const { start, isAmbiguous } = found;
  const life = start.table.key.length
    ? await follower.byKey(cellsOf(start, start.table.key), limit)
    : await follower.itself(start);
  return isAmbiguous ? { ...life, caveat: 'ambiguous' } : life;
}

interface Found {
  start: Start;
  isAmbiguous: boolean;
}

class RowFollower {
  constructor(
    private readonly reading: Reading,
    private readonly rules: Rules,
    private readonly history: SchemaHistory,
  ) {}

  async byKey(sought: Sought, limit: number): Promise<RowLife> {
    const events = await this.#events([sought], { limit });
    let [rows, fewest, isShared] = [0, 0, false];
    for (const { op } of events) {
      rows += op === 'c' ? 1 : op === 'd' ? -1 : 0;
      fewest = Math.min(fewest, op === 'u' ? rows - 1 : rows);
      isShared ||= rows - fewest > 1;
    }
    const key = sought.cells.map(([{ name }]) => name);
    return { steps: events.map((event) => ({ event })), key, ...(isShared && { caveat: 'shared' }) };
  }

  /** Looks for the row's oldest and newest known values until that finds no more changes. */
  async itself(start: Start): Promise<RowLife> {
    const soughtFor = (version: RowVersion): Sought => {
      const own = start.lookalike && columnIn(this.history, version.table, start.table, start.lookalike);
      return cellsOf(version, own ? [own] : version.table.columns);
    };
    const known: RowVersion[] = [start];
    let rowids = start.rowid ? [start.rowid] : [];
    for (let pass = 1; ; pass++) {
      const events = await this.#events(known.map(soughtFor), { rowids, limit: MOST_CANDIDATES + 1 });
      if (events.length > MOST_CANDIDATES) {
        const message = `More than ${MOST_CANDIDATES.toLocaleString('en')} changes may be of this row, and without a key they are not followed.`;
        throw new LakewakeError('USAGE', message, {
          remedy: 'Give the table a `key` in the settings, or pass `--key`.',
        });
      }
      const trail = new Trail(this.history, events, start);
      const isKnown = (end: RowVersion): boolean =>
        known.some(
          (one) =>
            trail.areEqual(one, end, start.lookalike) ||
            (one.snapshotId === end.snapshotId && trail.areEqual(one, end)),
        );
      const unsought = trail.ends.filter((end) => !isKnown(end));
      if (!unsought.length) return { steps: trail.steps, key: [] };
      if (pass === MOST_PASSES) return { steps: trail.steps, key: [], caveat: 'cut' };
      known.push(...unsought);
      rowids = [...new Set(trail.steps.flatMap(({ event }) => event.rowid ?? []))];
    }
  }

  async presentAt(table: Table, address: RowAddress, snapshotId: number): Promise<Found | undefined> {
    const sought = soughtBy(table, address.cells);
    const rowsWhere = await contentsOf(this.reading, this.rules, table, snapshotId);
    const named = await rowsWhere((one) => hasCells(this.history, sought, one, alias));
    const isIt = hasDigest('r.row', address.digest);
    const [found] = await this.reading.session.rows<{ row: string; equal: bigint; named: bigint }>(
      `SELECT min(row) FILTER (${isIt}) AS row, count(*) FILTER (${isIt}) AS equal, count(*) AS named
       FROM (SELECT ${jsonRow(table.columns, alias)} AS row FROM (${named})) r`,
    );
    if (!found?.equal) return undefined;
    const version = { table, cells: splitCells(found.row), rowid: address.rowid ?? null, snapshotId };
    return this.#found(version, address, { equal: Number(found.equal), named: Number(found.named) });
  }

  /** `ids` are the snapshot and the one before it. */
  async removedIn(table: Table, address: RowAddress, [toId, fromId]: number[]): Promise<Found | undefined> {
    if (fromId === undefined) return undefined;
    const sought = soughtBy(table, address.cells);
    // Rows of a replaced table get its successor's columns, and so their digest, only after they are read.
    const roughTest = (one: Table, valueOf: ValueOf): string => hasCells(this.history, sought, one, valueOf);
    const test = (one: Table, valueOf: ValueOf): string =>
      `${roughTest(one, valueOf)} AND ${hasDigest(jsonRow(one.columns, valueOf), address.digest)}`;
    const range = { fromId, toId: toId! };
    const events = await rowEvents(this.reading, this.rules, { table, test, roughTest, range, limit: MOST_CANDIDATES });
    const removed = events.filter(({ op }) => op === 'd');
    const event = removed.find(({ rowid }) => rowid === address.rowid) ?? removed[0];
    if (!event) return undefined;
    const version = { table: event.table, cells: splitCells(event.before!), rowid: event.rowid, snapshotId: fromId };
    return this.#found(version, address, { equal: removed.length, named: removed.length });
  }

  #found(version: RowVersion, address: RowAddress, rows: { equal: number; named: number }): Found {
    const likely = likelyKey(version.table);
    const isUnique = !!likely && rows.named === 1 && (address.cells[likely.name] ?? 'null') !== 'null';
    return {
      start: { ...version, hasTwins: !!address.digest && rows.equal > 1, lookalike: isUnique ? likely : undefined },
      isAmbiguous: !address.digest && rows.equal > 1,
    };
  }

  #events(sought: Sought[], options: { rowids?: string[]; limit: number }): Promise<RowEvent[]> {
    const test = (table: Table, valueOf: ValueOf): string =>
      `(${sought.map((one) => `(${hasCells(this.history, one, table, valueOf)})`).join(' OR ')})`;
    return rowEvents(this.reading, this.rules, { table: sought[0]!.table, test, ...options });
  }
}
