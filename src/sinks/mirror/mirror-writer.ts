import { LakewakeError } from '../../errors/error.js';
import {
  ownRange,
  type DeltaChange,
  type MirrorBatch,
  type MirrorChange,
  type ReconcileChange,
} from '../../source/batch.js';
import { onFilesOf } from '../../source/rows/file-faults.js';
import { displayName, nameKey } from '../../source/schema.js';
import { requirePlannedRows, withProgress } from '../row-counts.js';
import { Diverged, type EventCount, type SinkContext } from '../sink.js';
import { columnSteps } from './column-steps.js';
import type { MirrorDialect, OnDrop, Written } from './dialect.js';

export function rowsToWrite(change: MirrorChange): number {
  if (change.kind === 'drop') return 0;
  return change.kind === 'delta' ? change.rows.added + change.rows.removed : change.rowCount;
}

export function changesRowsOnly(change: MirrorChange): boolean {
  return (
    change.kind === 'delta' &&
    nameKey(change.previous) === nameKey(change.table) &&
    columnSteps(change.previous.columns, change.table.columns).length === 0
  );
}

/** Applies one batch through a database's dialect, and checks that the database wrote the rows that were planned. */
export class MirrorWriter {
  readonly #written = new Set<MirrorChange>();
  #rowsDone = 0;

  constructor(
    private readonly dialect: MirrorDialect,
    private readonly batch: MirrorBatch,
    private readonly context: SinkContext,
  ) {}

  /** Drops come first, so that no name is taken twice. Changes that lock readers out come last, and so are brief. */
  async write(onDrop: OnDrop): Promise<EventCount[]> {
    const { changes } = this.batch;
    for (const change of changes.filter(({ kind }) => kind === 'drop')) {
      const isKept = onDrop === 'keep' || (await this.onTable(change, () => this.dialect.dropTable(change.table)));
      const message = isKept ? 'Keeping a table that the lake dropped' : 'Dropping a table, as the lake did';
      this.context.log.info({ table: displayName(change.table) }, message);
    }
    const counts: EventCount[] = [];
    for (const change of changes.toSorted((a, b) => Number(changesRowsOnly(b)) - Number(changesRowsOnly(a)))) {
      if (change.kind === 'drop') continue;
      const { added, removed } = await this.onTable(change, () => this.#apply(change));
      const table = displayName(change.table);
      const op = change.kind === 'reconcile' && change.reason === 'first-copy' ? 'r' : 'c';
      counts.push({ table, op: 'd', count: removed }, { table, op, count: added });
    }
    return counts.filter(({ count }) => count > 0);
  }

  /** Runs one table's work, with its progress reported and its errors explained. */
  async onTable<Result>(change: MirrorChange, work: () => Promise<Result>): Promise<Result> {
    const snapshot = ownRange(this.batch).to.snapshotId;
    const rows = this.#written.has(change) ? 0 : rowsToWrite(change);
    const progress = { rowsDone: this.#rowsDone, rows, shareDone: () => this.dialect.shareDone() };
    try {
      const result = await onFilesOf(change.table, withProgress(this.context, progress, work));
      this.#written.add(change);
      this.#rowsDone += rows;
      return result;
    } catch (thrown) {
      const error = await this.dialect.explain(thrown, change, snapshot);
      if (error instanceof LakewakeError && error.scope === 'table') error.context.table ??= displayName(change.table);
      if (error instanceof LakewakeError && error.context.table) error.context.snapshot ??= snapshot;
      throw error;
    }
  }

  async #apply(change: DeltaChange | ReconcileChange): Promise<Written> {
    const { table, previous } = change;
    if (previous && nameKey(previous) !== nameKey(table)) await this.dialect.renameTable(previous, table);
    if (change.kind === 'reconcile') {
      const written = await this.dialect.reconcile(change);
      requirePlannedRows(table, written.rows, change.rowCount);
      return written;
    }
    const steps = columnSteps(change.previous.columns, table.columns);
    if (steps.length) await this.dialect.alterColumns(change, steps);
    const written = await this.dialect.changeRows(change);
    if (written.removed !== change.rows.removed)
      throw new Diverged(table, `The mirror of ${displayName(table)} lacks a row that the lake removed or changed.`);
    requirePlannedRows(table, written.added, change.rows.added);
    return written;
  }
}
