import type { DeltaChange, MirrorChange, ReconcileChange } from '../../source/batch.js';
import type { TableName } from '../../source/schema.js';
import type { ColumnStep } from './column-steps.js';

/** What becomes of a mirror's table when the lake drops it. */
export type OnDrop = 'drop' | 'keep';

/** The remedy for what users lose with a dropped table. */
export const KEEP_DROPPED = 'If a job drops this table and makes it again, give the sink `on_drop: keep`.';

/** How many rows the database itself says that it wrote. */
export interface Written {
  added: number;
  removed: number;
}

/**
 * What a database must do to be a mirror, inside one open transaction. Names are the lake's. No method drops a
 * table that lakewake did not create, or takes one over unasked: it throws `SINK_TABLE_EXISTS`.
 */
export interface MirrorDialect {
  /** Gives `kept` for a table that was adopted. */
  dropTable(table: TableName): Promise<'kept' | void>;
  /** Replaces a table of the new name that lakewake made and kept. */
  renameTable(from: TableName, to: TableName): Promise<void>;
  /** Types only widen here. Throws `Diverged` if the columns cannot be changed in place. */
  alterColumns(change: DeltaChange, steps: ColumnStep[]): Promise<void>;
  /** Removes rows, then adds rows. If some to remove are not there, it may leave the rest undone. */
  changeRows(change: DeltaChange): Promise<Written>;
  /** Makes the table equal to `contents`, whatever it held. `rows` is how many it then has. */
  reconcile(change: ReconcileChange): Promise<Written & { rows: number }>;
  /** Gives the database's own error a code, with the key or the cell that is to blame. Others pass unchanged. */
  explain(error: unknown, change: MirrorChange, snapshot: number): unknown;
  /** How much of the statement in hand is done, from 0 to 1. */
  shareDone(): number;
}
