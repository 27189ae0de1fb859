import { onSink } from '../../errors/codes.js';
import { LakewakeError } from '../../errors/error.js';
import type { StreamBatch } from '../batch.js';
import { lostDates } from '../lifetimes/lost-dates.js';
import { growthOf } from '../lifetimes/row-lifetimes.js';
import { awaitingCopy, type Position, type Snapshot, type TableState } from '../position.js';
import { displayName, nameKey } from '../schema.js';
import { failingCensus, listForCensus, stateAfter } from './audit.js';
import { streamEnd } from './batch-bytes.js';
import { roundedBy } from './column-changes.js';
import {
  computePairs,
  listPairs,
  partsOf,
  shapeChangesOf,
  staysSame,
  type PairLifetimes,
  type Span,
} from './differences.js';
import { damageWithin, warnOfFlushDamage } from './flush-damage.js';
import { boundaryOf, placeOf, type Ahead, type LakeState } from './lake-state.js';
import { deletedLiveKeys } from './live-keys.js';
import { noteNewDefaults } from './new-defaults.js';
import type { PlanContext } from './plan-context.js';
import type { PlanRequest } from './request.js';
import { withShownRows } from './shown.js';
import { deadRowsInSplit, splitIfBig } from './split.js';
import type { Completion } from './stream-copy.js';
import { chooseSnapshots, DEFAULT_BATCH_ROWS, endWithin } from './stream-span.js';
import { pairTables } from './table-pairs.js';

/** The batch had too many rows or bytes, and is to be planned again up to this snapshot. */
export interface Shorten {
  until: number;
}

export function expired(snapshot: number, consequence: string, table?: string): LakewakeError {
  const message = `Snapshot ${snapshot}, which this stream needs, has expired, and ${consequence}.`;
  return new LakewakeError('SNAPSHOT_EXPIRED', message, { snapshot, table });
}

function changesMissing(state: TableState, snapshot: number): LakewakeError {
  const table = displayName(state);
  const message = `The changes of ${table} up to snapshot ${snapshot} do not add up to the rows that the lake has.`;
  return new LakewakeError('CHANGES_MISSING', message, {
    table,
    snapshot,
    remedy: `Run ${onSink(`resync ${table}`)}.`,
  });
}

/**
 * With the position's own snapshot gone, deletes may be gone too. None is if every row that the stream knew is still
 * there to be counted. A snapshot right after it that only rewrites a table has the same rows, and can stand in.
 */
async function draftProof(lakeState: LakeState, base: Position, span: Span): Promise<Completion<TableState[]>> {
  const { timeline, from, to } = span;
  const states = base.tables.filter((state) => !state.copy);
  const compacted = states.filter(
    (state) => timeline.onlyCompacts(to.snapshotId, state.id) && timeline.actionsOn(state.id).has('rewrite_delete'),
  );
  const others = states.filter((state) => !compacted.includes(state));
  const [atStart, atEnd] = [
    await listForCensus(lakeState, from, others),
    await listForCensus(lakeState, to, compacted),
  ];
  return async () => {
    const lost = [
      ...(await failingCensus(lakeState, atStart, others)),
      ...(await failingCensus(lakeState, atEnd, compacted)),
    ];
    if (lost[0])
      throw expired(
        base.snapshotId,
        `changes of ${lost.map(displayName).join(', ')} went with it`,
        displayName(lost[0]),
      );
    return compacted;
  };
}

function endingState({ before, after, changes, come }: PairLifetimes): TableState[] {
  const lifetimes = changes ?? come;
  return after && lifetimes ? [stateAfter(after.state, lifetimes, changes && before?.state)] : [];
}

function isSound({ before, changes, gone, come }: PairLifetimes): boolean {
  return (
    [changes, gone, come].every((lifetimes) => lifetimes?.consistent ?? true) &&
    (!gone || growthOf(gone) === before?.state.rows)
  );
}

function warnOfRounding({ log }: PlanContext, { timeline }: Span, computed: readonly PairLifetimes[]): void {
  for (const { after, changes } of computed) {
    const rounded = after && changes?.files.length ? roundedBy(timeline.actionsOn(after.table.id), after.table) : [];
    const columns = rounded.map(({ name }) => name);
    if (!after || columns.length === 0) continue;
    log.warn(
      { table: displayName(after.table), columns },
      'Maintenance wrote rows to new files, which may have rounded values in these columns. That gives no event.',
    );
  }
}

