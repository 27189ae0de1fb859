import type { Settings, SinkSettings } from '../config/settings.js';
import { Engine } from '../engine/engine.js';
import type { Logger } from '../logger.js';
import { Diverged, type EventCount, type Sink, type SinkContext } from '../sinks/sink.js';
import type { Batch } from '../source/batch.js';
import { catalogFileOf } from '../source/catalog/location.js';
import { Lake } from '../source/lake.js';
import { Planner, type PlanRequest, type Steering } from '../source/planner.js';
import type { Position } from '../source/position.js';
import { displayName } from '../source/tables.js';

export interface FollowerOptions {
  settings: Settings;
  sink: SinkSettings;
  log: Logger;
  /** Abandons the batch in hand. */
  signal: AbortSignal;
  /** The snapshot in the lake's copy of the offset, if there is one. */
  snapshotInLake?: number;
  /** Called when a batch starts, and as the sink writes it. */
  onProgress?(progress: { batch: Batch; rowsDone: number }): void;
}

export interface StepOptions {
  /** Go no further than this snapshot. */
  until?: number;
  steering?: Steering;
}

/** A committed batch. Its relations are no longer valid. */
export interface Delivered {
  batch: Batch;
  events: EventCount[];
}

/** One sink, open and fenced, with its own view of the lake. After any error, close it and open another. */
export class Follower {
  readonly lake: Lake;
  readonly #engine: Engine;
  readonly #sink: Sink;
  readonly #planner: Planner;
  readonly #options: FollowerOptions;
  readonly #inHand: { batch?: Batch };
  #position: Position | undefined;

  private constructor(
    parts: { engine: Engine; lake: Lake; sink: Sink; inHand: { batch?: Batch } },
    options: FollowerOptions,
  ) {
    this.lake = parts.lake;
    this.#engine = parts.engine;
    this.#sink = parts.sink;
    this.#inHand = parts.inHand;
    this.#options = options;
    this.#position = parts.sink.position;
    this.#planner = new Planner(parts.lake, { rules: options.sink.tables, log: options.log });
  }

  static async open(options: FollowerOptions): Promise<Follower> {
    const { settings, log, signal } = options;
    const memoryLimitBytes = Math.floor(settings.memoryLimitBytes / Math.max(1, settings.sinks.length));
    const engine = await Engine.open({ memoryLimitBytes, log, signal });
    try {
      // The lake comes first, so that a wrong catalog leaves no sink behind.
      const lake = await Lake.open(engine, settings.lake);
      const inHand: { batch?: Batch } = {};
      const context: SinkContext = {
        owner: { name: settings.name, sink: options.sink.name, lakeId: lake.id },
        catalogFile: catalogFileOf(lake.location),
        engine,
        log,
        signal,
        snapshotInLake: options.snapshotInLake,
        leaseMs: settings.leaseMs,
        onProgress: (rowsDone) => inHand.batch && options.onProgress?.({ batch: inHand.batch, rowsDone }),
      };
      return new Follower({ engine, lake, inHand, sink: await options.sink.driver.open(context) }, options);
    } catch (error) {
      await engine.close();
      throw error;
    }
  }

  /** The sink's last committed position. */
  get position(): Position | undefined {
    return this.#position;
  }

  /** Plans one bounded batch and applies it. Undefined means that there was nothing to do. */
  async step({ until, steering }: StepOptions = {}): Promise<Delivered | undefined> {
    const { driver, start } = this.#options.sink;
    const request: PlanRequest = {
      position: this.#position,
      start,
      until,
      steering,
      batchRows: driver.batchRows,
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
        if (error.reason === 'diverged') this.#options.log.warn({ table }, `${error.message} Reconciling the table.`);
        diverged.push(error);
      }
    }
  }

  /** Makes all that is committed visible. Call it before a clean stop. */
  async flush(): Promise<void> {
    await this.#sink.flush?.();
  }

  async close(): Promise<void> {
    await this.#sink.close();
    await this.#engine.close();
  }

  async #apply(batch: Batch): Promise<Delivered> {
    this.#inHand.batch = batch;
    this.#options.onProgress?.({ batch, rowsDone: 0 });
    try {
      const events = await this.#sink.apply(batch);
      this.#position = batch.to;
      return { batch, events };
    } finally {
      this.#inHand.batch = undefined;
    }
  }
}
