import { requireSinks, type Settings, type SinkSettings } from '../config/settings.js';
import { withLakeView } from '../control/lake-view.js';
import { sinkContext } from '../control/sink-context.js';
import { explain, LakewakeError } from '../errors/error.js';
import type { Unselected } from '../offsets/record.js';
import { plannerFor } from '../shape/selection.js';
import { asUnselected, type Leftover } from '../sinks/leftovers.js';
import type { Inspection } from '../sinks/sink.js';
import { Positions } from '../source/behind.js';
import type { Lake } from '../source/lake.js';
import { displayName, type TableName } from '../source/schema.js';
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
  /** The tables that the sink no longer follows and, in the end, still has rows of. They are no difference. */
  unselected: Unselected[];
  /** Those that were dropped. */
  pruned?: string[];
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
  /** With `repair`: also drop the tables that lakewake made and that are no longer selected. */
  prune?: boolean;
}

interface Look extends Pick<SinkVerdict, 'snapshotId' | 'tables' | 'error' | 'skipped'> {
  leftovers?: Leftover[];
}

/** Maintenance can remove a file or a snapshot under a comparison, and a running sink moves past a doubtful one. */
const TRIES = 4;
const BETWEEN_TRIES_MS = 500;

const STILL_FOLLOWED = 'The instance that runs the sink has other settings, or is an earlier release. Restart it.';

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

function prunable(leftovers: Leftover[]): string[] {
  return leftovers
    .filter(({ kind }) => kind === 'table')
    .map(displayName)
    .sort();
}

async function verifySink(settings: Settings, sink: SinkSettings, options: VerifyOptions): Promise<SinkVerdict> {
  const { leftovers = [], ...found } = await lookPatiently(settings, sink, options);
  const unselected = asUnselected(leftovers);
  const verdict = { sink: sink.name, ...found, unselected, ok: !found.error && !faulty(found).length };
  const tables = faulty({ tables: found.tables.filter(({ lakeAtFault }) => !lakeAtFault) });
  const prune = options.prune ? prunable(leftovers) : [];
  if (!options.repair || !(tables.length || prune.length) || sink.driver.kind !== 'mirror') return verdict;
  const refusals = new Map<string, string | undefined>();
  try {
    const order = { command: 'resync' as const, tables, ...(prune.length && { prune }) };
    const record = await carryOut(settings, sink, { ...options, order, until: found.snapshotId });
    for (const { table, refusal } of record?.unselected ?? []) refusals.set(table, refusal);
  } catch (error) {
    return { ...verdict, error: explain(error), ok: false };
  }
  const { error, leftovers: left = leftovers, ...afterRepair } = await lookPatiently(settings, sink, options);
  const unpruned = error ? [] : prunable(left).filter((table) => prune.includes(table));
  for (const table of unpruned) refusals.set(table, refusals.get(table) ?? STILL_FOLLOWED);
  return {
    ...verdict,
    afterRepair,
    unselected: asUnselected(left, refusals),
    ...(prune.length && { pruned: prune.filter((table) => !prunable(left).includes(table)) }),
    error,
    ok: !error && !faulty(afterRepair).length && !unpruned.length,
  };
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
  const selected = await planner.tablesAt(snapshotId, position);
  for (const table of selected) tables.push(await verifier.verify(table));
  for (const { table, held } of positions.behind) {
    const note = held ? `It is held, for ${held.code}.` : 'It is still being delivered.';
    tables.push({ table, outcome: 'skipped', note });
  }
  // An expiry during the scan takes rows away without an error.
  if (faulty({ tables }).length) await requireRetained();
  // The position still has a table that was deselected since the sink last ran.
  return { snapshotId, tables, leftovers: await inspection.leftovers?.({ ...position, tables: selected }) };
}
