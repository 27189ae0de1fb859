import type { Settings, SinkSettings } from '../config/settings.js';
import { sinkContext } from '../control/sink-context.js';
import { MOST_FRUGAL } from '../engine/memory.js';
import { explain } from '../errors/error.js';
import type { Command } from '../offsets/record.js';
import { shapeOf } from '../shape/selection.js';
import type { Diverged, EventCount, Sink, SinkContext } from '../sinks/sink.js';
import { emptyBatch, type Batch } from '../source/batch.js';
import { Positions, widened } from '../source/behind.js';
import { Lake } from '../source/lake.js';
import type { Position, SinkCommand, TableBehind } from '../source/position.js';
import { displayName, type TableName } from '../source/schema.js';
import type { Logger } from '../util/logger.js';
import { BackgroundCopy } from './background-copy.js';
import { Holds, TableHeld } from './holds.js';
import { Leftovers } from './leftovers.js';
import { MirrorExtras } from './mirror-extras.js';
import { BatchPlanner, largeCopiesOf, sparesSomeTable, withRepairs } from './next-batch.js';
import { cannotFit } from './out-of-memory.js';

export interface FollowerOptions extends Partial<
  Pick<SinkContext, 'snapshotInLake' | 'offsetStore' | 'onAlive' | 'onThrottle' | 'isRunning'>
