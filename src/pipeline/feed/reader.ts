import pRetry from 'p-retry';
import type { Settings } from '../../config/settings.js';
import type { Session } from '../../engine/session.js';
import { explain } from '../../errors/explain.js';
import type { Logger } from '../../logger.js';
import type { Lake } from '../../source/lake.js';
import { Planner } from '../../source/planner.js';
import type { TableRule } from '../../source/settings.js';
import { backOff, Outage } from '../failures.js';
import { LakeView } from '../lake-view.js';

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
  readonly settings: Settings;
  readonly log: Logger;
  readonly #signal: AbortSignal | undefined;
  readonly #view: LakeView;
  #reading: Reading | undefined;

  constructor(settings: Settings, options: ReaderOptions) {
    this.settings = settings;
    this.log = options.log;
    this.#signal = options.signal;
    this.#view = new LakeView(settings, options);
  }

  /** Calls take turns. `work` may run more than once, so it must hand nothing on before it returns. */
  async read<Result>(work: (reading: Reading) => Promise<Result>, patienceMs = PATIENCE_MS): Promise<Result> {
    let outage: Outage | undefined;
    const result = await pRetry(() => this.#view.read(async (lake) => work(await this.#readingOf(lake))), {
      ...backOff(patienceMs !== Infinity),
      signal: this.#signal,
      shouldRetry: ({ error }) => {
        const failure = explain(error);
        // A catalog that was there before may be on a volume that is being mounted again.
        const mayPass = failure.policy === 'retry' || (failure.code === 'CATALOG_MISSING' && !!this.#reading);
        if (!mayPass || this.#signal?.aborted) return false;
        outage ??= new Outage(this.log);
        if (outage.outlasts(failure, patienceMs)) return false;
        outage.note(failure);
        return true;
      },
    });
    outage?.end();
    return result;
  }

  close(): Promise<void> {
    return this.#view.close();
  }

  async #readingOf(lake: Lake): Promise<Reading> {
    if (this.#reading?.lake === lake) return this.#reading;
    const planners = new Map<string, Planner>();
    const planner = (rules: Rules): Planner => {
      const key = JSON.stringify(rules ?? null);
      if (!planners.has(key)) planners.set(key, new Planner(lake, { rules, log: this.log, lenient: true }));
      return planners.get(key)!;
    };
    return (this.#reading = { lake, session: await lake.engine.connect(), planner });
  }
}
