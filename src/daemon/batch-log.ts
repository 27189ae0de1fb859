import type { SinkRecord } from '../offsets/record.js';
import type { Position } from '../source/position.js';
import { ownRange, type Batch, type ReconcileChange, type ReconcileReason } from '../source/batch.js';
import { displayName } from '../source/schema.js';
import type { Logger } from '../util/logger.js';
import type { Delivered } from './follower.js';

/** Those at `warn` are repairs: the mirror could not be brought forward by the lake's changes alone. */
const RECONCILED: Record<ReconcileReason, [level: 'info' | 'warn', message: string]> = {
  'first-copy': ['info', 'Copied a table'],
  'new-table': ['info', 'Copied a new table'],
  replaced: ['info', 'Reconciled a table that the lake replaced'],
  'settings-changed': ['info', 'Reconciled a table whose key or excluded columns changed'],
  'columns-changed': ['info', 'Reconciled a table whose columns could not be changed in place'],
  resync: ['info', 'Reconciled a table on request'],
  'snapshot-expired': ['warn', "Reconciled a table, because the mirror's snapshot had expired"],
  rounded: ['warn', 'Reconciled a table, because maintenance may have rounded its values'],
  diverged: ['warn', "Reconciled a table that did not match the lake's changes"],
};

export const RECONCILE_REASONS = Object.keys(RECONCILED);

export function reconcilesOf(batch: Batch): ReconcileChange[] {
  return batch.kind === 'mirror' ? batch.changes.filter((change) => change.kind === 'reconcile') : [];
}

export function isRepair(reason: ReconcileReason): boolean {
  return RECONCILED[reason][0] === 'warn';
}

export function logDelivered(log: Logger, { batch, events }: Delivered, tookMs: number): void {
  const snapshot = ownRange(batch).to.snapshotId;
  for (const { table, reason, rowCount } of reconcilesOf(batch)) {
    const [level, message] = RECONCILED[reason];
    log[level]({ table: displayName(table), reason, rows: rowCount, snapshot }, message);
  }
  for (const { table, rows, isCopy } of batch.kind === 'stream' ? batch.parts : []) {
    if (isCopy) log.info({ table: displayName(table), rows: rows.added, snapshot }, 'Copied a table');
  }
  const count = events.reduce((sum, event) => sum + event.count, 0);
  log.debug({ snapshot, events: count, ms: Math.round(tookMs) }, 'Delivered a batch');
}

/** The lake's copy of an offset is written after the sink's commit, so only a command can put it ahead. */
export function warnIfBehindRecord(
  log: Logger,
  position: Position | undefined,
  record: SinkRecord | undefined,
  kind: Batch['kind'],
): void {
  const [snapshot, recorded] = [position?.snapshotId, record?.snapshot_id];
  if (snapshot === undefined || recorded === undefined || snapshot >= recorded) return;
  if (record?.pending && record.pending.id === position?.steeredBy) return;
  const effect = kind === 'stream' ? ', so a consumer that has read the later events gets them again' : '';
  log.warn(
    { snapshot, recorded },
    `The sink's own offset is at snapshot ${snapshot}, and the lake records that it had reached ${recorded}. ` +
      `It was probably restored from a backup, or lost commits in a failover. It goes on from its own offset${effect}.`,
  );
}