> {
  settings: Settings;
  sink: SinkSettings;
  log: Logger;
  /** What is known of the tables that have failed. */
  holds?: Holds;
  /** How often memory has run out. */
  frugality?: number;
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

type Move = (repairs: Diverged[]) => Promise<Delivered | undefined>;

/**
 * One sink, open and fenced, with its own view of the lake. After any error, close it and open another.
 * Its steps go by turns to most tables together, and to one that stands behind them.
 */
export class Follower {
  leftovers!: Leftovers;
  readonly #holds: Holds;
  readonly #planner: BatchPlanner;
  readonly #extras: MirrorExtras | undefined;
  readonly #background = new BackgroundCopy();
  #sink!: Sink;
  #inHand: Batch | undefined;
  #stored: Position | undefined;
  /** What is stored, and the tables that have been set aside since. */
  #positions = Positions.of(undefined);
  #hasMainMoved = false;

  private constructor(
    readonly lake: Lake,
    private readonly options: FollowerOptions,
    private readonly closing: AbortController,
  ) {
    this.#holds = options.holds ?? new Holds(options.sink, options.log, true);
    this.#planner = new BatchPlanner(lake, options.sink, options.log, () => this.#positions);
    const { driver, tables } = options.sink;
    if (driver.kind === 'mirror') this.#extras = new MirrorExtras(lake, driver, shapeOf(tables, options.log));
  }

  static async open(options: FollowerOptions): Promise<Follower> {
    const { settings, sink, log, frugality } = options;
    const closing = new AbortController();
    const signal = AbortSignal.any([options.signal, closing.signal]);
    const memoryLimitBytes = Math.floor(settings.memoryLimitBytes / Math.max(1, settings.sinks.length));
    // The lake comes first, so that a wrong catalog leaves no sink behind.
    const lake = await Lake.open(settings.lake, {
      memoryLimitBytes,
      frugality,
      threads: frugality ? 1 : undefined,
      log,
      signal,
    });
    try {
      const follower = new Follower(lake, options, closing);
      const onProgress = (rowsDone: number): void =>
        follower.#inHand && options.onProgress?.({ batch: follower.#inHand, rowsDone });
      follower.#sink = await sink.driver.open(sinkContext(settings, sink, lake, { ...options, signal, onProgress }));
      follower.leftovers = new Leftovers(follower.#sink, log);
      follower.#stored = follower.#sink.position;
      follower.#positions = Positions.of(follower.#stored);
      return follower;
    } catch (error) {
      await lake.close();
      throw error;
    }
  }

  /** The sink's last committed position. */
  get position(): Position | undefined {
    return this.#stored;
  }

  /** Those of the batch in hand, or else of the position. */
  get tables(): Position['tables'] {
    return (this.#inHand?.to ?? this.#stored)?.tables ?? [];
  }

  /** The snapshot that a background copy is reading. */
  get copiedSnapshotId(): number | undefined {
    return this.#background.batch?.to.snapshotId;
  }

  /** Plans one bounded batch and applies it. Undefined means that there was nothing to do. */
  step(options: StepOptions = {}): Promise<Delivered | undefined> {
    return this.#background.betweenTurns(async () => {
      this.lake.prefetcher.isOn = !this.#background.table;
      await this.lake.prefetcher.clear();
      const copied = this.#background.takeResult();
      if (copied) {
        this.#extras?.noteTableAdded();
        return copied;
      }
      const holds = this.#holds;
      for (const { table, error } of holds.isOn ? holds.failures : [])
        this.#positions = this.#positions.hold(table, error.code);
      const moves = [
        () => this.#attempt(undefined, (repairs) => this.#moveMain(options, repairs)),
        () => this.#moveBehind(options),
      ];
      if (!options.command && (this.#hasMainMoved || this.#positions.behind.some((one) => holds.blocks(one))))
        moves.reverse();
      for (const move of moves) {
        const delivered = await move();
        if (delivered) return delivered;
      }
      if (this.#stored) await this.#sink.idle?.(this.#stored);
      return undefined;
    });
  }

  /** Looks for leftover tables, and prunes those that `pending` names. Says whether there is anything new to report. */
  async tendLeftovers(pending: Command | undefined): Promise<boolean> {
    if (!this.#stored || !this.leftovers.isDue(this.#stored, pending)) return false;
    await this.#background.betweenTurns(() => this.leftovers.tend(this.#stored!, pending));
    return true;
  }

  /** Makes all that is committed visible. Call it before a clean stop. */
  async flush(): Promise<void> {
    await this.#sink.flush?.();
  }

  async close(): Promise<void> {
    await this.#background.cutShort(() => this.closing.abort());
    await this.#sink.close().finally(() => this.lake.close());
  }

  async #moveMain({ until, command }: StepOptions, repairs: Diverged[]): Promise<Delivered | undefined> {
    const { kind } = this.options.sink.driver;
    const isNew = command && command.id !== this.#positions.main?.steeredBy;
    if (isNew && kind === 'mirror' && !(command.kind === 'resync' && command.tables))
      this.#positions = this.#positions.dissolved(
        (table) => !!this.#holds.errorOf(table) || table === this.#background.table,
      );
    const request = { until, command, pinnedSnapshotId: this.#sink.pinnedSnapshotId };
    let batch = await this.#planner.forMain(request, repairs);
    const large = batch && sparesSomeTable(batch) && !batch.from?.split ? await this.#forBackground(batch) : [];
    for (const table of large) this.#positions = this.#positions.setAside(displayName(table));
    if (large.length) batch = await this.#planner.forMain(request, repairs);
    const positions = this.#positions;
    if (!batch && positions.main && (positions.whole !== this.#stored || (await this.#extras?.areDue(this.#stored!))))
      batch = await this.#emptyBatch(positions.main);
    this.#hasMainMoved = !!batch;
    return (
      batch &&
      this.#apply(batch, (reached) => {
        const moved = positions.moved(undefined, reached);
        return isNew && reached.steeredBy === command.id ? moved.commanded(command, kind) : moved;
      })
    );
  }

  /** It only stores definitions, or that a table was set aside or has joined the others. */
  async #emptyBatch(at: Position): Promise<Batch> {
    return emptyBatch(this.options.sink.driver.kind, at, await this.lake.head());
  }

  async #moveBehind(options: StepOptions): Promise<Delivered | undefined> {
    this.#hasMainMoved = false;
    for (const one of this.#positions.behind) {
      const { main } = this.#positions;
      const limit = this.#holds.limitFor(one);
      // One planner serves them all, and a background copy still needs what it gave.
      if (!main || limit === undefined || this.#background.table) continue;
      // Rows that were mended may lie past the others, who would be late or never in getting there.
      const isCopyDue = !one.position || !!one.command || one.position.tables.some(({ copy }) => copy);
      const mayPass = this.#holds.blocks(one) || (isCopyDue && this.options.sink.driver.kind === 'stream');
      const until = mayPass && limit === Infinity ? options.until : Math.min(limit, main.snapshotId);
      const delivered = await this.#attempt(one.table, async (repairs) =>
        this.#applyBehind(one, await this.#planner.forTableBehind(one, until, repairs), limit === Infinity),
      );
      if (delivered) return delivered;
      this.#holds.rest(one.table);
    }
    return undefined;
  }

  async #applyBehind(one: TableBehind, batch: Batch | undefined, isWholeTry: boolean): Promise<Delivered | undefined> {
    const { table, position } = one;
    const after = (reached: Position): Positions => {
      const moved = this.#positions.moved(table, reached);
      if (!isWholeTry) return moved;
      return (reached === batch?.to ? moved.released(table) : moved).joined(table);
    };
    if (!batch)
      return position && !after(position).find(table)
        ? this.#apply(await this.#emptyBatch(position), after)
        : undefined;
    const { background } = this.#sink;
    if (!background || this.#holds.blocks(one) || !(await this.#forBackground(batch)).length) {
      const delivered = await this.#apply(batch, after);
      if (isWholeTry) this.#holds.release(table);
      return delivered;
    }
    const startedMs = performance.now();
    this.options.log.info({ table, snapshot: batch.to.snapshotId }, 'Copying a table in the background');
    this.lake.prefetcher.isOn = false;
    this.#background.start({
      table,
      batch,
      copy: (turns) => background.copy(batch, turns),
      onProgress: (rowsDone) => this.options.onProgress?.({ batch, rowsDone }),
      commit: async (reached, store) => {
        const next = after(reached);
        await store(next.whole!);
        this.#committed(next);
      },
      blame: (error) => this.#blame(table, error, startedMs),
    });
    return undefined;
  }

  /** The tables of a batch that are better copied in the background. A run that is to end has no use for that. */
  async #forBackground(batch: Batch): Promise<TableName[]> {
    const { background } = this.#sink;
    const tables = [];
    for (const table of background && !this.#holds.isFinite ? largeCopiesOf(batch) : [])
      if ((await background?.accepts?.(table)) ?? true) tables.push(table);
    return tables;
  }

  /** Makes a move of one table behind, or of the others. */
  async #attempt(behind: string | undefined, move: Move): Promise<Delivered | undefined> {
    const startedMs = performance.now();
    return withRepairs(this.options.log, move).catch((error: unknown) => {
      throw this.#blame(behind, error, startedMs);
    });
  }

  /** The error to throw: `TableHeld` if the others can go on without the table that is to blame. */
  #blame(behind: string | undefined, thrown: unknown, startedMs: number): unknown {
    let error = explain(thrown);
    if (error.code === 'OUT_OF_MEMORY') {
      const { sink, settings, frugality } = this.options;
      if (frugality !== MOST_FRUGAL) return thrown;
      thrown = error = cannotFit(error, this.lake.engine.memory, sink.driver.kind, settings.sinks.length);
    }
    const named = error.context.table;
    // To hold a table once more would not help the others.
    const isOfMain = named && this.#holds.isOn && error.code !== 'SNAPSHOT_EXPIRED' && !this.#positions.find(named);
    const table = behind ?? (isOfMain && named);
    return table && this.#holds.fail(table, error, performance.now() - startedMs) ? new TableHeld() : thrown;
  }

  async #apply(own: Batch, after: (reached: Position) => Positions): Promise<Delivered> {
    const next = after(own.to);
    const wide = widened(own, this.#stored, (reached) => (reached === own.to ? next : after(reached)).whole!);
    const batch = wide.kind === 'mirror' && this.#extras ? await this.#extras.addTo(wide) : wide;
    this.#inHand = batch;
    this.options.onProgress?.({ batch, rowsDone: 0 });
    try {
      const events = await this.#sink.apply(batch);
      this.#committed(next);
      this.#extras?.noteDelivered();
      return { batch, events };
    } finally {
      this.#inHand = undefined;
    }
  }

  #committed(next: Positions): void {
    for (const { table, held } of this.#positions.behind) {
      const now = next.find(table);
      if (!now || (held && !now.held)) this.#holds.release(table);
      if (now) continue;
      this.#planner.auditAfresh();
      this.options.log.info({ table, snapshot: next.main?.snapshotId }, 'A table has caught up with the others');
    }
    [this.#positions, this.#stored] = [next, next.whole];
  }
}
