import { isDeepStrictEqual } from 'node:util';
import type { Settings } from '../config/settings.js';
import { LakeView } from '../control/lake-view.js';
import { Outage } from '../control/outage.js';
import type { Session } from '../engine/session.js';
import { explain } from '../errors/error.js';
import type { TableRule } from '../shape/rules.js';
import { plannerFor, shapeOf } from '../shape/selection.js';
import type { Lake } from '../source/lake.js';
import type { Planner } from '../source/planner.js';
import type { Shape } from '../source/shape.js';
import { nap } from '../util/alarm.js';
import { silentLogger, type Logger } from '../util/logger.js';
import { HidingMemory } from './hiding-memory.js';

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
  /** For readers that are to share what they learn. */
  memory?: HidingMemory;
  /** Also leave out a column that every sink hides. */
  hidesWhatSinksHide?: boolean;
}

/** Someone is waiting for the answer. */
const PATIENCE_MS = 3000;

/** Reads a lake for commands that store nothing. After a passing fault it opens the lake again and repeats the work. */
export class LakeReader {
  readonly log: Logger;
  readonly #signal: AbortSignal | undefined;
  readonly #view: LakeView;
  readonly #memory: HidingMemory;
  readonly #sinks: Shape[];
  #reading: Reading | undefined;

  constructor(
    readonly settings: Settings,
    options: ReaderOptions,
  ) {
    this.log = options.log;
    this.#signal = options.signal;
    this.#view = new LakeView(settings, options);
    this.#memory = options.memory ?? new HidingMemory(settings, options);
    const hasOwnRules = settings.sinks.some(({ tables }) => !isDeepStrictEqual(tables, settings.tables));
    const sinks = options.hidesWhatSinksHide && hasOwnRules ? settings.sinks : [];
    this.#sinks = sinks.map(({ tables }) => shapeOf(tables, silentLogger, { remembered: this.#memory.states }));
  }

  /** Calls take turns. `work` may run more than once, so it must hand nothing on before it returns. */
  async read<Result>(work: (reading: Reading) => Promise<Result>, { isFollowing = false } = {}): Promise<Result> {
    const patience = isFollowing ? { isCommand: false } : { isCommand: true, giveUpAfterMs: PATIENCE_MS };
    for (let outage: Outage | undefined; ;) {
      try {
        const result = await this.#view.read(async (lake) => {
          // One who follows has a position, which remembers.
          if (!isFollowing) await this.#memory.refresh(lake);
          return work(await this.#readingOf(lake));
        });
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
    const options = { log: this.log, lenient: true, remembered: this.#memory.states, sinks: this.#sinks };
    const planner = (rules: Rules): Planner => {
      const key = JSON.stringify(rules ?? null);
      if (!planners.has(key)) planners.set(key, plannerFor(lake, rules, options));
      return planners.get(key)!;
    };
    return (this.#reading = { lake, session: await lake.engine.connect(), planner });
  }
}
