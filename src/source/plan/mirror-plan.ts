import { hasCode } from '../../errors/error.js';
import type { MirrorBatch, MirrorChange, ReconcileReason } from '../batch.js';
import { computeLifetimes, lifetimesOf } from '../lifetimes/compute.js';
import { listFiles, type Listing } from '../lifetimes/listing.js';
import type { Position } from '../position.js';
import { checkTypes } from '../rows/row-reader.js';
import { displayName, lakeNameOf, nameKey, type TableName } from '../schema.js';
import { stateAfter, wantedChanges } from './audit.js';
import { mirrorEnd } from './batch-bytes.js';
import { sameShape } from './column-changes.js';
import {
  boundaryOf,
  latestAllowed,
  lookAhead,
  placeOf,
  readLakeState,
  retained,
  startingSnapshot,
  type LakeState,
} from './lake-state.js';
import { changesOf, growthOfChange } from './mirror-changes.js';
import { changedByMigration, isMigratedSince } from './migration.js';
import { mirrorIntents, type MirrorIntents, type MirrorMove } from './mirror-intents.js';
import { damageWithin, warnOfFlushDamage } from './flush-damage.js';
import type { PlanContext } from './plan-context.js';
import type { PlanRequest } from './request.js';
import { compareSettings } from './settings-check.js';
import { withShownRows } from './shown.js';

/** Bounds the time that a batch spends in the catalog. */
const MOST_SNAPSHOTS = 20_000;

/** A table that must be reconciled, because a delta for it failed. */
export interface Repair {
  table: TableName;
  reason: ReconcileReason;
}

export interface MirrorRequest extends PlanRequest {
  repairs: readonly Repair[];
  /** The position may have been reached with other settings. */
  checkSettings: boolean;
  /** The rows at the snapshots on the way cannot be told, so every table is reconciled at the last. */
  skipToLatest?: boolean;
  damaged?: MirrorMove['damaged'];
}

interface Draft extends MirrorIntents {
  lakeState: LakeState;
  move: MirrorMove;
  contents: Listing;
  changes: Listing | undefined;
  headCounts: Map<number, number>;
}

function everyTable(reason: ReconcileReason): Pick<MirrorMove, 'timeline' | 'reshaped' | 'forced' | 'anyForced'> {
  return { timeline: undefined, reshaped: true, forced: () => reason, anyForced: true };
}

async function chooseMove(
  context: PlanContext,
  lakeState: LakeState,
  request: MirrorRequest,
): Promise<MirrorMove | undefined> {
  const { position, until, command } = request;
  if (!position) {
    context.shape.mentionUnmatchedRules(lakeState.history);
    const target = await (request.skipToLatest
      ? latestAllowed(lakeState, until)
      : startingSnapshot(lakeState, request));
    return { position, states: [], target, ...everyTable('first-copy') };
  }
  const stillSelected = position.tables.filter((state) => context.shape.selects(state));
  if (command?.kind === 'rewind') {
    return {
      position,
      states: stillSelected,
      target: await retained(lakeState, command.snapshotId),
      ...everyTable('resync'),
    };
  }
  const furthest = until === undefined ? undefined : Math.max(until, position.snapshotId);
  if (request.skipToLatest || (command && !command.tables)) {
    return {
      position,
      states: stillSelected,
      target: await latestAllowed(lakeState, furthest),
      ...everyTable('resync'),
    };
  }
  const { current, timeline } = await lookAhead(lakeState, position, { until, limit: MOST_SNAPSHOTS });
  if (!current) {
    if (timeline.snapshots.length === 0 && !command) return undefined;
    const target = await latestAllowed(lakeState, timeline.snapshots.length ? until : undefined);
    context.log.warn(
      { snapshot: position.snapshotId },
      `Snapshot ${position.snapshotId}, which the mirror had reached, has expired. Reconciling every table to snapshot ${target.id}.`,
    );
    return { position, states: stillSelected, target, ...everyTable('snapshot-expired') };
  }

  const settings = request.checkSettings ? compareSettings(context, lakeState.history, position) : undefined;
  const reasons = new Map<string, ReconcileReason>([
    ...request.repairs.map(({ table, reason }) => [nameKey(table), reason] as const),
    ...changedByMigration(lakeState, position).map(({ state }) => [nameKey(state), 'columns-changed'] as const),
    ...(settings?.changed ?? []).map(({ state }) => [nameKey(state), 'settings-changed'] as const),
    ...(settings?.added ?? []).map(({ table }) => [nameKey(table), 'first-copy'] as const),
  ]);
  const states = settings?.states ?? position.tables;
  const restated =
    states.length !== position.tables.length || states.some((state, index) => state !== position.tables[index]);
  const target = timeline.snapshots.at(-1) ?? current;
  const anyForced = reasons.size > 0 || !!command;
  if (target === current && !anyForced && !restated && !isMigratedSince(position, lakeState.head)) return undefined;
  // A table renamed on the way keeps the reason that it had under its old name.
  const byId = new Map(
    states.flatMap((state) => (reasons.has(nameKey(state)) ? [[state.id, reasons.get(nameKey(state))] as const] : [])),
  );
  return {
    position,
    states,
    target,
    timeline,
    reshaped:
      target.schemaVersion !== current.schemaVersion ||
      restated ||
      !!settings?.added.length ||
      !!settings?.changed.length,
    forced: (table) =>
      [table, lakeNameOf(table)].some((name) => command?.tables?.includes(displayName(name)))
        ? 'resync'
        : (reasons.get(nameKey(table)) ?? byId.get(table.id)),
    anyForced,
    damaged: request.damaged,
  };
}

