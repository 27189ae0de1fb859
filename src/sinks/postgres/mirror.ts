import type { MirrorBatch } from '../../source/batch.js';
import { notFollowed } from '../leftovers.js';
import { MirrorWriter } from '../mirror/mirror-writer.js';
import type { EventCount, Sink } from '../sink.js';
import { prepareForAdoption } from './adoption.js';
import { writeComments } from './comments.js';
import { followSchemas, misplaced } from './ddl.js';
import { PostgresDialect } from './dialect.js';
import { publishCopies, stagedCopies } from './first-copy.js';
import { leftoversOf, prune } from './leftovers.js';
import { assertNamesFit, mirrorPlace, quoted } from './names.js';
import type { Opened } from './open.js';
import { blameForeignKey } from './refused-rows.js';
import { stageFirstCopy } from './staging.js';
import { ensureSchema } from './store-tables.js';
import { openWorkspace } from './workspace.js';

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
  const { workspace, store, position, tables } = opened;
  if (workspace.settings.adopt) await store.transaction(() => prepareForAdoption(workspace));
  if (misplaced(workspace, tables).length) await store.transaction(() => followSchemas(workspace, tables));
  const [staged] = position ? [] : await workspace.postgres.inOneTrip(() => stagedCopies(workspace));
  async function apply(batch: MirrorBatch): Promise<EventCount[]> {
    const dialect = new PostgresDialect(workspace);
    const writer = new MirrorWriter(dialect, batch, workspace.context);
    const copies = batch.from ? undefined : await stageFirstCopy(opened, batch, writer);
    const write = async (): Promise<EventCount[]> => {
      if (copies) await publishCopies(workspace, copies);
      for (const change of copies?.keys() ?? []) dialect.copied.add(change);
      const counts = await writer.write(workspace.settings.on_drop);
      await dialect.sideEffects.repair(batch, (change) => writer.onTable(change, () => dialect.reconcile(change)));
      if (batch.definitions) await writeComments(workspace, batch.definitions);
      return counts;
    };
    const committed = store.transaction(write, batch, () => dialect.lookAhead(batch));
    // A deferred foreign key refuses only at the commit.
    return committed.catch((error: unknown) => blameForeignKey(workspace, batch, error));
  }
  return {
    position,
    pinnedSnapshotId: staged?.snapshotId,
    apply,
    background: backgroundCopies(opened),
    async leftovers(followed) {
      const known = followed === position && tables.flatMap(({ table }) => table ?? []);
      if (known && notFollowed(known, followed).length === 0) return [];
      return workspace.postgres.transaction(() => leftoversOf(workspace, followed));
    },
    prune: (table) => prune(workspace, store, table),
  };
}
