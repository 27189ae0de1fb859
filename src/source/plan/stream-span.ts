import { readWritten } from '../catalog/file-queries.js';
import { turnoverOf } from '../lifetimes/row-lifetimes.js';
import type { Boundary, Snapshot } from '../position.js';
import type { Timeline } from '../timeline.js';
import type { PairLifetimes } from './differences.js';
import { boundaryOf, type LakeState } from './lake-state.js';

/** Bounds the time that a batch spends in the catalog, and the size of its SQL. */
export const MOST_SNAPSHOTS = 5000;
const MOST_HOLES = 100;
export const DEFAULT_BATCH_ROWS = 500_000;

/** The last snapshot that keeps a batch within a number of rows, or of bytes. The first always counts. */
export function lastWithin(timeline: Timeline, rowsBySnapshot: Map<number, number>, limit: number): number {
  let rows = 0;
  const over = timeline.snapshots.findIndex(({ id }) => (rows += rowsBySnapshot.get(id) ?? 0) > limit);
  return over < 0 ? timeline.endId : (timeline.snapshots[Math.max(0, over - 1)]?.id ?? timeline.endId);
}

/**
 * Chooses the snapshots for one batch, by what the catalog alone tells. All have the same columns, and one that
 * changes names or columns is a batch by itself.
 */
export async function chooseSnapshots(
  { view, lake }: LakeState,
  ahead: { from: Boundary; schemaVersion: number | undefined; timeline: Timeline },
  limits: { tableIds: number[]; rows: number },
): Promise<Timeline> {
  const { snapshots } = ahead.timeline;
  let holes = 0;
  const stop = snapshots.findIndex(
    ({ id, schemaVersion }, index) =>
      schemaVersion !== ahead.schemaVersion ||
      (id - 1 !== (snapshots[index - 1]?.id ?? id - 1) && ++holes > MOST_HOLES),
  );
  const last = (stop < 0 ? snapshots.at(-1) : snapshots[Math.max(0, stop - 1)]) as Snapshot;
  const timeline = ahead.timeline.upTo(last.id);
  if (timeline.snapshots.length === 1) return timeline;
  const tableIds = limits.tableIds.filter((id) => timeline.actionsOn(id).has('inserted_into_table'));
  const { rows, bytes } = await readWritten(view, ahead.from, boundaryOf(last), tableIds);
  const { batchBytes } = lake.engine.memory;
  return timeline.upTo(Math.min(lastWithin(timeline, rows, limits.rows), lastWithin(timeline, bytes, batchBytes)));
}

/** Where a batch must end after all, now that deletes and compacted files have been counted. */
export function endWithin(timeline: Timeline, computed: readonly PairLifetimes[], limit: number): number {
  const rows = new Map<number, number>();
  for (const { changes } of computed) {
    for (const [id, { born, died }] of changes ? turnoverOf(changes) : [])
      rows.set(id, (rows.get(id) ?? 0) + born + died);
  }
  return lastWithin(timeline, rows, limit);
}
