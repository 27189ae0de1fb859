import type { StreamBatch } from '../source/batch.js';
import { snapshotTime, type Snapshot } from '../source/position.js';
import { nameKey, type TableName } from '../source/schema.js';
import { parseActions, type Action } from '../source/timeline.js';
import { describeShapeChange, withRenames } from './column-changes.js';
import { UnseenWrites } from './unseen-writes.js';
import type { Reading, Rules } from './reader.js';
import { addCounts, batchesBetween, countEvents, noCounts, snapshotBefore, type Counts } from './walk.js';

export interface TableSummary extends Counts {
  schema: string;
  table: string;
  /** Such as `table replaced` or `column note added (VARCHAR)`. */
  column_changes: string[];
}

/** These names are what `log --json` gives. */
export interface CommitHeader {
  snapshot_id: number;
  time: string;
  author: string | null;
  commit_message: string | null;
  commit_extra_info: string | null;
}

export interface CommitSummary extends CommitHeader {
  /** What it is compared with. Null for the oldest snapshot, whose changes are unknown. */
  previous_snapshot_id: number | null;
  /** It moved rows between files, and changed none. */
  maintenance: boolean;
  tables: TableSummary[];
  /** Tables that it wrote to with no change to show, and of which the rules hide columns or rows. As `schema.table`. */
  unseen_writes: string[];
}

const MAINTENANCE: Partial<Record<Action, string>> = {
  inline_flush: 'inlined rows flushed',
  merge_adjacent: 'files merged',
  rewrite_delete: 'files rewritten',
};

export function headerOf(snapshot: Snapshot): CommitHeader {
  return {
    snapshot_id: snapshot.id,
    time: snapshotTime(snapshot).toISOString(),
    author: snapshot.author,
    commit_message: snapshot.message,
    commit_extra_info: snapshot.extraInfo,
  };
}

/** What maintenance a snapshot says it did, to any table or to those with these ids. */
export function maintenanceOf(snapshot: Snapshot, tableIds?: ReadonlySet<number>): string[] {
  const actions = [...(parseActions(snapshot.changesMade) ?? [])].filter(([id]) => tableIds?.has(id) ?? true);
  return [...new Set(actions.flatMap(([, done]) => [...done].flatMap((action) => MAINTENANCE[action] ?? [])))];
}

/** Sums up batches by snapshot and table. */
export class Tally {
  readonly #bySnapshot = new Map<number, Map<string, TableSummary>>();

  addShapes(batch: StreamBatch): void {
    for (const change of batch.shapeChanges) {
      const phrases = describeShapeChange(change);
      if (phrases.length)
        this.#entry(batch.to.snapshotId, (change.after ?? change.before)!).column_changes.push(...phrases);
    }
  }

  addRows(snapshotId: number, table: TableName, counts: Counts): void {
    addCounts(this.#entry(snapshotId, table), counts);
  }

  of(snapshotId: number): TableSummary[] {
    const entries = [...(this.#bySnapshot.get(snapshotId) ?? [])];
    return entries.sort(([a], [b]) => (a < b ? -1 : 1)).map(([, summary]) => summary);
  }

  #entry(snapshotId: number, table: TableName): TableSummary {
    const tables = this.#bySnapshot.get(snapshotId) ?? new Map<string, TableSummary>();
    const entry = tables.get(nameKey(table)) ?? {
      schema: table.schema,
      table: table.name,
      ...noCounts(),
      column_changes: [],
    };
    this.#bySnapshot.set(snapshotId, tables.set(nameKey(table), entry));
    return entry;
  }
}

export async function summaryOf(
  unseenWrites: UnseenWrites,
  { snapshot, previousId, tables }: { snapshot: Snapshot; previousId: number | undefined; tables: TableSummary[] },
): Promise<CommitSummary> {
  const actions = [...((previousId !== undefined && parseActions(snapshot.changesMade)) || [])];
  const written = actions.flatMap(([id, done]) => ([...done].some((action) => !MAINTENANCE[action]) ? id : []));
  const changed = tables.flatMap((one) => (one.added + one.changed + one.removed ? `${one.schema}.${one.table}` : []));
  const unseen_writes = await unseenWrites.of(snapshot, written, changed);
  const maintenance = tables.length + unseen_writes.length === 0 && maintenanceOf(snapshot).length > 0;
  return { ...headerOf(snapshot), previous_snapshot_id: previousId ?? null, maintenance, tables, unseen_writes };
}

/** What each of these snapshots really did, in the order given. */
export async function summarize(
  reading: Reading,
  rules: Rules,
  snapshots: readonly Snapshot[],
): Promise<CommitSummary[]> {
  const ids = snapshots.map(({ id }) => id).sort((a, b) => a - b);
  const previous = new Map<number, number | undefined>();
  const runs: { fromId: number; toId: number }[] = [];
  for (const [index, id] of ids.entries()) {
    const fromId = ids[index - 1] === id - 1 ? id - 1 : (await snapshotBefore(reading.lake, id))?.id;
    previous.set(id, fromId);
    const run = runs.at(-1);
    if (run && run.toId === fromId) run.toId = id;
    else if (fromId !== undefined) runs.push({ fromId, toId: id });
  }
  const tally = new Tally();
  for (const { fromId, toId } of runs) {
    for await (const batch of batchesBetween(reading.planner(rules), fromId, toId)) {
      tally.addShapes(await withRenames(reading.lake, batch));
      for (const part of batch.parts) {
        for (const [id, counts] of await countEvents(reading.session, batch, part))
          tally.addRows(id, part.table, counts);
      }
    }
  }
  const unseenWrites = new UnseenWrites(reading, rules);
  const summaries: CommitSummary[] = [];
  for (const snapshot of snapshots) {
    const facts = { snapshot, previousId: previous.get(snapshot.id), tables: tally.of(snapshot.id) };
    summaries.push(await summaryOf(unseenWrites, facts));
  }
  return summaries;
}
