import type { DeltaChange, MirrorBatch, ReconcileChange } from '../../source/batch.js';
import { displayName, nameKey, type TableName } from '../../source/tables.js';
import type { EventCount, SinkContext } from '../sink.js';

/** What becomes of a mirror's table when the lake drops it. */
export type OnDrop = 'drop' | 'keep';

/**
 * What a database must do to be a mirror, inside one open transaction. Names are the lake's. No method takes over
 * or drops a table that lakewake did not create: it throws `SINK_TABLE_EXISTS`.
 */
export interface MirrorTransaction {
  dropTable(table: TableName): Promise<void>;
  /** Replaces a table of the new name that lakewake made and kept. */
  renameTable(from: TableName, to: TableName): Promise<void>;
  /**
   * Brings the columns and key from `previous` to `table`, then removes rows, then adds rows. Types only widen here.
   * Throws `Diverged` if a row to remove is not there, or if the columns cannot be changed in place.
   */
  applyDelta(change: DeltaChange): Promise<void>;
  /** Makes the table equal to `contents`, whatever it held, and says how many rows that took. */
  reconcile(change: ReconcileChange): Promise<{ added: number; removed: number }>;
}

/** The rows that a batch will write, to measure progress against. */
export function rowsToWrite(change: DeltaChange | ReconcileChange): number {
  return change.kind === 'delta' ? change.rows.added + change.rows.removed : change.rowCount;
}

/** Applies a batch's changes in an order in which no name is taken twice. */
export async function applyChanges(
  mirror: MirrorTransaction,
  batch: MirrorBatch,
  context: SinkContext,
  onDrop: OnDrop,
): Promise<EventCount[]> {
  const counts: EventCount[] = [];
  for (const change of batch.changes) {
    if (change.kind !== 'drop') continue;
    const table = displayName(change.table);
    if (onDrop === 'drop') await mirror.dropTable(change.table);
    context.log.info(
      { table },
      onDrop === 'drop' ? 'Dropping a table, as the lake did' : 'Keeping a table that the lake dropped',
    );
  }
  let rowsDone = 0;
  for (const change of batch.changes) {
    if (change.kind === 'drop') continue;
    if (change.previous && nameKey(change.previous) !== nameKey(change.table)) {
      await mirror.renameTable(change.previous, change.table);
    }
    const table = displayName(change.table);
    if (change.kind === 'delta') {
      await mirror.applyDelta(change);
      counts.push({ table, op: 'd', count: change.rows.removed }, { table, op: 'c', count: change.rows.added });
    } else {
      const { added, removed } = await mirror.reconcile(change);
      const op = change.reason === 'first-copy' ? 'r' : 'c';
      counts.push({ table, op: 'd', count: removed }, { table, op, count: added });
    }
    context.onProgress((rowsDone += rowsToWrite(change)));
  }
  return counts.filter(({ count }) => count > 0);
}
