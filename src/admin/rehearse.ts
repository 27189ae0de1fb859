import type { Settings, SinkSettings } from '../config/settings.js';
import { dueCommand } from '../control/commands.js';
import { sinkContext } from '../control/sink-context.js';
import { BatchPlanner, withRepairs } from '../daemon/next-batch.js';
import { hasCode } from '../errors/error.js';
import type { SinkRecord } from '../offsets/record.js';
import { ok, warning, type Finding } from '../sinks/findings.js';
import { NotRehearsed, type Rehearsal, type SinkContext } from '../sinks/sink.js';
import { emptyBatch, type Batch } from '../source/batch.js';
import { Positions, widened } from '../source/behind.js';
import { Lake } from '../source/lake.js';
import type { Position } from '../source/position.js';
import type { CommandOptions } from './inspect.js';

export interface RehearsalOptions
  extends CommandOptions, Pick<SinkContext, 'snapshotInLake' | 'offsetStore' | 'isRunning'> {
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

/** Plans what `run` would do next with one sink, and has the sink try it. */
class Rehearser {
  /** Where the batches that passed would have taken the sink. */
  reached: Position | undefined;
  readonly #planner: BatchPlanner;
  #positions = Positions.of(undefined);

  constructor(
    private readonly lake: Lake,
    private readonly sink: SinkSettings,
    private readonly options: RehearsalOptions,
  ) {
    this.#planner = new BatchPlanner(lake, sink, options.log, () => this.#positions);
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
      // With this, a sink that is caught up still looks at the places of all its tables.
      if (rehearsal.position) await rehearsal.apply(emptyBatch(kind, rehearsal.position, head));
      return [passed('There is nothing to deliver, so there are no rows to rehearse.')];
    }
    const { snapshotId } = this.reached;
    const findings = [passed(`The next step passed its rehearsal, up to snapshot ${snapshotId}.`)];
    if (snapshotId >= head.id) return findings;
    return [...findings, unrehearsed('it builds on that step.', undefined, `What follows snapshot ${snapshotId}`)];
  }

  #step(rehearsal: Rehearsal, position: Position | undefined): Promise<Batch | undefined> {
    const positions = (this.#positions = Positions.of(position));
    const request = {
      command: dueCommand(this.options.record, position),
      pinnedSnapshotId: rehearsal.pinnedSnapshotId,
    };
    return withRepairs(this.options.log, async (repairs) => {
      const own = await this.#planner.forMain(request, repairs);
      const batch = own && widened(own, position, (reached) => positions.moved(undefined, reached).whole!);
      if (batch) await rehearsal.apply(batch);
      return batch;
    });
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
    const behind = (rehearsal.position?.behind ?? []).map(({ table, held }) =>
      unrehearsed(
        held ? `it is held, for ${held.code}.` : 'it is still being copied.',
        'See `lakewake status`.',
        table,
      ),
    );
    return [...(await rehearser.rehearse(rehearsal)), ...behind];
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
