import type { Settings } from '../config/settings.js';
import { LakeView } from '../control/lake-view.js';
import { Outage } from '../control/outage.js';
import type { Session } from '../engine/session.js';
import { explain } from '../errors/error.js';
import type { TableRule } from '../shape/rules.js';
import { plannerFor } from '../shape/selection.js';
import type { Lake } from '../source/lake.js';
import type { Planner } from '../source/planner.js';
import { nap } from '../util/alarm.js';
import type { Logger } from '../util/logger.js';

export type Rules = TableRule[] | undefined;

/** The open lake. It stays valid until the reader's next failure. */
export interface Reading {
  lake: Lake;
  /** For the caller's own statements and temporary tables. */
  session: Session;
  planner: (rules: Rules) => Planner;
}

export interface ReaderOptions {
  log: Logger;
  signal?: AbortSignal;
}

/** Someone is waiting for the answer. */
const PATIENCE_MS = 3000;

/** Reads a lake for commands that store nothing. After a passing fault it opens the lake again and repeats the work. */
export class LakeReader {
  readonly log: Logger;
  readonly #signal: AbortSignal | undefined;
  readonly #view: LakeView;
  #reading: Reading | undefined;

  constructor(
    readonly settings: Settings,
    options: ReaderOptions,
  ) {
    this.log = options.log;
    this.#signal = options.signal;
    this.#view = new LakeView(settings, options);
  }

  /** Calls take turns. `work` may run more than once, so it must hand nothing on before it returns. */
  async read<Result>(work: (reading: Reading) => Promise<Result>, { isFollowing = false } = {}): Promise<Result> {
    const patience = isFollowing ? { isCommand: false } : { isCommand: true, giveUpAfterMs: PATIENCE_MS };
    for (let outage: Outage | undefined; ;) {
      try {
        const result = await this.#view.read(async (lake) => work(await this.#readingOf(lake)));
        this.#signal?.throwIfAborted();
        outage?.end();
        return result;
      } catch (thrown) {
        this.#signal?.throwIfAborted();
        const error = explain(thrown);
        // A catalog that was there before may be on a volume that is being mounted again.
        const mayPass = error.policy === 'retry' || (error.code === 'CATALOG_MISSING' && !!this.#reading);
        const waitMs = mayPass && (outage ??= new Outage(this.log, patience)).retryAfter(error);
        if (!waitMs) throw error;
        await nap(waitMs, this.#signal);
      }
    }
  }

  close(): Promise<void> {
    return this.#view.close();
  }

  async #readingOf(lake: Lake): Promise<Reading> {
    if (this.#reading?.lake === lake) return this.#reading;
    const planners = new Map<string, Planner>();
    const planner = (rules: Rules): Planner => {
      const key = JSON.stringify(rules ?? null);
      if (!planners.has(key)) planners.set(key, plannerFor(lake, rules, { log: this.log, lenient: true }));
      return planners.get(key)!;
    };
    return (this.#reading = { lake, session: await lake.engine.connect(), planner });
  }
}
