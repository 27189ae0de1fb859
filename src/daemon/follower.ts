import type { Settings, SinkSettings } from '../config/settings.js';
import { sinkContext } from '../control/sink-context.js';
import { plannerFor } from '../shape/selection.js';
import { Diverged, type EventCount, type Sink, type SinkContext } from '../sinks/sink.js';
import type { Batch } from '../source/batch.js';
import { Lake } from '../source/lake.js';
import type { PlanRequest, SinkCommand } from '../source/plan/request.js';
import type { Planner } from '../source/planner.js';
import type { Position } from '../source/position.js';
import { displayName } from '../source/schema.js';
import type { Logger } from '../util/logger.js';

export interface FollowerOptions extends Partial<
  Pick<SinkContext, 'snapshotInLake' | 'onAlive' | 'onThrottle' | 'isRunning'>
> {
  settings: Settings;
  sink: SinkSettings;
  log: Logger;
  /** Abandons the batch in hand. */
  signal: AbortSignal;
  /** Called when a batch starts, and as the sink writes it. */
  onProgress?(progress: { batch: Batch; rowsDone: number }): void;
}

export interface StepOptions {
  /** Go no further than this snapshot. */
  until?: number;
  command?: SinkCommand;
}

/** A committed batch. Its relations are no longer valid. */
export interface Delivered {
  batch: Batch;
  events: EventCount[];
}

/** One sink, open and fenced, with its own view of the lake. After any error, close it and open another. */
export class Follower {
  readonly #planner: Planner;
  #sink!: Sink;
  #inHand: Batch | undefined;
  #position: Position | undefined;

  private constructor(
    readonly lake: Lake,
    private readonly options: FollowerOptions,
  ) {
    this.#planner = plannerFor(lake, options.sink.tables, options);
  }

  static async open(options: FollowerOptions): Promise<Follower> {
    const { settings, sink, log, signal } = options;
    const memoryLimitBytes = Math.floor(settings.memoryLimitBytes / Math.max(1, settings.sinks.length));
    // The lake comes first, so that a wrong catalog leaves no sink behind.
    const lake = await Lake.open(settings.lake, { memoryLimitBytes, log, signal });
    try {
      const follower = new Follower(lake, options);
      const onProgress = (rowsDone: number): void =>
        follower.#inHand && options.onProgress?.({ batch: follower.#inHand, rowsDone });
      follower.#sink = await sink.driver.open(sinkContext(settings, sink, lake, { ...options, onProgress }));
      follower.#position = follower.#sink.position;
      return follower;
    } catch (error) {
      await lake.close();
      throw error;
    }
  }

  /** The sink's last committed position. */
  get position(): Position | undefined {
    return this.#position;
  }

  /** Those of the batch in hand, or else of the position. */
  get tables(): Position['tables'] {
    return (this.#inHand?.to ?? this.#position)?.tables ?? [];
  }

  /** Plans one bounded batch and applies it. Undefined means that there was nothing to do. */
  async step({ until, command }: StepOptions = {}): Promise<Delivered | undefined> {
    const { driver, start } = this.options.sink;
    const request: PlanRequest = {
      position: this.#position,
      start,
      until,
      command,
      batchRows: driver.batchRows,
      checksDeletes: driver.checksDeletes,
      pinnedSnapshotId: this.#sink.pinnedSnapshotId,
    };
    const diverged: Diverged[] = [];
    for (;;) {
      const batch = await (driver.kind === 'mirror'
        ? this.#planner.planMirror(request, diverged)
        : this.#planner.planStream(request));
      if (!batch) {
        if (this.#position) await this.#sink.idle?.(this.#position);
        return undefined;
      }
      try {
        return await this.#apply(batch);
      } catch (error) {
        if (!(error instanceof Diverged)) throw error;
        const table = displayName(error.table);
        if (diverged.some((earlier) => displayName(earlier.table) === table)) throw error;
        if (error.reason === 'diverged') this.options.log.warn({ table }, `${error.message} Reconciling the table.`);
        diverged.push(error);
      }
    }
  }

  /** Makes all that is committed visible. Call it before a clean stop. */
  async flush(): Promise<void> {
    await this.#sink.flush?.();
  }

  async close(): Promise<void> {
    await this.#sink.close().finally(() => this.lake.close());
  }

  async #apply(batch: Batch): Promise<Delivered> {
    this.#inHand = batch;
    this.options.onProgress?.({ batch, rowsDone: 0 });
    try {
      const events = await this.#sink.apply(batch);
      this.#position = batch.to;
      return { batch, events };
    } finally {
      this.#inHand = undefined;
    }
  }
}
