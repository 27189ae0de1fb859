import { onSink } from '../../errors/codes.js';
import { LakewakeError } from '../../errors/error.js';
import { FIRST_FORMAT } from '../catalog/format.js';
import type { Head, Position, TableState } from '../position.js';
import { displayName } from '../schema.js';
import type { LakeState } from './lake-state.js';
import type { PlanContext } from './plan-context.js';

/** A migration makes no snapshot, so only the format tells of it. */
export function isMigratedSince(position: Position, head: Head): boolean {
  return (position.lakeFormat ?? FIRST_FORMAT) !== head.format;
}

/** The tables whose delivered rows may read differently since a migration, with the columns. */
export function changedByMigration(
  { head, history }: LakeState,
  position: Position,
): { state: TableState; columns: string[] }[] {
  if (!isMigratedSince(position, head)) return [];
  const { snapshotId } = position.split ?? position;
  const states = new Map([...position.tables, ...(position.split?.tables ?? [])].map((state) => [state.id, state]));
  return [...states.values()].flatMap((state) => {
    const columns = history
      .withRenamedDefaults(state.id, snapshotId)
      .filter(({ id }) => !state.excluded.some(({ columnId }) => columnId === id));
    return columns.length && !state.copy ? [{ state, columns: columns.map(({ name }) => name) }] : [];
  });
}

/** A stream's position under the lake's present format. Values that a migration changed belong to no snapshot. */
export function streamAfterMigration({ log }: PlanContext, lakeState: LakeState, position: Position): Position {
  if (!isMigratedSince(position, lakeState.head)) return position;
  for (const { state, columns } of changedByMigration(lakeState, position)) {
    const table = displayName(state);
    // Its events are ordered by their values, so the point that it had reached no longer means the same.
    if (position.split?.tables.some(({ id }) => id === state.id)) {
      const snapshot = position.split.snapshotId;
      const message = `Snapshot ${snapshot} is half delivered, and the lake's migration has changed values of ${table}.`;
      throw new LakewakeError('CHANGES_MISSING', message, {
        table,
        snapshot,
        remedy: `Run ${onSink(`resync ${table}`)}.`,
      });
    }
    log.warn(
      { table, columns, remedy: `Run \`lakewake resync ${table}\`.` },
      "The lake's migration gave renamed fields their defaults back, so old rows may have other values than were sent. That gives no event.",
    );
  }
  return { ...position, lakeFormat: lakeState.head.format };
}
