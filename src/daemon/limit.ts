import type { SinkSettings } from '../config/settings.js';
import type { SinkRecord } from '../offsets/record.js';
import type { Goal } from '../source/goal.js';
import type { Lake } from '../source/lake.js';
import { isUnfinished, type Position, type Snapshot } from '../source/position.js';

/** How far the next batch may go, and whether the run is over if there is nothing to do up to there. */
export interface Limit {
  until: number | undefined;
  isFinal: boolean;
}

/** Undefined while `settle` holds everything back. */
export async function nextLimit(
  { lake, position }: { lake: Lake; position: Position | undefined },
  { goal, quietPeriod, hasCommand }: { goal?: Goal; quietPeriod?: QuietPeriod; hasCommand: boolean },
): Promise<Limit | undefined> {
  if (goal?.exact) {
    // A snapshot that `--until` waits for has to be seen before the step, or it could arrive just after it.
    const { id } = await lake.head();
    return { until: Math.min(id, goal.snapshotId), isFinal: id >= goal.snapshotId };
  }
  // Once `--once` has reached its goal it goes no further, but finishes whatever else there is to do there.
  if (goal && position && position.snapshotId >= goal.snapshotId && !isUnfinished(position) && !hasCommand)
    return { until: position.snapshotId, isFinal: true };
  if (!quietPeriod) return { until: undefined, isFinal: !!goal };
  const until = quietPeriod.settled(await lake.head());
  return until === undefined ? undefined : { until, isFinal: !!goal && !quietPeriod.holding };
}

/** Whether the lake's copy of a sink's offset shows it at the point of `--until`. */
export function hasReached(record: SinkRecord | undefined, goal: Goal): boolean {
  return (record?.snapshot_id ?? -1) >= goal.snapshotId && !record?.copying && !record?.behind && !record?.pending;
}

/** Holds a mirror back while the lake is being written, so that a load in several commits arrives as one. */
export class QuietPeriod {
  #headId: number | undefined;
  #quietSinceMs = 0;
  #heldSinceMs: number | undefined;
  #settledId: number | undefined;

  constructor(private readonly settle: NonNullable<SinkSettings['settle']>) {}

  /** Whether the last head seen is held back. */
  get holding(): boolean {
    return this.#heldSinceMs !== undefined;
  }

  /** The newest snapshot that may be delivered, given the head as it is now. Undefined if there is none yet. */
  settled(head: Pick<Snapshot, 'id' | 'timeUs'>, nowMs: number = Date.now()): number | undefined {
    if (head.id !== this.#headId) {
      // Only for a head that was there at the start is the writer's clock all that there is to go by.
      this.#quietSinceMs = this.#headId === undefined ? Math.min(nowMs, head.timeUs / 1000) : nowMs;
      this.#headId = head.id;
      this.#heldSinceMs ??= nowMs;
    }
    const { quietMs, maxMs } = this.settle;
    if (nowMs - this.#quietSinceMs >= quietMs || nowMs - (this.#heldSinceMs ?? nowMs) >= maxMs) {
      this.#settledId = head.id;
      this.#heldSinceMs = undefined;
    }
    return this.#settledId;
  }
}
