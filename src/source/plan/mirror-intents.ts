import type { DropChange, ReconcileReason } from '../batch.js';
import { withCounts, type Position, type Snapshot, type TableState } from '../position.js';
import { displayName, nameKey, type Table } from '../schema.js';
import { keyNames, type Selected } from '../shape.js';
import type { Timeline } from '../timeline.js';
import { addsMaskedDefault, canAlter, roundedBy, sameShape, showsOtherwise } from './column-changes.js';
import type { LakeState } from './lake-state.js';
import type { PlanContext } from './plan-context.js';
import { checkExclusions, checkFits, warnOfUnknownColumn } from './settings-check.js';

export type MirrorIntent = Selected &
  (
    | { kind: 'delta'; previous: Table; before: TableState }
    | { kind: 'reconcile'; previous: Table | undefined; reason: ReconcileReason }
  );

/** What is to become of each of a mirror's tables. */
export interface MirrorIntents {
  untouched: TableState[];
  intents: MirrorIntent[];
  drops: DropChange[];
}

export interface MirrorMove {
  position: Position | undefined;
  /** The states of the tables that are still selected. */
  states: TableState[];
  target: Snapshot;
  /** Undefined if the way there is not known, so that every table is reconciled. */
  timeline: Timeline | undefined;
  /** Whether names, columns or settings may differ between the position and the target. */
  reshaped: boolean;
  /** Why a table must be reconciled, whatever the lake did. */
  forced(table: Table): ReconcileReason | undefined;
  /** Whether any table is forced. */
  anyForced: boolean;
  /** The ids of tables that a flush damaged. To take over their rounding would also take over the damage. */
  damaged?: ReadonlySet<number>;
}

function intentFor(
  move: MirrorMove,
  selected: Selected,
  before: TableState,
  previous: Table | undefined,
): MirrorIntent | undefined {
  const { table } = selected;
  const actions = move.timeline?.actionsOn(table.id);
  let reason = move.forced(table);
  if (!previous || !canAlter(previous, table)) reason ??= 'columns-changed';
  else if (showsOtherwise(previous, table) || addsMaskedDefault(previous, table)) reason ??= 'columns-changed';
  if (actions && roundedBy(actions, table).length && !move.damaged?.has(table.id)) reason ??= 'rounded';
  if (reason || !previous) return { ...selected, kind: 'reconcile', previous, reason: reason ?? 'columns-changed' };
  return actions?.size || !sameShape(previous, table) ? { ...selected, kind: 'delta', previous, before } : undefined;
}

function warnOfKeyChange({ log }: PlanContext, previous: Table | undefined, { table, keyProblem }: Selected): void {
  if (keyProblem) log.warn({ table: displayName(table) }, `${keyProblem} The mirror goes on without one.`);
  else if (previous?.key.length && keyNames(previous).toLowerCase() !== keyNames(table).toLowerCase()) {
    log.warn(
      { table: displayName(table) },
      `The key was (${keyNames(previous)}) and is now (${keyNames(table)}). The mirror goes on; check the \`key\` setting.`,
    );
  }
}

/** With the same names and columns, only the tables that snapshots mention cost anything. */
function intentsInPlace({ shape }: PlanContext, { history }: LakeState, move: MirrorMove): MirrorIntents {
  const result: MirrorIntents = { untouched: [], intents: [], drops: [] };
  for (const state of move.states) {
    const table =
      (move.anyForced || move.timeline?.actionsOn(state.id).size) && shape.asStored(history, state, move.target.id);
    const intent = table && intentFor(move, { table, state }, state, table);
    if (intent) result.intents.push(intent);
    else result.untouched.push(state);
  }
  return result;
}

export function mirrorIntents(context: PlanContext, lakeState: LakeState, move: MirrorMove): MirrorIntents {
  if (!move.reshaped) return intentsInPlace(context, lakeState, move);
  const { history } = lakeState;
  const { position, states, target } = move;
  const selected = context.shape.at(history, target.id, states);
  const byName = new Map(states.map((state) => [nameKey(state), state]));
  // A table is renamed in place only if its old name is gone and its new one is new. Otherwise names are followed.
  const vacated = new Map(states.filter((state) => !selected.has(nameKey(state))).map((state) => [state.id, state]));
  // A mirror may ignore case, and would then take the old table for a new one of the same letters.
  const foldedIds = new Map([...selected].map(([name, { table }]) => [name.toLowerCase(), table.id]));
  const movable = (id: number): TableState | undefined => {
    const state = vacated.get(id);
    return state && (foldedIds.get(nameKey(state).toLowerCase()) ?? id) === id ? state : undefined;
  };
  const stored = new Map(position?.tables.map((state) => [nameKey(state), state]));
  const result: MirrorIntents = { untouched: [], intents: [], drops: [] };
  for (const [name, now] of selected) {
    const { table } = now;
    const before = byName.get(name) ?? movable(table.id);
    if (before && !byName.has(name)) vacated.delete(table.id);
    const asStored = before && stored.get(nameKey(before));
    const previous = asStored && position && context.shape.asStored(history, asStored, position.snapshotId);
    if (!position || (!before && move.forced(table) === 'first-copy')) checkFits(context, history, now);
    else warnOfKeyChange(context, previous, now);
    if (before?.id !== table.id) {
      if (!before) checkExclusions(context, history, now);
      if (position) warnOfUnknownColumn(context, history, now);
      const reason = move.forced(table) ?? (before ? 'replaced' : 'new-table');
      result.intents.push({ ...now, kind: 'reconcile', previous: undefined, reason });
      continue;
    }
    const intent = intentFor(move, now, before, previous);
    if (intent) result.intents.push(intent);
    else result.untouched.push(withCounts(now.state, before));
  }
  result.drops = [...vacated.values()].map(({ schema, name }) => ({ kind: 'drop', table: { schema, name } }));
  return result;
}
