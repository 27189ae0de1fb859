import type { StreamBatch, StreamPart } from '../batch.js';
import { computeLifetimes, lifetimesOf } from '../lifetimes/compute.js';
import { listFiles } from '../lifetimes/listing.js';
import { growthOf, type RowLifetimes } from '../lifetimes/row-lifetimes.js';
import type { Position, Snapshot, TableState } from '../position.js';
import { noRows, signed } from '../rows/netting.js';
import { checkTypes } from '../rows/row-reader.js';
import { displayName, nameKey, type Column, type Table } from '../schema.js';
import { stateAfter } from './audit.js';
import { boundaryOf, placeOf, type LakeState } from './lake-state.js';
import type { PlanContext } from './plan-context.js';
import type { PlanRequest } from './request.js';
import { checkFits } from './settings-check.js';
import { shownContents, shownTable, withShownRows, type Contents } from './shown.js';
import { deadRowsInSplit, splitIfBig } from './split.js';

/** The part of a plan that runs once the catalog's transaction has ended. */
export type Completion<Result> = () => Promise<Result>;

async function contentsOf(
  context: PlanContext,
  lifetimesById: Map<number, RowLifetimes>,
  tables: readonly Table[],
): Promise<Contents[]> {
  const whole: Contents[] = [];
  for (const table of tables) {
    const lifetimes = lifetimesOf(lifetimesById, table);
    whole.push({ table, contents: await context.reader.contents(lifetimes), rows: growthOf(lifetimes) });
  }
  await context.reader.publish();
  const shown = [];
  for (const one of whole) shown.push(await shownContents(context, one));
  return shown;
}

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
  // Only its rows tell how many pass a table's filter, and a reader that stores nothing need not know.
  const filtered = selected
    .filter(({ state }) => state.shape?.isFiltered && !context.lenient)
    .map(({ table }) => table);
  for (const table of filtered) checkTypes(table);
  const wanted = selected.map(({ table }) => ({ table: filtered.includes(table) ? table : { ...table, columns: [] } }));
  const listing = await listFiles(lakeState, { from: undefined, to: boundaryOf(at), wanted });
  return async () => {
    const lifetimesById = await computeLifetimes(lakeState, listing);
    for (const { table } of selected) await shownTable(context, table);
    const states = selected.map(({ state }) => stateAfter(state, lifetimesOf(lifetimesById, state)));
    const shown = await contentsOf(context, lifetimesById, filtered);
    return { ...placeOf(lakeState, at), tables: withShownRows(states, [], shown) };
  };
}

/** Stands for the columns of a table that expiry has removed. */
const UNKNOWN_COLUMN: Column = { id: 0, name: '_', type: 'boolean', initialDefault: null, children: [] };

/** The copy of a table that is gone, in its last columns. */
function emptyCopy(
  { shape }: PlanContext,
  { history }: LakeState,
  state: TableState,
  { at, isShaped }: { at: Snapshot; isShaped: boolean },
): StreamPart {
  const end = history.tableVersions.findLast(({ id }) => id === state.id)?.end ?? 0;
  const { id, schema, name } = state;
  // What it was last sent may be hidden by now, so a table that rules shape is given no columns.
  const stored = isShaped || state.shape ? undefined : shape.asStored(history, state, Math.min(end - 1, at.id));
  const table = stored ?? { id, schema, name, columns: [UNKNOWN_COLUMN], key: [] };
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
  const { log } = context;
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
    const isShaped = ({ id }: TableState): boolean =>
      [...selected.values()].some(({ table }) => table.id === id && table.view);
    const parts = gone.map((state) => emptyCopy(context, lakeState, state, { at, isShaped: isShaped(state) }));
    const shown = await contentsOf(
      context,
      lifetimesById,
      copies.map(({ table }) => table),
    );
    for (const [index, { table, contents, rows: added }] of shown.entries()) {
      const { isResync } = copies[index]!;
      const pieceBytes = context.reader.pieceBytesOf(table);
      const rows = { relation: signed(contents, 1, at.id), added, removed: 0, pieceBytes };
      if (added > 0 || isResync) parts.push({ table, rows, isCopy: true, isResync });
    }
    const states = copies.map(({ state }) => stateAfter(state, lifetimesOf(lifetimesById, state)));
    const ending = withShownRows(states, [], shown);
    const to: Position = { ...base, tables: [...base.tables.filter((state) => !isDue(state)), ...ending] };
    delete to.split;
    const shapeChanges = shown.map(({ table }) => ({ before: undefined, after: table }));
    const range = { from: request.position, to, head: lakeState.head };
    const batch: StreamBatch = { kind: 'stream', ...range, snapshots: [at], parts, shapeChanges };
    return splitIfBig(batch, request.batchRows, { base, ending });
  };
}
