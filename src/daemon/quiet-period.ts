import type { SinkSettings } from '../config/settings.js';
import type { Snapshot } from '../source/position.js';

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
