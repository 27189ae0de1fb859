import { hasCode } from '../../errors/error.js';
import type { MirrorBatch, ReconcileChange } from '../../source/batch.js';
import type { Table } from '../../source/schema.js';
import { MirrorWriter } from '../mirror/mirror-writer.js';
import type { EventCount, Sink } from '../sink.js';
import { assertFits, findAdoptable, prepareForAdoption } from './adoption.js';
import { writeComments } from './comments.js';
import { moveTable } from './ddl.js';
import { PostgresDialect } from './dialect.js';
import { copyDigest, discardCopy, stageCopy, stagedCopies, type StagedCopy } from './first-copy.js';
import { leftoversOf, prune } from './leftovers.js';
import { assertNamesFit, mirrorPlace, mirrorSchema, quoted } from './names.js';
import type { Opened } from './open.js';
import { findOwn, ownTables, sharedPlace } from './own-tables.js';
import { blameForeignKey } from './refused-rows.js';
import { ensureSchema } from './store.js';
import { openWorkspace } from './workspace.js';

/** Copies each new table in a transaction of its own, unless an earlier run did. */
async function stageFirstCopy(
  { workspace, store }: Opened,
  batch: MirrorBatch,
  writer: MirrorWriter,
  copies: Map<ReconcileChange, StagedCopy>,
): Promise<void> {
  const toStage: ReconcileChange[] = [];
  await store.transaction(async () => {
    const earlier = new Map((await stagedCopies(workspace)).map((copy) => [copy.digest, copy]));
    const places = new Map<string, Table>();
    for (const change of batch.changes.filter((change) => change.kind === 'reconcile')) {
      const { table } = change;
      const place = mirrorPlace(table, workspace.settings);
      assertNamesFit(table, workspace.settings);
      if (places.has(quoted(place))) throw sharedPlace(place, places.get(quoted(place)), table);
      places.set(quoted(place), table);
      const adoptable = await findAdoptable(workspace, place);
      if (adoptable) await assertFits(workspace, adoptable, table);
      if (adoptable || (await findOwn(workspace, place, table))) continue;
      const copy = earlier.get(copyDigest(workspace, batch, change));
      if (copy && earlier.delete(copy.digest)) copies.set(change, copy);
      else toStage.push(change);
    }
    for (const copy of earlier.values()) await discardCopy(workspace, copy);
  });
  if (copies.size) workspace.context.log.info({ tables: copies.size }, 'Keeping the tables that were copied earlier');
  for (const change of toStage) {
    try {
      const stage = (): Promise<StagedCopy> => stageCopy(workspace, batch, change);
      copies.set(change, await store.transaction(() => writer.onTable(change, stage)));
    } catch (error) {
      // Staged tables pin the copy to their snapshot, where a bad row stays bad however the lake is mended.
      const hasMoved = batch.head.id > batch.to.snapshotId;
      const isBadRow = hasCode(error, 'VALUE_UNSUPPORTED') || (hasCode(error, 'POSTGRES_KEY_VIOLATED') && hasMoved);
      if (isBadRow && !workspace.context.holdsTables) {
        await store.transaction(async () => {
          for (const copy of copies.values()) await discardCopy(workspace, copy);
        });
      }
      throw error;
    }
  }
}

/** Copies or reconciles a table on a connection of its own. */
function backgroundCopies({ workspace, store, target }: Opened): Sink<MirrorBatch>['background'] {
  const { postgres, settings, context } = workspace;
  return {
    // A foreign key, trigger or rule may tie the table to others, and they must then change together.
    accepts: (table) =>
      postgres.transaction(async () => {
        const isTied = `SELECT FROM pg_class WHERE oid = to_regclass($1) AND (relhastriggers OR relhasrules)`;
        return !(await postgres.run(isTied, [quoted(mirrorPlace(table, settings))]));
      }),
    async copy(batch, turns) {
      const second = await openWorkspace(target, { ...context, onProgress: turns.onProgress });
      const writer = new MirrorWriter(new PostgresDialect(second), batch, second.context);
      try {
        // Another table of a new schema would wait for this transaction, and that for its turn.
        for (const { table } of batch.changes.filter((change) => change.kind === 'reconcile')) {
          assertNamesFit(table, settings);
          await second.postgres.transaction(() => ensureSchema(second.postgres, mirrorPlace(table, settings).schema));
        }
        return await store.inBackground(second.postgres, { reached: batch.to, turns }, () =>
          writer.write(settings.on_drop),
        );
      } finally {
        await second.close();
      }
    },
  };
}

/** Keeps tables in Postgres equal to the lake. A crash leaves the last commit, and perhaps staged tables of a first copy. */
export async function openMirror(opened: Opened): Promise<Omit<Sink<MirrorBatch>, 'close'>> {
  const { workspace, store, position } = opened;
  if (workspace.settings.adopt) await store.transaction(() => prepareForAdoption(workspace));
  const pinnedSnapshotId = await store.transaction(async () => {
    // The tables follow a change of `schemas`.
    for (const { place, table } of await ownTables(workspace)) {
      if (!table || place.schema === mirrorSchema(table.schema, workspace.settings)) continue;
      const to = mirrorPlace(table, workspace.settings);
      if (!(await findOwn(workspace, to, table))) await moveTable(workspace, place, to);
    }
    return position ? undefined : (await stagedCopies(workspace))[0]?.snapshotId;
  });
  async function apply(batch: MirrorBatch): Promise<EventCount[]> {
    const dialect = new PostgresDialect(workspace);
    const writer = new MirrorWriter(dialect, batch, workspace.context);
    if (!batch.from) await stageFirstCopy(opened, batch, writer, dialect.staged);
    const committed = store.transaction(async () => {
      const counts = await writer.write(workspace.settings.on_drop);
      await dialect.sideEffects.repair(batch, (change) => writer.onTable(change, () => dialect.reconcile(change)));
      if (batch.definitions) await writeComments(workspace, batch.definitions);
      return counts;
    }, batch);
    // A deferred foreign key refuses only at the commit.
    return committed.catch((error: unknown) => blameForeignKey(workspace, batch, error));
  }
  return {
    position,
    pinnedSnapshotId,
    apply,
    background: backgroundCopies(opened),
    leftovers: (followed) => workspace.postgres.transaction(() => leftoversOf(workspace, followed)),
    prune: (table) => prune(workspace, store, table),
  };
}
