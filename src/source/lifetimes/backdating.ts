import { sumBy } from '../../util/grouping.js';
import type { DataFile, DeleteFile } from '../catalog/file-queries.js';
import type { Boundary } from '../position.js';
import type { Timeline } from '../timeline.js';
import type { DeleteGroup } from './births-and-deaths.js';
import type { PastSnapshots } from './past-snapshots.js';

/** A group of deleted rows, with the snapshot that it is delivered in. Infinity is "after this range". */
export interface Death extends DeleteGroup {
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
  past: PastSnapshots;
}

interface FileDeaths {
  file: DataFile;
  deleteFiles: readonly DeleteFile[];
  deaths: Death[];
}

/**
 * Whether a group was committed with the file's delete file, whose id tells when that was. It was if it is the newest,
 * unless a flush wrote that file, which only happens to a file with inlined deletes.
 */
async function cameWithDeleteFile(
  death: Death,
  { file, deleteFiles, deaths }: FileDeaths,
  past: PastSnapshots,
): Promise<boolean> {
  if (death.exact || death !== deaths.at(-1) || deleteFiles.length !== 1) return false;
  return !(await past.mayDeleteInline(
    deaths.map(({ recordedAt }) => recordedAt),
    file.tableId,
  ));
}

/**
 * Finds the delete that is dated at or before a checkpoint but was committed after it. A file has at most one,
 * since the next delete on it starts after that commit.
 */
async function committedAfter(
  checkpoint: Checkpoint,
  subject: FileDeaths,
  past: PastSnapshots,
): Promise<Death | 'none' | 'inexplicable'> {
  const { file, deleteFiles, deaths } = subject;
  // Whoever deletes from a file has seen it, so a newer file has no such delete. Its old dates come from a flush.
  if (file.id >= checkpoint.nextFileId) return 'none';
  const early = deaths.filter(({ at }) => at <= checkpoint.snapshotId);
  const suspects = early.filter(({ exact }) => !exact);
  if (checkpoint.deadRows !== undefined) {
    const surplus = sumBy(early, ({ rows }) => rows) - checkpoint.deadRows;
    return surplus === 0 ? 'none' : (suspects.findLast(({ rows }) => rows === surplus) ?? 'inexplicable');
  }
  if (!deleteFiles.some(({ id }) => id >= checkpoint.nextFileId)) return 'none';
  const newest = suspects.at(-1);
  if (!newest) return 'none';
  const isLater =
    (await cameWithDeleteFile(newest, subject, past)) ||
    !(await past.couldBeCommittedBy(newest.recordedAt, file.tableId, checkpoint.snapshotId));
  return isLater ? newest : 'none';
}

/** Says in which snapshot each of a file's deletes goes out. Undefined if they contradict what was delivered. */
export async function dateDeaths(
  file: DataFile,
  { groups, deleteFiles }: { groups: readonly DeleteGroup[]; deleteFiles: readonly DeleteFile[] },
  context: DatingContext,
): Promise<Death[] | undefined> {
  const { from, to, timeline, past } = context;
  const deaths = groups.map((group) => ({ ...group, at: Math.max(group.recordedAt, file.begin) }));
  const subject = { file, deleteFiles, deaths };
  // With no later delete file, a date that no snapshot owns up to is still due within the range.
  const mayBeLater = deleteFiles.some(({ id }) => id >= to.nextFileId);
  if (from && timeline) {
    const backdated = await committedAfter(from, subject, past);
    if (backdated === 'inexplicable') return undefined;
    for (const death of deaths) {
      const earliest = Math.max(death.at, from.snapshotId + 1);
      const fallback = mayBeLater ? Infinity : timeline.visibleAt(earliest);
      if (death === backdated) death.at = timeline.nextDeleting(earliest, file.tableId) ?? fallback;
      else if (death.exact || death.at <= from.snapshotId) death.at = timeline.visibleAt(death.at);
      else death.at = timeline.commitOfDelete(death.at, file.tableId) ?? fallback;
    }
    const newest = deaths.at(-1);
    const written = timeline.writerOf(deleteFiles[0]?.id ?? -1);
    if (
      newest &&
      newest.at > from.snapshotId &&
      newest.at < written &&
      (await cameWithDeleteFile(newest, subject, past))
    )
      newest.at = written;
  }
  if (file.end > to.snapshotId && (!from || to.deadRows !== undefined)) {
    const backdated = await committedAfter(to, subject, past);
    if (backdated === 'inexplicable') return undefined;
    if (backdated !== 'none') backdated.at = Infinity;
  }
  return deaths;
}
