import type { Session } from '../engine/session.js';
import type { Relation } from '../engine/sql.js';
import { pairRows } from '../events/pairing.js';
import type { StreamBatch, StreamPart } from '../source/batch.js';
import type { Lake } from '../source/lake.js';
import type { Planner } from '../source/planner.js';
import type { Snapshot } from '../source/position.js';

export interface Counts {
  added: number;
  changed: number;
  removed: number;
}

export function noCounts(): Counts {
  return { added: 0, changed: 0, removed: 0 };
}

export function addCounts(sum: Counts, more: Counts): void {
  sum.added += more.added;
  sum.changed += more.changed;
  sum.removed += more.removed;
}

/** The changes of each snapshot in (fromId, toId], a batch at a time. */
export async function* batchesBetween(planner: Planner, fromId: number, toId: number): AsyncGenerator<StreamBatch> {
  for (let cursor = fromId; cursor < toId;) {
    const batch = await planner.between(cursor, toId, { net: false });
    cursor = batch.to.snapshotId;
    yield batch;
  }
}

/** The retained snapshot that a commit is compared with. The oldest has none. */
export async function snapshotBefore(lake: Lake, snapshotId: number): Promise<Snapshot | undefined> {
  return (await lake.snapshots({ until: snapshotId - 1, newestFirst: true, limit: 1 }))[0];
}

/** A part's events by snapshot and kind. */
export async function countEvents(
  session: Session,
  batch: StreamBatch,
  part: StreamPart,
): Promise<Map<number, Counts>> {
  const { added, removed } = part.rows;
  const [first, second] = batch.snapshots;
  if (added + removed === 0) return new Map();
  // One-sided rows pair with nothing, so a big load is counted without being read.
  if (first && !second && added * removed === 0) return new Map([[first.id, { added, changed: 0, removed }]]);
  return countPairs(session, pairRows(part));
}

export async function countPairs(session: Session, pairs: Relation): Promise<Map<number, Counts>> {
  const rows = await session.rows<Record<'id' | keyof Counts, bigint>>(
    `SELECT _snapshot AS id, count(*) FILTER (_op = 'c') AS added, count(*) FILTER (_op = 'u') AS changed,
      count(*) FILTER (_op = 'd') AS removed FROM (${pairs}) GROUP BY _snapshot`,
  );
  return new Map(
    rows.map((row) => [
      Number(row.id),
      { added: Number(row.added), changed: Number(row.changed), removed: Number(row.removed) },
    ]),
  );
}
