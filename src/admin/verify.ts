import { requireSinks, type Settings, type SinkSettings } from '../config/settings.js';
import { withLakeView } from '../control/lake-view.js';
import { sinkContext } from '../control/sink-context.js';
import { explain, LakewakeError } from '../errors/error.js';
import { plannerFor } from '../shape/selection.js';
import type { Inspection } from '../sinks/sink.js';
import { Positions } from '../source/behind.js';
import type { Lake } from '../source/lake.js';
import type { TableName } from '../source/schema.js';
import { nap } from '../util/alarm.js';
import type { Logger } from '../util/logger.js';
import { carryOut } from './carry-out.js';
import { retains, withInspection, type CommandOptions } from './inspect.js';
import { TableVerifier, type TableVerdict } from './table-verifier.js';

export interface SinkVerdict {
  sink: string;
  /** The sink's own snapshot, at which it was compared. */
  snapshotId?: number;
  /** What was found before any repair. */
  tables: TableVerdict[];
  /** The same again, after a repair. */
  afterRepair?: { snapshotId?: number; tables: TableVerdict[] };
  /** Why it could not be compared, or repaired. */
  error?: LakewakeError;
  /** Why it need not be. */
  skipped?: string;
  /** Whether, in the end, nothing is known or suspected to differ. */
  ok: boolean;
}

export interface VerifyOptions extends CommandOptions {
  /** Reconcile the tables of a mirror that differ, and compare again. */
  repair?: boolean;
}

type Look = Omit<SinkVerdict, 'sink' | 'ok' | 'afterRepair'>;

/** Maintenance can remove a file or a snapshot under a comparison, and a running sink moves past a doubtful one. */
const TRIES = 4;
const BETWEEN_TRIES_MS = 500;

/** Compares each sink with the lake at the sink's own snapshot. Writers and daemons may go on meanwhile. */
export async function verify(settings: Settings, options: VerifyOptions): Promise<SinkVerdict[]> {
  requireSinks(settings);
  const verdicts: SinkVerdict[] = [];
  for (const sink of settings.sinks) verdicts.push(await verifySink(settings, sink, options));
  return verdicts;
}

function faulty({ tables }: Look): string[] {
  return tables.filter(({ outcome }) => outcome === 'different' || outcome === 'unconfirmed').map(({ table }) => table);
}

async function verifySink(settings: Settings, sink: SinkSettings, options: VerifyOptions): Promise<SinkVerdict> {
  const found = await lookPatiently(settings, sink, options);
  const verdict = { sink: sink.name, ...found, ok: !found.error && !faulty(found).length };
  const tables = faulty({ tables: found.tables.filter(({ lakeAtFault }) => !lakeAtFault) });
  if (!options.repair || !tables.length || sink.driver.kind !== 'mirror') return verdict;
  try {
    await carryOut(settings, sink, { ...options, order: { command: 'resync', tables }, until: found.snapshotId });
  } catch (error) {
    return { ...verdict, error: explain(error) };
  }
  const { error, ...afterRepair } = await lookPatiently(settings, sink, options);
  return { ...verdict, afterRepair, error, ok: !error && !faulty(afterRepair).length };
}

async function lookPatiently(settings: Settings, sink: SinkSettings, options: CommandOptions): Promise<Look> {
  if (!sink.driver.inspect) return { tables: [], skipped: 'This kind of sink cannot be compared with the lake.' };
  let earlier: Look | undefined;
  for (let tries = 1; ; tries++) {
    const found = await look(settings, sink, options);
    const { error, tables, snapshotId } = found;
    const passing =
      error && (error.policy === 'retry' || error.code === 'SNAPSHOT_EXPIRED') && error.code !== 'SINK_BUSY';
    const doubtful = tables.some(({ outcome }) => outcome === 'unconfirmed') && snapshotId !== earlier?.snapshotId;
    if (!(passing || doubtful) || tries === TRIES || options.signal?.aborted) return found;
    earlier = found;
    await nap(BETWEEN_TRIES_MS, options.signal);
  }
}

/** Each look has an engine of its own, since an attached lake does not recover from an error. */
function look(settings: Settings, sink: SinkSettings, options: CommandOptions): Promise<Look> {
  return withLakeView(settings, options, (view) =>
    view.read(async (lake) => {
      try {
        const context = sinkContext(settings, sink, lake, { ...options, log: options.log.child({ sink: sink.name }) });
        const found = await withInspection(sink, context, (inspection) => compare(lake, context.log, sink, inspection));
        if (found) return found;
        throw new LakewakeError('SINK_EMPTY', `Sink ${sink.name} has no offset, so there is nothing to compare.`);
      } catch (error) {
        return { tables: [], error: explain(error) };
      }
    }),
  );
}

async function compare(lake: Lake, log: Logger, sink: SinkSettings, inspection: Inspection): Promise<Look> {
  const { position } = inspection;
  const { snapshotId } = position;
  const requireRetained = async (): Promise<void> => {
    if (await retains(lake, sink.name, position)) return;
    const message = `Sink ${sink.name} stands at snapshot ${snapshotId}, which has expired.`;
    throw new LakewakeError('SNAPSHOT_EXPIRED', message, {
      snapshot: snapshotId,
      remedy: 'Let it catch up with `lakewake run --once`, then verify again.',
    });
  };
  await requireRetained();
  const positions = Positions.of(position);
  const subset = { covers: (table: TableName) => !positions.find(table), exclusions: () => positions.exclusions };
  const planner = plannerFor(lake, sink.tables, { log, subset });
  const verifier = new TableVerifier(lake, planner, inspection);
  const tables: TableVerdict[] = [];
  for (const table of await planner.tablesAt(snapshotId, position)) tables.push(await verifier.verify(table));
  for (const { table, held } of positions.behind) {
    const note = held ? `It is held, for ${held.code}.` : 'It is still being delivered.';
    tables.push({ table, outcome: 'skipped', note });
  }
  // An expiry during the scan takes rows away without an error.
  if (faulty({ tables }).length) await requireRetained();
  return { snapshotId, tables };
}