async function draft(context: PlanContext, lakeState: LakeState, request: MirrorRequest): Promise<Draft | undefined> {
  const move = await chooseMove(context, lakeState, request);
  if (!move) return undefined;
  const { position, timeline } = move;
  const planned = mirrorIntents(context, lakeState, move);
  for (const { table } of planned.intents) checkTypes(table);
  const to = boundaryOf(move.target);
  const copied = planned.intents.filter(({ kind }) => kind === 'reconcile');
  const contents = await listFiles(lakeState, { from: undefined, to, wanted: copied.map(({ table }) => ({ table })) });
  if (!position || !timeline)
    return { ...planned, lakeState, move, contents, changes: undefined, headCounts: new Map() };
  const deltas = planned.intents.filter((intent) => intent.kind === 'delta');
  const wanted = deltas.map(({ table, before }) => wantedChanges(table, before, timeline));
  const tables = [...planned.untouched, ...deltas.map(({ state }) => state)];
  const { changes, headCounts } = await context.audit.prepare(lakeState, { timeline, tables }, async () => ({
    changes: await listFiles(lakeState, { from: boundaryOf(position), to, wanted }),
  }));
  return { ...planned, lakeState, move, contents, changes, headCounts };
}

/** Plans the net change from the request's position to as far as one batch goes. */
export async function planMirror(context: PlanContext, request: MirrorRequest): Promise<MirrorBatch | undefined> {
  try {
    return await planMove(context, request);
  } catch (error) {
    if (!hasCode(error, 'DELETION_VECTORS') || request.skipToLatest) throw error;
    await context.reader.release();
    return planMove(context, { ...request, skipToLatest: true });
  }
}

async function planMove(context: PlanContext, request: MirrorRequest): Promise<MirrorBatch | undefined> {
  const { lake, reader, audit, log } = context;
  const expected = request.position && { position: request.position, until: request.until, limit: MOST_SNAPSHOTS };
  const planned = await lake.catalog.read(async (view) =>
    draft(context, await readLakeState(lake, view, reader.workspace, expected), request),
  );
  if (!planned) return undefined;
  const { lakeState, move, intents } = planned;
  const lifetimesById = new Map([
    ...(await computeLifetimes(lakeState, planned.contents)),
    ...(planned.changes
      ? await computeLifetimes(lakeState, planned.changes, { timeline: move.timeline, collapse: true })
      : []),
  ]);
  if (request.boundsBytes && move.timeline && intents.every(({ kind }) => kind === 'delta')) {
    const until = mirrorEnd(move.timeline, [...lifetimesById.values()], lake.engine.memory);
    if (until < move.target.id) return reader.release().then(() => planMove(context, { ...request, until }));
  }
  const entries = intents.map((intent) => {
    const lifetimes = lifetimesOf(lifetimesById, intent.table);
    return {
      intent,
      lifetimes,
      state: stateAfter(intent.state, lifetimes, intent.kind === 'delta' ? intent.before : undefined),
    };
  });
  const tables = [...planned.untouched, ...entries.map(({ state }) => state)];

  const inconsistent = entries.filter(({ lifetimes }) => !lifetimes.consistent).map(({ state }) => state);
  const failed = inconsistent.length
    ? inconsistent
    : await audit.failures(planned.headCounts, boundaryOf(move.target), tables);
  if (failed.length) {
    for (const table of failed) {
      log.warn(
        { table: displayName(table), snapshot: move.target.id },
        "The table's changes do not add up to the rows that it has. Reconciling it.",
      );
    }
    await reader.release();
    return planMove(context, {
      ...request,
      repairs: [...request.repairs, ...failed.map((table): Repair => ({ table, reason: 'diverged' }))],
    });
  }

  const damage = move.timeline ? await damageWithin(context, move.timeline, tables) : [];
  const damaged = new Set(damage.map(({ tableId }) => tableId));
  if (
    intents.some((intent) => intent.kind === 'reconcile' && intent.reason === 'rounded' && damaged.has(intent.table.id))
  ) {
    await reader.release();
    return planMove(context, { ...request, damaged: new Set([...(request.damaged ?? []), ...damaged]) });
  }
  warnOfFlushDamage(context, damage);

  const changes = [...planned.drops, ...(await changesOf(context, entries))];
  const steeredBy = request.command?.id ?? request.position?.steeredBy;
  const counted = withShownRows(tables, request.position?.tables ?? [], changes.flatMap(growthOfChange));
  const to: Position = { ...placeOf(lakeState, move.target), tables: counted, ...(steeredBy && { steeredBy }) };
  return { kind: 'mirror', from: request.position, to, head: lakeState.head, changes: changes.filter(hasEffect) };
}

function hasEffect(change: MirrorChange): boolean {
  return (
    change.kind !== 'delta' || change.rows.added + change.rows.removed > 0 || !sameShape(change.previous, change.table)
  );
}
