import { LakewakeError } from '../errors/error.js';
import type { Lake } from './lake.js';
import type { Point } from './position.js';

/** Where a run ends. */
export interface Goal {
  snapshotId: number;
  /** True for `--until`. `--once` alone may overshoot, so that its batches end at the head, where counts are checked. */
  exact: boolean;
}

/** Undefined for a run that follows for ever. Without `once`, `until` may be a snapshot that is still to come. */
export async function findGoal(
  lake: Lake,
  { once, until }: { once?: boolean; until?: Point },
): Promise<Goal | undefined> {
  if (until === undefined) return once ? { snapshotId: (await lake.head()).id, exact: false } : undefined;
  if (!once && until instanceof Date && until.getTime() > Date.now()) {
    throw new LakewakeError('USAGE', `--until ${until.toISOString()} is in the future.`, {
      remedy: 'Give a past time or a snapshot id.',
    });
  }
  const toCome = !once && typeof until === 'number' && until > (await lake.head()).id;
  return { snapshotId: toCome ? until : (await lake.resolve(until)).id, exact: true };
}
