import { LakewakeError } from '../../errors/error.js';
import type { StreamBatch } from '../batch.js';
import { growthOf } from '../lifetimes/ledger.js';
import { lostDates } from '../lifetimes/lost-dates.js';
import type { Position, TableState } from '../position.js';
import type { Snapshot } from '../snapshots.js';
import { displayName } from '../tables.js';
import { failingCensus, stateAfter, surveyCensus } from './audit.js';
import { roundedBy } from './column-changes.js';
import { account, partsOf, shapeChangesOf, surveySuccessions, type Accounted, type Span } from './differences.js';
import { boundaryOf, placeOf, type Ahead, type Outlook } from './outlook.js';
import type { PlanContext } from './plan-context.js';
import type { PlanRequest } from './request.js';
import { deadRowsInSplit, splitIfBig } from './split.js';
import type { Completion } from './stream-copy.js';
import { chooseSnapshots, DEFAULT_BATCH_ROWS, endWithin } from './stream-span.js';
import { successionsOf } from './successions.js';

/** The batch had too many rows, and is to be planned again up to this snapshot. */
export interface Shorten {
  until: number;
}

export function expired(snapshot: number, consequence: string, table?: string): LakewakeError {
  return new LakewakeError(
    'SNAPSHOT_EXPIRED',
    `Snapshot ${snapshot}, which this stream needs, has expired, and ${consequence}.`,
    { snapshot, table },
  );
}

function changesMissing(state: TableState, snapshot: number): LakewakeError {
  const table = displayName(state);
  return new LakewakeError(
    'CHANGES_MISSING',
    `The changes of ${table} up to snapshot ${snapshot} do not add up to the rows that the lake has.`,
    { table, snapshot, remedy: `Run \`lakewake resync ${table}\`.` },
  );
}

/**
 * With the position's own snapshot gone, deletes may be gone too. None is if every row that the stream knew is still
 * there to be counted. A snapshot right after it that only rewrites a table has the same rows, and can stand in.
 */
async function draftProof(outlook: Outlook, base: Position, span: Span): Promise<Completion<TableState[]>> {
  const { timeline, from, to } = span;
  const states = base.tables.filter((state) => !state.copy);
  const compacted = states.filter(
    (state) => timeline.onlyCompacts(to.snapshotId, state.id) && timeline.actionsOn(state.id).has('rewrite_delete'),
  );
  const others = states.filter((state) => !compacted.includes(state));
  const [atStart, atEnd] = [await surveyCensus(outlook, from, others), await surveyCensus(outlook, to, compacted)];
  return async () => {
    const lost = [
      ...(await failingCensus(outlook, atStart, others)),
      ...(await failingCensus(outlook, atEnd, compacted)),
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

function endingState({ before, after, changes, come }: Accounted): TableState[] {
  const ledger = changes ?? come;
  return after && ledger ? [stateAfter(after.state, ledger, changes && before?.state)] : [];
}

function isSound({ before, changes, gone, come }: Accounted): boolean {
  return (
    [changes, gone, come].every((ledger) => ledger?.consistent ?? true) &&
    (!gone || growthOf(gone) === before?.state.rows)
  );
}

function warnOfRounding({ log }: PlanContext, { timeline }: Span, accounted: readonly Accounted[]): void {
  for (const { after, changes } of accounted) {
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
  outlook: Outlook,
  request: PlanRequest,
  { base, current, timeline: ahead }: Ahead & { base: Position },
): Promise<Completion<StreamBatch | Shorten>> {
  const { reader, audit, log } = context;
  const from = boundaryOf(base);
  const limit = request.batchRows ?? DEFAULT_BATCH_ROWS;
  const tableIds = base.tables.map(({ id }) => id);
  const timeline = await chooseSnapshots(
    outlook,
    { from, schemaVersion: current?.schemaVersion, timeline: ahead },
    { tableIds, rows: limit },
  );
  const target = timeline.snapshots.at(-1) as Snapshot;
  const span: Span = { from, to: boundaryOf(target), timeline, counted: true };
  const reshaped = target.schemaVersion !== current?.schemaVersion;
  const prove = current ? undefined : await draftProof(outlook, base, span);
  const { touched, untouched } = successionsOf(context, outlook.history, { states: base.tables, span, reshaped });
  for (const one of touched) one.deadAtEnd = one.after && deadRowsInSplit(base, one.after.table);
  const surveys = await surveySuccessions(outlook, span, touched);
  const continuing = [...untouched.filter(({ copy }) => !copy), ...surveys.changes.tables.map(({ table }) => table)];
  const headCounts = await audit.prepare(outlook, surveys.changes, timeline, continuing);

  return async () => {
    const proven = (await prove?.()) ?? [];
    if (prove)
      log.warn(
        { snapshot: base.snapshotId },
        `Snapshot ${base.snapshotId} has expired, but no change went with it. Going on.`,
      );
    const changed = touched.filter(({ before }) => !before || !proven.includes(before.state));
    const accounted = await account(outlook, span, surveys, changed, { collapse: false });
    const until = endWithin(timeline, accounted, limit);
    if (until < target.id) return { until };

    const ending = accounted.flatMap(endingState);
    const tables = [...untouched, ...proven, ...ending];
    const unsound = accounted.find((one) => !isSound(one));
    const [failed] = unsound
      ? [(unsound.before ?? unsound.after)?.state]
      : await audit.failures(
          headCounts,
          span.to,
          tables.filter(({ copy }) => !copy),
        );
    const merged = unsound?.changes?.mergedVector;
    if (failed) throw merged ? lostDates(failed, merged) : changesMissing(failed, target.id);
    warnOfRounding(context, span, accounted);

    const isAtHead = target.id === outlook.head.id;
    const to: Position = {
      ...placeOf(outlook, target),
      tables: tables.map((state) => (state.copy && isAtHead ? { ...state, copy: 'again' } : state)),
      ...(base.steeredBy && { steeredBy: base.steeredBy }),
    };
    const parts = await partsOf(reader, span, accounted, { collapse: false });
    const snapshots = [...timeline.snapshots];
    const batch: StreamBatch = {
      kind: 'stream',
      from: request.position,
      to,
      head: outlook.head,
      snapshots,
      parts,
      shapeChanges: shapeChangesOf(changed),
    };
    return splitIfBig(batch, request.batchRows, { base, ending });
  };
}
