import { setTimeout as sleep } from 'node:timers/promises';

/** Cuts a loop's waits short. Take `signal` before looking at the state, so that no ring falls between the two. */
export class Alarm {
  #controller = new AbortController();

  /** Aborted by the next ring. */
  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  ring(): void {
    const rung = this.#controller;
    this.#controller = new AbortController();
    rung.abort();
  }
}

/** Waits, but no longer than until the signal. */
export async function nap(durationMs: number, signal: AbortSignal | undefined): Promise<void> {
  await sleep(durationMs, undefined, { signal }).catch(() => undefined);
}

/** The wait until the next multiple of an interval. Loops that wake together can share a query. */
export function untilNextBeat(intervalMs: number): number {
  const nowMs = Math.floor(performance.now());
  // A timer may fire a millisecond early, which is no reason to wake again at once.
  return intervalMs - ((nowMs + 1) % intervalMs) + 1;
}
