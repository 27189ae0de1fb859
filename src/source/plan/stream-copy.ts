import type { StreamBatch, StreamPart } from '../batch.js';
import { drawUpLedgers, ledgerOf } from '../lifetimes/draw-up.js';
import { takeSurvey } from '../lifetimes/survey.js';
import type { Position, TableState } from '../position.js';
import { signed } from '../rows/netting.js';
import { checkTypes } from '../rows/row-reader.js';
import type { Snapshot } from '../snapshots.js';
import { displayName, nameKey } from '../tables.js';
import { stateAfter } from './audit.js';
import { boundaryOf, placeOf, type Outlook } from './outlook.js';
import type { PlanContext } from './plan-context.js';
import type { PlanRequest } from './request.js';
import { checkFits } from './settings-check.js';
import { deadRowsInSplit, splitIfBig } from './split.js';

/** The part of a plan that runs once the catalog's transaction has ended. */
export type Completion<Result> = () => Promise<Result>;

/** A position at a snapshot, with every selected table's rows counted and none to be copied. */
export async function draftPosition(
  context: PlanContext,
  outlook: Outlook,
  at: Snapshot,
  earlier: readonly TableState[] = [],
): Promise<Completion<Position>> {
  context.selection.mentionUnmatchedRules(outlook.history);
  const selected = [...context.selection.at(outlook.history, at.id, earlier).values()];
  for (const one of selected) checkFits(context, outlook.history, one);
  const wanted = selected.map(({ table }) => ({ table: { ...table, columns: [] } }));
  const survey = await takeSurvey(outlook, { from: undefined, to: boundaryOf(at), wanted });
  return async () => {
    const ledgers = await drawUpLedgers(outlook, survey);
    return {
      ...placeOf(context.lake, at),
      tables: selected.map(({ state }) => stateAfter(state, ledgerOf(ledgers, state))),
    };
  };
}

/** Copies the tables that `base` marks for it, at its own snapshot. */
export async function draftCopy(
  context: PlanContext,
  outlook: Outlook,
  request: PlanRequest,
  { base, at }: { base: Position; at: Snapshot },
): Promise<Completion<StreamBatch>> {
  const { reader, log } = context;
  const isDue = (state: TableState): boolean => state.copy === 'now' || state.copy === 'again';
  const selected = context.selection.at(outlook.history, at.id, base.tables);
  const due = base.tables.filter(isDue).sort((a, b) => (nameKey(a) < nameKey(b) ? -1 : 1));
  const copies = due.flatMap((state) => {
    const now = selected.get(nameKey(state));
    if (!now)
      log.warn(
        { table: displayName(state) },
        'The lake no longer has this table, so there is nothing to copy. Its earlier events stay.',
      );
    return now ? [{ ...now, isResync: state.copy === 'again' }] : [];
  });
  for (const copy of copies) checkFits(context, outlook.history, copy);
  for (const { table } of copies) checkTypes(table);
  const wanted = copies.map(({ table }) => ({ table, deadAtTo: deadRowsInSplit(base, table) }));
  const survey = await takeSurvey(outlook, { from: undefined, to: boundaryOf(at), wanted });

  return async () => {
    const ledgers = await drawUpLedgers(outlook, survey);
    const ending: TableState[] = [];
    const parts: StreamPart[] = [];
    for (const { table, state, isResync } of copies) {
      const ledger = ledgerOf(ledgers, table);
      const after = stateAfter(state, ledger);
      ending.push(after);
      const rows = { relation: signed(await reader.contents(ledger), 1, at.id), added: after.rows, removed: 0 };
      if (after.rows > 0 || isResync) parts.push({ table, rows, isCopy: true, isResync });
    }
    await reader.publish();
    const to: Position = { ...base, tables: [...base.tables.filter((state) => !isDue(state)), ...ending] };
    delete to.split;
    const shapeChanges = copies.map(({ table }) => ({ before: undefined, after: table }));
    const batch: StreamBatch = {
      kind: 'stream',
      from: request.position,
      to,
      head: outlook.head,
      snapshots: [at],
      parts,
      shapeChanges,
    };
    return splitIfBig(batch, request.batchRows, { base, ending });
  };
}
