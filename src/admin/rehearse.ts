import type { Settings, SinkSettings } from '../config/settings.js';
import { dueCommand } from '../control/commands.js';
import { sinkContext } from '../control/sink-context.js';
import { hasCode } from '../errors/error.js';
import type { SinkRecord } from '../offsets/record.js';
import { plannerFor } from '../shape/selection.js';
import { ok, warning, type Finding } from '../sinks/findings.js';
import { Diverged, NotRehearsed, type Rehearsal, type SinkContext } from '../sinks/sink.js';
import type { Batch } from '../source/batch.js';
import { Lake } from '../source/lake.js';
import type { PlanRequest } from '../source/plan/request.js';
import type { Planner } from '../source/planner.js';
import type { Position, Snapshot } from '../source/position.js';
import { displayName } from '../source/schema.js';
import type { CommandOptions } from './inspect.js';

export interface RehearsalOptions extends CommandOptions, Pick<SinkContext, 'snapshotInLake' | 'isRunning'> {
  record: SinkRecord | undefined;
  limitMs: number;
}

export interface RehearsalFinding extends Finding {
  /** Set if `run` may meet a fault that the rehearsal did not get to. */
  isUnrehearsed?: true;
}

export function unrehearsed(reason: string, remedy?: string, what = 'The next step'): RehearsalFinding {
  return { ...warning(`${what} was not rehearsed: ${reason}`, remedy), isUnrehearsed: true };
}

/** With it, a sink that is caught up still looks at the places of all its tables. */
function emptyBatch(kind: Batch['kind'], position: Position, head: Snapshot): Batch {
  const range = { from: position, to: position, head };
  return kind === 'mirror'
    ? { kind, ...range, changes: [] }
    : { kind, ...range, snapshots: [], parts: [], shapeChanges: [] };
}

/** Plans what `run` would do next with one sink, and has the sink try it. */
class Rehearser {
  /** Where the batches that passed would have taken the sink. */
  reached: Position | undefined;
  readonly #planner: Planner;

  constructor(
    private readonly lake: Lake,
    private readonly sink: SinkSettings,
    private readonly options: RehearsalOptions,
  ) {
    this.#planner = plannerFor(lake, sink.tables, options);
  }

  async rehearse(rehearsal: Rehearsal): Promise<RehearsalFinding[]> {
    const { kind } = this.sink.driver;
    const head = await this.lake.head();
    const passed = (message: string): Finding => ok([message, rehearsal.untried].filter(Boolean).join(' '));
    // A stream's batch ends at each change of columns, so its first may stop short of the fault.
    for (let batch; (batch = await this.#step(rehearsal, this.reached ?? rehearsal.position));) {
      const to = (this.reached = batch.to);
      const isCommand = to.steeredBy !== batch.from?.steeredBy;
      if (kind === 'mirror' || (to.snapshotId >= head.id && !isCommand && !to.tables.some(({ copy }) => copy))) break;
    }
    if (!this.reached) {
      if (rehearsal.position) await rehearsal.apply(emptyBatch(kind, rehearsal.position, head));
      return [passed('There is nothing to deliver, so there are no rows to rehearse.')];
    }
    const { snapshotId } = this.reached;
    const findings = [passed(`The next step passed its rehearsal, up to snapshot ${snapshotId}.`)];
    if (snapshotId >= head.id) return findings;
    return [...findings, unrehearsed('it builds on that step.', undefined, `What follows snapshot ${snapshotId}`)];
  }

  /** As `Follower.step`. */
  async #step(rehearsal: Rehearsal, position: Position | undefined): Promise<Batch | undefined> {
    const { driver, start } = this.sink;
    const request: PlanRequest = {
      position,
      start,
      command: dueCommand(this.options.record, position),
      batchRows: driver.batchRows,
      checksDeletes: driver.checksDeletes,
      pinnedSnapshotId: rehearsal.pinnedSnapshotId,
    };
    const diverged: Diverged[] = [];
    for (;;) {
      const batch = await (driver.kind === 'mirror'
        ? this.#planner.planMirror(request, diverged)
        : this.#planner.planStream(request));
      try {
        if (batch) await rehearsal.apply(batch);
        return batch;
      } catch (error) {
        if (!(error instanceof Diverged)) throw error;
        const table = displayName(error.table);
        if (diverged.some((earlier) => displayName(earlier.table) === table)) throw error;
        if (error.reason === 'diverged') this.options.log.warn({ table }, `${error.message} It is to be reconciled.`);
        diverged.push(error);
      }
    }
  }
}

/** Throws what `run` would stop on. It opens the lake anew, so that the time limit can interrupt its engine. */
export async function rehearse(
  settings: Settings,
  sink: SinkSettings,
  options: RehearsalOptions,
): Promise<RehearsalFinding[]> {
  const { log, limitMs } = options;
  if (!sink.driver.rehearse) return [unrehearsed('this kind of sink has no rehearsal.')];
  if (limitMs === 0) return [unrehearsed('`--rehearse-for` gives it no time.')];
  const timeUp = AbortSignal.timeout(limitMs);
  const signal = AbortSignal.any([timeUp, ...(options.signal ? [options.signal] : [])]);
  let lake: Lake | undefined, rehearsal: Rehearsal | undefined, rehearser: Rehearser | undefined;
  try {
    lake = await Lake.open(settings.lake, { memoryLimitBytes: settings.memoryLimitBytes, log, signal });
    rehearsal = await sink.driver.rehearse(sinkContext(settings, sink, lake, { ...options, signal }));
    rehearser = new Rehearser(lake, sink, options);
    return await rehearser.rehearse(rehearsal);
  } catch (error) {
    const what = rehearser?.reached && `What follows snapshot ${rehearser.reached.snapshotId}`;
    if (error instanceof NotRehearsed || hasCode(error, 'SINK_BUSY'))
      return [unrehearsed(error.message, undefined, what)];
    // Work that was cut short fails in any way, but a refusal of the rows stands.
    if (!timeUp.aborted || hasCode(error, 'VALUE_UNSUPPORTED', 'SINK_REFUSED', 'POSTGRES_KEY_VIOLATED')) throw error;
    const reason = `it takes over ${limitMs / 1000} s.`;
    return [unrehearsed(reason, 'Give it longer with `--rehearse-for`.', what)];
  } finally {
    await rehearsal?.close();
    await lake?.close();
  }
}
