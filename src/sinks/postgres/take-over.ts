import { couldBeSameLake } from '../../source/catalog/lake-identity.js';
import { mayTakeOver, type Owner } from '../../offsets/cursor.js';
import type { SinkContext } from '../sink.js';
import { logTakeOver } from '../take-over.js';
import type { Connection } from './connection.js';
import type { PostgresSettings } from './settings.js';
import { hasStore, targetOf } from './store-tables.js';
import { openWorkspace, type Target, type Workspace } from './workspace.js';

/** The sink that `--to` made in this database for the same lake and tables, if this one is new and may go on from it. */
async function findPredecessor(
  postgres: Connection,
  owner: Owner,
  settings: PostgresSettings,
): Promise<Owner | undefined> {
  if (!(await hasStore(postgres))) return undefined;
  const sinks = await postgres.rows<Required<Owner>>(
    `SELECT name, sink, cursor::json ->> 'lakeId' AS "lakeId" FROM _lakewake.sinks JOIN _lakewake.offsets USING (name, sink)
     WHERE mode = $3 AND target = $4 AND NOT EXISTS (SELECT FROM _lakewake.offsets WHERE name = $1 AND sink = $2)`,
    [owner.name, owner.sink, settings.mode, targetOf(settings)],
  );
  return sinks.find((former) => mayTakeOver(owner, former) && couldBeSameLake(former.lakeId, owner.lakeId ?? ''));
}

/** Gives this sink the offset and the tables of its predecessor, which can then no longer commit. */
export function takeOver({ postgres, context, settings }: Workspace): Promise<void> {
  const { owner, log, isRunning } = context;
  return postgres.transaction(async () => {
    const former = await findPredecessor(postgres, owner, settings);
    if (!former || (await isRunning?.(former.sink, former.name))) return;
    const [now, before] = [
      [owner.name, owner.sink],
      [former.name, former.sink],
    ];
    await postgres.run('DELETE FROM _lakewake.sinks WHERE name = $1 AND sink = $2', now);
    for (const table of ['sinks', 'offsets', 'tables', 'first_copies'])
      await postgres.run(`UPDATE _lakewake.${table} SET name = $1, sink = $2 WHERE name = $3 AND sink = $4`, [
        ...now,
        ...before,
      ]);
    logTakeOver(log, former);
  });
}

/** For a look that changes nothing: the context under whose names the sink's tables are still kept. */
export async function beforeTakeOver(target: Target, context: SinkContext): Promise<SinkContext> {
  const workspace = await openWorkspace(target, context);
  const { postgres } = workspace;
  // The look itself reports what keeps it from the database.
  const former = await postgres
    .transaction(() => findPredecessor(postgres, context.owner, target.settings))
    .catch(() => undefined);
  await workspace.close();
  return former ? { ...context, owner: { ...former, lakeId: context.owner.lakeId } } : context;
}
