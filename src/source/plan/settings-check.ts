import { isDeepStrictEqual } from 'node:util';
import { LakewakeError } from '../../errors/error.js';
import type { SchemaHistory } from '../catalog/schema-history.js';
import { withCounts, type Position, type TableState } from '../position.js';
import { displayName, nameKey } from '../schema.js';
import { refuseMistyped, type Selected } from '../shape.js';
import type { PlanContext } from './plan-context.js';

/** How today's settings differ from those that a position was reached with. */
export interface SettingsChanges {
  /** The position's states less the deselected, with their settings as they are now. */
  states: TableState[];
  added: Selected[];
  changed: { state: TableState; what: 'key' | 'exclusions' | 'shape' }[];
}

/** Refuses settings that do not fit a table which they newly select or describe. */
export function checkFits({ shape, lenient, log }: PlanContext, history: SchemaHistory, selected: Selected): void {
  const table = displayName(selected.table);
  const problem = shape.unknownColumn(history, selected) ?? (lenient ? undefined : selected.keyProblem);
  if (problem) throw new LakewakeError('SETTINGS_INVALID', problem, { table });
  if (selected.keyProblem) log.warn({ table }, selected.keyProblem);
}

/** For a table that was selected before it came or changed, where the lake and not the settings may be the cause. */
export function warnOfUnknownColumn({ shape, log }: PlanContext, history: SchemaHistory, selected: Selected): void {
  const problem = shape.unknownColumn(history, selected);
  if (problem) log.warn({ table: displayName(selected.table) }, problem);
}

/** Refuses a mistyped exclusion, before the first of a table's rows leaves. */
export function checkExclusions({ shape }: PlanContext, history: SchemaHistory, selected: Selected): void {
  const problem = shape.unknownColumn(history, selected, { ofKey: false });
  if (problem) throw new LakewakeError('SETTINGS_INVALID', problem, { table: displayName(selected.table) });
}

function excludedIds({ excluded }: TableState): string {
  return excluded.map(({ columnId }) => columnId).join();
}

export function compareSettings(context: PlanContext, history: SchemaHistory, position: Position): SettingsChanges {
  const { shape, log } = context;
  shape.mentionUnmatchedRules(history);
  const selected = shape.at(history, position.snapshotId, position.tables, { asDelivered: true });
  const changes: SettingsChanges = { states: [], added: [], changed: [] };
  const { snapshotId } = position;
  const isThere = ({ id }: TableState): boolean => history.versionsAt(snapshotId).some((one) => one.id === id);
  for (const state of position.tables) {
    const now = selected.get(nameKey(state));
    selected.delete(nameKey(state));
    if (!shape.selects(state)) {
      log.warn(
        { table: displayName(state) },
        'This table is no longer selected. What the sink has of it stays, and goes stale.',
      );
    } else if (now?.table.id !== state.id || state.copy) {
      // Expiry has removed the table, `rename` has changed, or its settings are taken when it is copied.
      changes.states.push(state);
      if (!state.copy && isThere(state)) changes.changed.push({ state, what: 'shape' });
    } else {
      refuseMistyped(now.table);
      if (now.state.keySetting.join(';') !== state.keySetting.join(';')) checkFits(context, history, now);
      else warnOfUnknownColumn(context, history, now);
      const updated = withCounts(now.state, state);
      changes.states.push(isDeepStrictEqual(updated, state) ? state : updated);
      if (excludedIds(updated) !== excludedIds(state)) changes.changed.push({ state, what: 'exclusions' });
      else if (updated.shape?.digest !== state.shape?.digest) changes.changed.push({ state, what: 'shape' });
      else if (updated.key.join() !== state.key.join()) changes.changed.push({ state, what: 'key' });
    }
  }
  changes.added = [...selected.values()];
  return changes;
}
