import { randomUUID } from 'node:crypto';
import type { SinkSettings } from '../config/settings.js';
import { hasCode } from '../errors/error.js';
import { withKeysBefore } from '../events/before.js';
import { plannerFor } from '../shape/selection.js';
import { Diverged } from '../sinks/sink.js';
import type { Batch } from '../source/batch.js';
import { foldedTable, type Positions } from '../source/behind.js';
import type { Lake } from '../source/lake.js';
import type { Repair } from '../source/plan/mirror-plan.js';
import type { PlanRequest } from '../source/plan/request.js';
import { expired } from '../source/plan/stream-advance.js';
import type { Planner } from '../source/planner.js';
import type { SinkCommand, TableBehind } from '../source/position.js';
import { displayName, type TableName } from '../source/schema.js';
import type { Logger } from '../util/logger.js';

/** A copy of more rows than this would hold the other tables up noticeably. */
const LARGE_COPY_ROWS = 50_000;

/** The tables that a batch copies because they were newly selected or resynced, with their sizes. */
function copiesOf(batch: Batch): { table: TableName; rows: number }[] {
  if (batch.kind === 'stream')
    return batch.parts.flatMap(({ table, rows, isCopy }) => (isCopy ? { table, rows: rows.added } : []));
  return batch.changes.flatMap((change) =>
    change.kind === 'reconcile' && (change.reason === 'first-copy' || change.reason === 'resync')
      ? { table: change.table, rows: change.rowCount }
      : [],
  );
}

export function largeCopiesOf(batch: Batch): TableName[] {
  return copiesOf(batch).flatMap(({ table, rows }) => (rows > LARGE_COPY_ROWS ? table : []));
}

/** Whether a batch leaves a table that it has delivered before to its changes. */
export function sparesSomeTable(batch: Batch): boolean {
  const copied = new Set(copiesOf(batch).map(({ table }) => foldedTable(table)));
  return !!batch.from?.tables.some((state) => !state.copy && !copied.has(foldedTable(state)));
}

function isUnsentFirstCopy(batch: Batch): boolean {
  if (batch.kind !== 'stream' || batch.split?.resumeAt?.part || batch.split?.resumeAt?.events) return false;
  return batch.parts.length > 0 && batch.parts.every(({ isCopy, isResync }) => isCopy && !isResync);
}

/** Plans and applies a batch, and does so again with a reconcile for each table that turns out to have diverged. */
export async function withRepairs<Result>(
  log: Logger,
  deliver: (repairs: Diverged[]) => Promise<Result>,
): Promise<Result> {
  for (const repairs: Diverged[] = []; ;) {
    try {
      return await deliver(repairs);
    } catch (error) {
      if (!(error instanceof Diverged)) throw error;
      const table = displayName(error.table);
      if (repairs.some((earlier) => displayName(earlier.table) === table)) throw error;
      if (error.reason === 'diverged') log.warn({ table }, `${error.message} Reconciling the table.`);
      repairs.push(error);
    }
  }
}

/** Plans a sink's batches: those of most tables with one planner, and those of a table behind with another. */
export class BatchPlanner {
  readonly #main: Planner;
  #aside: Planner | undefined;
  #tableAside = '';

  constructor(
    private readonly lake: Lake,
    private readonly sink: SinkSettings,
    private readonly log: Logger,
    private readonly positions: () => Positions,
  ) {
    this.#main = this.#planner((table) => !positions().find(table));
  }

  /** Tables in `repairs` are reconciled. */
  forMain(
    request: Pick<PlanRequest, 'until' | 'command' | 'pinnedSnapshotId'>,
    repairs: readonly Repair[] = [],
  ): Promise<Batch | undefined> {
    return this.#plan(this.#main, { ...request, position: this.positions().main }, repairs);
  }

  /** Takes a table as far as `until`, or else the head. It ends the validity of the last such batch. */
  async forTableBehind(
    { table, position, command }: TableBehind,
    until: number | undefined,
    repairs: readonly Repair[] = [],
  ): Promise<Batch | undefined> {
    const { driver, start } = this.sink;
    this.#tableAside = foldedTable(table);
    const planner = (this.#aside ??= this.#planner((other) => foldedTable(other) === this.#tableAside));
    planner.auditAfresh();
    const reconcile = (id: string): SinkCommand =>
      until === undefined ? { id, kind: 'resync' } : { id, kind: 'rewind', snapshotId: until };
    const request = {
      position,
      until,
      command: command && driver.kind === 'mirror' ? reconcile(command.id) : command,
      start: driver.kind === 'stream' && start === 'earliest' ? start : 'copy',
      ...(driver.batchRows && { batchRows: Math.min(driver.batchRows, LARGE_COPY_ROWS) }),
    } as const;
    try {
      const batch = await this.#plan(planner, request, repairs);
      // Taken at a later snapshot, the copy has the rows that were mended meanwhile.
      if (!batch || !isUnsentFirstCopy(batch)) return batch;
      // Where delivery is at least once, part of it may have arrived all the same.
      const again = driver.keepsOffsetInLake && ({ command: { id: randomUUID(), kind: 'resync' } } as const);
      if (request.start === 'earliest' || !(position || again)) return batch;
      const later = await this.#plan(planner, { ...request, ...again, position: undefined }, repairs);
      return later && { ...later, from: position };
    } catch (error) {
      if (!hasCode(error, 'POINT_UNKNOWN')) throw error;
      if (driver.kind === 'stream' && command?.kind === 'rewind')
        throw expired(command.snapshotId, `${table} cannot be rewound to it`, table);
      // The others' snapshot has just expired, and they will move on from it.
      return undefined;
    }
  }

  /** Call it when a table has joined the others. */
  auditAfresh(): void {
    this.#main.auditAfresh();
  }

  #planner(covers: (table: TableName) => boolean): Planner {
    const subset = { covers, exclusions: () => this.positions().exclusions };
    return plannerFor(this.lake, this.sink.tables, { log: this.log, subset });
  }

  async #plan(
    planner: Planner,
    given: Pick<PlanRequest, 'position'> & Partial<PlanRequest>,
    repairs: readonly Repair[],
  ): Promise<Batch | undefined> {
    const { driver, start, before, settle, onNewDefault = 'warn' } = this.sink;
    const { batchRows, checksDeletes } = driver;
    // With `settle`, a load in several commits arrives as one, unless that has proved too large.
    const boundsBytes = driver.boundsBytes && (!settle || this.lake.engine.memory.frugality > 0);
    const request = { start, batchRows, checksDeletes, boundsBytes, onNewDefault, ...given };
    if (driver.kind === 'mirror') return planner.planMirror(request, repairs);
    const batch = await planner.planStream(request);
    return batch && [before, driver.before].includes('key') ? withKeysBefore(this.lake.engine, batch) : batch;
  }
}
