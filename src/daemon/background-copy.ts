import type { BackgroundTurns, EventCount } from '../sinks/sink.js';
import type { Batch } from '../source/batch.js';
import { Mutex } from '../util/mutex.js';

/** A copy keeps the sink for this long before it lets a waiting step in. */
const SLICE_MS = 500;

interface Job extends Pick<BackgroundTurns, 'commit' | 'onProgress'> {
  table: string;
  batch: Batch;
  copy(turns: BackgroundTurns): Promise<EventCount[]>;
  /** Gives what the next step is to throw. */
  blame(error: unknown): unknown;
}

/**
 * Runs one copy at a time beside a sink's steps, and gives the two their turns. Once either has failed, the other gets
 * no further turn, since the sink may hold half a transaction.
 */
export class BackgroundCopy {
  readonly #mutex = new Mutex();
  #running: (Job & { ended: Promise<void> }) | undefined;
  #events: EventCount[] | undefined;
  #failure: { error: unknown } | undefined;
  #isAbandoned = false;
  #waitingSteps = 0;
  #turn: { sinceMs: number; end(): void } | undefined;

  /** These two are set until the result is taken. */
  get table(): string | undefined {
    return this.#running?.table;
  }

  get batch(): Batch | undefined {
    return this.#running?.batch;
  }

  start(job: Job): void {
    const isAwaited = (): boolean =>
      this.#waitingSteps > 0 && performance.now() - (this.#turn?.sinceMs ?? Infinity) > SLICE_MS;
    const turns: BackgroundTurns = {
      take: () => this.#take(),
      isAwaited,
      onProgress: job.onProgress,
      commit: async (reached, store) => {
        await this.#take();
        await job.commit(reached, store);
        this.#endTurn();
      },
    };
    const ended = job.copy(turns).then(
      (events) => void (this.#events = events),
      (error: unknown) => void (this.#failure = { error: this.#isAbandoned ? error : job.blame(error) }),
    );
    this.#running = { ...job, ended: ended.finally(() => this.#endTurn()) };
  }

  /** Gives a finished copy, once. */
  takeResult(): { batch: Batch; events: EventCount[] } | undefined {
    const [batch, events] = [this.batch, this.#events];
    if (!batch || !events) return undefined;
    this.#running = this.#events = undefined;
    return { batch, events };
  }

  /** Runs a step while the copy leaves the sink alone, or throws what the copy failed with. */
  betweenTurns<Result>(step: () => Promise<Result>): Promise<Result> {
    this.#waitingSteps++;
    return this.#mutex.run(async () => {
      this.#waitingSteps--;
      if (this.#failure) throw this.#failure.error;
      return step().catch((error: unknown) => {
        this.#isAbandoned = true;
        throw error;
      });
    });
  }

  /** Resolves when no copy is running. `abort` must end the one that is. */
  async cutShort(abort: () => void): Promise<void> {
    this.#isAbandoned = true;
    if (this.#running && !this.#events && !this.#failure) abort();
    await this.#running?.ended;
  }

  async #take(): Promise<void> {
    this.#turn ??= await new Promise(
      (taken) => void this.#mutex.run(() => new Promise<void>((end) => taken({ sinceMs: performance.now(), end }))),
    );
    if (this.#isAbandoned) throw new Error('The sink is being closed.');
  }

  #endTurn(): void {
    this.#turn?.end();
    this.#turn = undefined;
  }
}
