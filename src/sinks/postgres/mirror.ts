import { hasCode, LakewakeError } from '../../errors/error.js';
import type { DeltaChange, MirrorBatch, MirrorChange, ReconcileChange } from '../../source/batch.js';
import type { Position } from '../../source/position.js';
import { displayName, nameKey, type Table, type TableName } from '../../source/tables.js';
import { applyChanges, rowsToWrite, type MirrorTransaction } from '../mirror/apply-changes.js';
import { columnSteps } from '../mirror/column-steps.js';
import type { EventCount } from '../sink.js';
import { moveTable } from './ddl.js';
import { explainPostgres } from './explain-postgres.js';
import { blame } from './faults.js';
import { copyDigest, discardCopy, publishCopy, stageCopy, stagedCopies, type StagedCopy } from './first-copy.js';
import { MirrorTables } from './mirror-tables.js';
import { assertNamesFit, mirrorPlace, mirrorSchema, quoted } from './names.js';
import type { Writer } from './open.js';
import { findOwn, ownTables, sharedPlace } from './registry.js';
import type { Store } from './store.js';
import type { Workspace } from './workspace.js';

/** Such changes go first, so that the locks which shut readers out are taken late and held briefly. */
function changesRowsOnly(change: MirrorChange): boolean {
  return (
    change.kind === 'delta' &&
    nameKey(change.previous) === nameKey(change.table) &&
    columnSteps(change.previous.columns, change.table.columns).length === 0
  );
}

/** Keeps tables in Postgres equal to the lake. A crash leaves the last commit, and perhaps staged tables of a first copy. */
export class PostgresMirror implements Writer<MirrorBatch> {
  readonly position: Position | undefined;
  readonly pinnedSnapshotId: number | undefined;
  readonly #workspace: Workspace;
  readonly #store: Store;

  private constructor(workspace: Workspace, store: Store, position: Position | undefined, pinned: number | undefined) {
    this.#workspace = workspace;
    this.#store = store;
    this.position = position;
    this.pinnedSnapshotId = pinned;
  }

  static async open(workspace: Workspace, store: Store, position: Position | undefined): Promise<PostgresMirror> {
    const pinned = await store.transaction(async () => {
      // The tables follow a change of `schemas`.
      for (const { place, table } of await ownTables(workspace)) {
        if (!table || place.schema === mirrorSchema(table.schema, workspace.settings)) continue;
        const to = mirrorPlace(table, workspace.settings);
        if (!(await findOwn(workspace, to, table))) await moveTable(workspace, place, to);
      }
      return position ? undefined : (await stagedCopies(workspace))[0]?.snapshotId;
    });
    return new PostgresMirror(workspace, store, position, pinned);
  }

  async apply(batch: MirrorBatch): Promise<EventCount[]> {
    const workspace = this.#workspace;
    const copies = batch.from ? new Map<ReconcileChange, StagedCopy>() : await this.#stageFirstCopy(batch);
    const tables = new MirrorTables(workspace);
    let rowsDone = [...copies.keys()].reduce((sum, change) => sum + change.rowCount, 0);
    const writing = async <Result>(
      change: DeltaChange | ReconcileChange,
      work: () => Promise<Result>,
    ): Promise<Result> => {
      workspace.advance(rowsDone, rowsToWrite(change));
      const result = await this.#explaining(batch, change, work);
      workspace.advance((rowsDone += rowsToWrite(change)));
      return result;
    };
    const naming = (table: TableName, work: Promise<void>): Promise<void> =>
      work.catch((error: unknown) => {
        throw explainPostgres(error, { table: displayName(table), snapshot: batch.to.snapshotId });
      });
    const mirror: MirrorTransaction = {
      dropTable: (table) => naming(table, tables.dropTable(table)),
      renameTable: (from, to) => naming(from, tables.renameTable(from, to)),
      applyDelta: (change) => writing(change, () => tables.applyDelta(change)),
      reconcile: async (change) => {
        const copy = copies.get(change);
        if (!copy) return writing(change, () => tables.reconcile(change));
        await naming(change.table, publishCopy(workspace, copy, change));
        return { added: change.rowCount, removed: 0 };
      },
    };
    const changes = batch.changes.toSorted((a, b) => Number(changesRowsOnly(b)) - Number(changesRowsOnly(a)));
    const context = { ...workspace.context, onProgress: () => undefined };
    return this.#store.transaction(
      () => applyChanges(mirror, { ...batch, changes }, context, workspace.settings.on_drop),
      batch,
    );
  }

  /** Copies each new table in a transaction of its own, unless an earlier run did. */
  async #stageFirstCopy(batch: MirrorBatch): Promise<Map<ReconcileChange, StagedCopy>> {
    const workspace = this.#workspace;
    const copies = new Map<ReconcileChange, StagedCopy>();
    const toStage: ReconcileChange[] = [];
    await this.#store.transaction(async () => {
      const earlier = new Map((await stagedCopies(workspace)).map((copy) => [copy.digest, copy]));
      const places = new Map<string, Table>();
      for (const change of batch.changes.filter((change) => change.kind === 'reconcile')) {
        const { table } = change;
        const place = mirrorPlace(table, workspace.settings);
        assertNamesFit(table, workspace.settings);
        if (places.has(quoted(place))) throw sharedPlace(place, places.get(quoted(place)), table);
        places.set(quoted(place), table);
        if (await findOwn(workspace, place, table)) continue;
        const copy = earlier.get(copyDigest(workspace, batch, change));
        if (copy && earlier.delete(copy.digest)) copies.set(change, copy);
        else toStage.push(change);
      }
      for (const copy of earlier.values()) await discardCopy(workspace, copy);
    });
    if (copies.size) workspace.context.log.info({ tables: copies.size }, 'Keeping the tables that were copied earlier');
    let rowsDone = [...copies.keys()].reduce((sum, change) => sum + change.rowCount, 0);
    for (const change of toStage) {
      workspace.advance(rowsDone, change.rowCount);
      const stage = (): Promise<StagedCopy> => stageCopy(workspace, batch, change);
      try {
        copies.set(change, await this.#store.transaction(() => this.#explaining(batch, change, stage)));
      } catch (error) {
        // Staged tables pin the copy to their snapshot, where a bad row stays bad however the lake is mended.
        const hasMoved = batch.head.id > batch.to.snapshotId;
        if (hasCode(error, 'VALUE_UNSUPPORTED') || (hasCode(error, 'POSTGRES_KEY_VIOLATED') && hasMoved)) {
          await this.#store.transaction(async () => {
            for (const copy of copies.values()) await discardCopy(workspace, copy);
          });
        }
        throw error;
      }
      workspace.advance((rowsDone += change.rowCount));
    }
    return copies;
  }

  /** Runs one table's work. If Postgres refuses it, finds the key or the cell that is to blame. */
  async #explaining<Result>(
    batch: MirrorBatch,
    change: DeltaChange | ReconcileChange,
    work: () => Promise<Result>,
  ): Promise<Result> {
    const snapshot = batch.to.snapshotId;
    try {
      return await work().catch((error: unknown) => blame(this.#workspace, change, snapshot, error));
    } catch (error) {
      if (error instanceof LakewakeError && error.context.table) error.context.snapshot ??= snapshot;
      throw explainPostgres(error, { table: displayName(change.table), snapshot });
    }
  }
}
