import type { DataFile, DeleteFile } from '../catalog/file-queries.js';
import { sumBy } from '../grouping.js';
import type { Timeline } from '../timeline.js';
import type { StampGroup } from './stamps.js';
import type { Boundary } from './survey.js';

/** A group of deleted rows, with the snapshot that it is delivered in. Infinity is "after this range". */
export interface Death extends StampGroup {
  at: number;
}

/** One end of a range, with a file's dead rows as delivered there, if that is known. */
export interface Checkpoint extends Boundary {
  deadRows: number | undefined;
}

export interface DatingContext {
  from: Checkpoint | undefined;
  to: Checkpoint;
  /** The snapshots after `from`, up to `to`. */
  timeline: Timeline | undefined;
  /** Whether a delete with this stamp can have been committed by that snapshot. */
  couldBeCommittedBy(stamp: number, tableId: number, snapshotId: number): Promise<boolean>;
}

/**
 * Finds the delete that is stamped at or before a checkpoint but was committed after it. A file has at most one,
 * since the next delete on it starts after that commit.
 */
async function committedAfter(
  checkpoint: Checkpoint,
  { file, deleteFiles, deaths }: { file: DataFile; deleteFiles: readonly DeleteFile[]; deaths: Death[] },
  context: DatingContext,
): Promise<Death | 'none' | 'inexplicable'> {
  // Whoever deletes from a file has seen it, so a newer file has no such delete. Its old stamps come from a flush.
  if (file.id >= checkpoint.nextFileId) return 'none';
  const early = deaths.filter(({ at }) => at <= checkpoint.snapshotId);
  const suspects = early.filter(({ exact }) => !exact);
  if (checkpoint.deadRows !== undefined) {
    const surplus = sumBy(early, ({ rows }) => rows) - checkpoint.deadRows;
    return surplus === 0 ? 'none' : (suspects.findLast(({ rows }) => rows === surplus) ?? 'inexplicable');
  }
  if (!deleteFiles.some(({ id }) => id >= checkpoint.nextFileId)) return 'none';
  const newest = suspects.at(-1);
  return newest && !(await context.couldBeCommittedBy(newest.stamp, file.tableId, checkpoint.snapshotId))
    ? newest
    : 'none';
}

/** Says in which snapshot each of a file's deletes goes out. Undefined if they contradict what was delivered. */
export async function dateDeaths(
  file: DataFile,
  { groups, deleteFiles }: { groups: readonly StampGroup[]; deleteFiles: readonly DeleteFile[] },
  context: DatingContext,
): Promise<Death[] | undefined> {
  const { from, to, timeline } = context;
  const deaths = groups.map((group) => ({ ...group, at: Math.max(group.stamp, file.begin) }));
  // With no later delete file, a stamp that no snapshot owns up to is still due within the range.
  const mayBeLater = deleteFiles.some(({ id }) => id >= to.nextFileId);
  if (from && timeline) {
    const backdated = await committedAfter(from, { file, deleteFiles, deaths }, context);
    if (backdated === 'inexplicable') return undefined;
    for (const death of deaths) {
      const earliest = Math.max(death.at, from.snapshotId + 1);
      const fallback = mayBeLater ? Infinity : timeline.visibleAt(earliest);
      if (death === backdated) death.at = timeline.nextDeleting(earliest, file.tableId) ?? fallback;
      else if (death.exact || death.at <= from.snapshotId) death.at = timeline.visibleAt(death.at);
      else death.at = timeline.commitOfStamp(death.at, file.tableId) ?? fallback;
    }
  }
  if (file.end > to.snapshotId && (!from || to.deadRows !== undefined)) {
    const backdated = await committedAfter(to, { file, deleteFiles, deaths }, context);
    if (backdated === 'inexplicable') return undefined;
    if (backdated !== 'none') backdated.at = Infinity;
  }
  return deaths;
}
