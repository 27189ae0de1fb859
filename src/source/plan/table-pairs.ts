import { LakewakeError } from '../../errors/error.js';
import type { SchemaHistory } from '../catalog/schema-history.js';
import { withCounts, type TableState } from '../position.js';
import { displayName, nameKey } from '../schema.js';
import { keyNames } from '../shape.js';
import { sameShape } from './column-changes.js';
import type { Span, TablePair } from './differences.js';
import type { PlanContext } from './plan-context.js';
import { checkExclusions, warnOfUnknownColumn } from './settings-check.js';

export interface TablePairs {
  /** The names under which something may have changed, in order. */
  touched: TablePair[];
  untouched: TableState[];
}

function checkKey({ lenient, log }: PlanContext, { before, after }: TablePair, snapshot: number): void {
  if (!after) return;
  const table = displayName(after.table);
  const [was, is] = [before?.table, after.table].map((one) => (one ? keyNames(one) : 'none'));
  const changed =
    before?.table.key.length &&
    was !== is &&
    `The key of ${table} was (${was}), and in snapshot ${snapshot} becomes (${is}).`;
  const problem = changed || after.keyProblem;
  if (!problem) return;
  if (!lenient)
    throw new LakewakeError('KEY_CHANGED', problem, { table, snapshot, column: before?.table.key[0]?.name });
  log.warn({ table, snapshot }, problem);
}

/** Pairs each name's table at the start of a span with its table at the end. States that await a copy sit out. */
export function pairTables(
  context: PlanContext,
  history: SchemaHistory,
  move: { states: readonly TableState[]; span: Span; reshaped: boolean },
): TablePairs {
  const { from, to, timeline } = move.span;
  const result: TablePairs = { touched: [], untouched: [] };
  const selected = move.reshaped ? context.shape.at(history, to.snapshotId, move.states) : undefined;
  for (const state of move.states) {
    const now = selected?.get(nameKey(state));
    selected?.delete(nameKey(state));
    const hasActions = timeline.actionsOn(state.id).size > 0;
    if (state.copy || (!selected && !hasActions)) {
      result.untouched.push(state);
      continue;
    }
    const table = context.shape.asStored(history, state, from.snapshotId);
    const after = selected ? now : table && { table, state };
    if (!hasActions && table && after?.table.id === table.id && sameShape(table, after.table))
      result.untouched.push(withCounts(after.state, state));
    else if (table || after) result.touched.push({ before: table && { table, state }, after });
  }
  for (const after of selected?.values() ?? []) {
    checkExclusions(context, history, after);
    warnOfUnknownColumn(context, history, after);
    result.touched.push({ before: undefined, after });
  }
  if (selected) for (const pair of result.touched) checkKey(context, pair, to.snapshotId);
  const nameOf = ({ before, after }: TablePair): string =>
    nameKey((after ?? before)?.table ?? { schema: '', name: '' });
  result.touched.sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
  return result;
}