/** Plans the changes of the next snapshots after `base`, of which there is at least one. */
export async function draftAdvance(
  context: PlanContext,
  lakeState: LakeState,
  request: PlanRequest,
  { base, current, timeline: ahead }: Ahead & { base: Position },
): Promise<Completion<StreamBatch | Shorten>> {
  const { audit, log } = context;
  const from = boundaryOf(base);
  const limit = request.batchRows ?? DEFAULT_BATCH_ROWS;
  const tableIds = base.tables.map(({ id }) => id);
  const timeline = await chooseSnapshots(
    lakeState,
    { from, schemaVersion: current?.schemaVersion, timeline: ahead },
    { tableIds, rows: limit },
  );
  const target = timeline.snapshots.at(-1) as Snapshot;
  const span: Span = { from, to: boundaryOf(target), timeline, counted: true };
  const reshaped = target.schemaVersion !== current?.schemaVersion;
  const prove = current ? undefined : await draftProof(lakeState, base, span);
  const { touched, untouched } = pairTables(context, lakeState.history, { states: base.tables, span, reshaped });
  for (const one of touched) one.deadAtEnd = one.after && deadRowsInSplit(base, one.after.table);
  const same = touched.filter(staysSame).flatMap(({ after }) => after?.table ?? []);
  const continuing = [...untouched.filter(({ copy }) => !copy), ...same];
  const { headCounts, ...listings } = await audit.prepare(lakeState, { timeline, tables: continuing }, () =>
    listPairs(lakeState, span, touched),
  );

  return async () => {
    const proven = (await prove?.()) ?? [];
    if (prove)
      log.warn(
        { snapshot: base.snapshotId },
        `Snapshot ${base.snapshotId} has expired, but no change went with it. Going on.`,
      );
    const changed = touched.filter(({ before }) => !before || !proven.includes(before.state));
    const computed = await computePairs(lakeState, span, listings, changed, { collapse: false });
    const tablesRead = computed.flatMap(({ changes }) => changes ?? []);
    const { memory } = context.lake.engine;
    const until = Math.min(endWithin(timeline, computed, limit), streamEnd(timeline, tablesRead, memory));
    if (until < target.id) return { until };

    const ending = computed.flatMap(endingState);
    const tables = [...untouched, ...proven, ...ending];
    const unsound = computed.find((one) => !isSound(one));
    const [failed] = unsound
      ? [(unsound.before ?? unsound.after)?.state]
      : await audit.failures(
          headCounts,
          span.to,
          tables.filter(({ copy }) => !copy),
        );
    const merged = unsound?.changes?.mergedVector;
    if (failed) throw merged ? lostDates(failed, merged) : changesMissing(failed, target.id);
    warnOfRounding(context, span, computed);
    warnOfFlushDamage(context, await damageWithin(context, timeline, ending));

    const parts = await partsOf(context, span, computed, { collapse: false });
    const growths = parts.map(({ table, rows }) => ({ table, by: rows.added - rows.removed }));
    const isAtHead = target.id === lakeState.head.id;
    const resynced = noteNewDefaults(context, request, changed, target.id);
    const to: Position = {
      ...placeOf(lakeState, target),
      tables: withShownRows(tables, base.tables, growths).map((state) =>
        (state.copy && isAtHead) || resynced.has(nameKey(state)) ? awaitingCopy(state, 'again') : state,
      ),
      ...(base.steeredBy && { steeredBy: base.steeredBy }),
    };
    const remaining = new Map(ending.map((state) => [nameKey(state), state.id]));
    for (const part of request.checksDeletes ? parts : []) {
      if (remaining.get(nameKey(part.table)) === part.table.id)
        part.deletedLiveKeys = await deletedLiveKeys(context, lakeState, part, span.to);
    }
    const snapshots = [...timeline.snapshots];
    const range = { from: request.position, to, head: lakeState.head };
    const shapeChanges = await shapeChangesOf(context, changed);
    const batch: StreamBatch = { kind: 'stream', ...range, snapshots, parts, shapeChanges };
    return splitIfBig(batch, request.batchRows, { base, ending });
  };
}
