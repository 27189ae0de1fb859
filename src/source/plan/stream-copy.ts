import type { StreamBatch, StreamPart } from '../batch.js';
import { computeLifetimes, lifetimesOf } from '../lifetimes/compute.js';
import { listFiles } from '../lifetimes/listing.js';
import type { Position, Snapshot, TableState } from '../position.js';
import { noRows, signed } from '../rows/netting.js';
import { checkTypes } from '../rows/row-reader.js';
import { displayName, nameKey, type Column } from '../schema.js';
import { tableOf } from '../shape.js';
import { stateAfter } from './audit.js';
import { boundaryOf, placeOf, type LakeState } from './lake-state.js';
import type { PlanContext } from './plan-context.js';
import type { PlanRequest } from './request.js';
import { checkFits } from './settings-check.js';
import { deadRowsInSplit, splitIfBig } from './split.js';

/** The part of a plan that runs once the catalog's transaction has ended. */
export type Completion<Result> = () => Promise<Result>;

/** A position at a snapshot, with every selected table's rows counted and none to be copied. */
export async function draftPosition(
  context: PlanContext,
  lakeState: LakeState,
  at: Snapshot,
  earlier: readonly TableState[] = [],
): Promise<Completion<Position>> {
  context.shape.mentionUnmatchedRules(lakeState.history);
  const selected = [...context.shape.at(lakeState.history, at.id, earlier).values()];
  for (const one of selected) checkFits(context, lakeState.history, one);
  const wanted = selected.map(({ table }) => ({ table: { ...table, columns: [] } }));
  const listing = await listFiles(lakeState, { from: undefined, to: boundaryOf(at), wanted });
  return async () => {
    const lifetimesById = await computeLifetimes(lakeState, listing);
    return {
      ...placeOf(lakeState, at),
      tables: selected.map(({ state }) => stateAfter(state, lifetimesOf(lifetimesById, state))),
    };
  };
}

/** Stands for the columns of a table that expiry has removed. */
const UNKNOWN_COLUMN: Column = { id: 0, name: '_', type: 'boolean', initialDefault: null, children: [] };

/** The copy of a table that is gone, in its last columns. */
function emptyCopy({ history }: LakeState, state: TableState, at: Snapshot): StreamPart {
  const end = history.tableVersions.findLast(({ id }) => id === state.id)?.end ?? 0;
  const { id, schema, name } = state;
  const table = tableOf(history, state, Math.min(end - 1, at.id)) ?? {
    id,
    schema,
    name,
    columns: [UNKNOWN_COLUMN],
    key: [],
  };
  const rows = { relation: signed(noRows(table.columns), 1, at.id), added: 0, removed: 0 };
  return { table, rows, isCopy: true, isResync: true };
}

/** Copies the tables that `base` marks for it, at its own snapshot. */
export async function draftCopy(
  context: PlanContext,
  lakeState: LakeState,
  request: PlanRequest,
  { base, at }: { base: Position; at: Snapshot },
): Promise<Completion<StreamBatch>> {
  const { reader, log } = context;
  const isDue = (state: TableState): boolean => state.copy === 'now' || state.copy === 'again';
  const selected = context.shape.at(lakeState.history, at.id, base.tables);
  const due = base.tables.filter(isDue).sort((a, b) => (nameKey(a) < nameKey(b) ? -1 : 1));
  const copies = due.flatMap((state) => {
    const now = selected.get(nameKey(state));
    return now ? [{ ...now, isResync: state.copy === 'again' }] : [];
  });
  const gone = due.filter((state) => state.copy === 'again' && !selected.has(nameKey(state)));
  for (const state of gone)
    log.warn({ table: displayName(state) }, 'The lake no longer has this table, so its copy is empty.');
  for (const copy of copies) checkFits(context, lakeState.history, copy);
  for (const { table } of copies) checkTypes(table);
  const wanted = copies.map(({ table }) => ({ table, deadAtTo: deadRowsInSplit(base, table) }));
  const listing = await listFiles(lakeState, { from: undefined, to: boundaryOf(at), wanted });

  return async () => {
    const lifetimesById = await computeLifetimes(lakeState, listing);
    const ending: TableState[] = [];
    const parts = gone.map((state) => emptyCopy(lakeState, state, at));
    for (const { table, state, isResync } of copies) {
      const lifetimes = lifetimesOf(lifetimesById, table);
      const after = stateAfter(state, lifetimes);
      ending.push(after);
      const rows = { relation: signed(await reader.contents(lifetimes), 1, at.id), added: after.rows, removed: 0 };
      if (after.rows > 0 || isResync) parts.push({ table, rows, isCopy: true, isResync });
    }
    await reader.publish();
    const to: Position = { ...base, tables: [...base.tables.filter((state) => !isDue(state)), ...ending] };
    delete to.split;
    const shapeChanges = copies.map(({ table }) => ({ before: undefined, after: table }));
    const range = { from: request.position, to, head: lakeState.head };
    const batch: StreamBatch = { kind: 'stream', ...range, snapshots: [at], parts, shapeChanges };
    return splitIfBig(batch, request.batchRows, { base, ending });
  };
}
