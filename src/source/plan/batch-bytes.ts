// Bounds a batch by the sizes that the catalog has for its files. A single snapshot is never cut.
import type { MemoryBudget } from '../../engine/memory.js';
import { survivorsOf, turnoverOf, type RowLifetimes } from '../lifetimes/row-lifetimes.js';
import { mayBeBulky, storedRowBytes } from '../rows/row-sizes.js';
import type { Timeline } from '../timeline.js';
import { lastWithin } from './stream-span.js';

function lastWithinBytes(timeline: Timeline, entries: [snapshotId: number, bytes: number][], limit: number): number {
  const bytes = new Map<number, number>();
  for (const [id, amount] of entries) bytes.set(id, (bytes.get(id) ?? 0) + amount);
  return lastWithin(timeline, bytes, limit);
}

/** Where a stream's batch must end. Every row that comes or goes is read. */
export function streamEnd(timeline: Timeline, tables: readonly RowLifetimes[], { batchBytes }: MemoryBudget): number {
  const entries = tables.flatMap((lifetimes) =>
    lifetimes.files.flatMap((life) =>
      [...turnoverOf({ ...lifetimes, files: [life], inlined: [] })].map(([id, { born, died }]): [number, number] => [
        id,
        (born + died) * storedRowBytes(life),
      ]),
    ),
  );
  return lastWithinBytes(timeline, entries, batchBytes);
}

/** Where a mirror's batch must end. Only the bulky rows that it adds and that stay count, since the others spill well. */
export function mirrorEnd(timeline: Timeline, tables: readonly RowLifetimes[], memory: MemoryBudget): number {
  const files = tables.flatMap(({ files }) => (mayBeBulky(files, memory) ? files : []));
  const entries = files
    .filter(({ end }) => end > timeline.endId)
    .flatMap((life) => {
      const bytesOfEach = (storedRowBytes(life) * survivorsOf(life)) / life.file.rows;
      return life.births.map(({ born, rows }): [number, number] => [born, rows * bytesOfEach]);
    });
  return lastWithinBytes(timeline, entries, memory.batchBytes);
}
