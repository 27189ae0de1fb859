import { createHash } from 'node:crypto';
import type { MirrorBatch, ReconcileChange } from '../../source/batch.js';
import { displayName } from '../../source/schema.js';
import { allEnded } from '../../util/batcher.js';
import { groupBy } from '../../util/grouping.js';
import { requirePlannedRows } from '../row-counts.js';
import { fieldsOf } from './cells.js';
import { addKey, addRowIndex, createTable, moveTable, uniqueName } from './ddl.js';
import { explainPostgres } from './explain-postgres.js';
import { columnName, mirrorPlace, OWN_SCHEMA, quoted, type Place } from './names.js';
import { register } from './own-tables.js';
import { intoTable } from './row-sql.js';
import { ensureSchema } from './store-tables.js';
import type { Workspace } from './workspace.js';

export function copyContents(
  workspace: Workspace,
  place: Place,
  change: ReconcileChange,
  how: 'copy' | 'insert' = 'copy',
): Promise<number> {
  const { table, contents: relation, rowCount: count } = change;
  const fields = fieldsOf(table, workspace.settings.replace_nul);
  return count ? workspace.transfer[how](intoTable(place, table), { fields, relation, count }) : Promise.resolve(0);
}

async function fillNewTable(workspace: Workspace, place: Place, change: ReconcileChange): Promise<void> {
  requirePlannedRows(change.table, await copyContents(workspace, place, change, 'insert'), change.rowCount);
}

async function addIndex(workspace: Workspace, place: Place, { table, rowCount }: ReconcileChange): Promise<void> {
  if (table.key.length) await addKey(workspace, place, table);
  else if (rowCount) await addRowIndex(workspace, place, table.columns.map(columnName));
}

/** Creates a table, fills it, and only then builds its index. */
export async function buildTable(workspace: Workspace, place: Place, change: ReconcileChange): Promise<void> {
  await createTable(workspace, place, change.table);
  await fillNewTable(workspace, place, change);
  await addIndex(workspace, place, change);
}

/** A table of the first copy that is finished, and waits in `_lakewake` for the others. */
export interface StagedCopy {
  place: Place;
  snapshotId: number;
  /** Of all that decides its rows. */
  digest: string;
}

export function copyDigest({ settings }: Workspace, { to }: MirrorBatch, change: ReconcileChange): string {
  const facts = [to.lakeId, to.snapshotId, to.snapshotTimeUs, change.table, change.rowCount, settings.replace_nul];
  return createHash('sha256').update(JSON.stringify(facts)).digest('hex');
}

export async function stagedCopies({ postgres, context }: Workspace): Promise<StagedCopy[]> {
  const rows = await postgres.rows<{ relname: string; snapshot_id: string; digest: string }>(
    `SELECT relname, snapshot_id, digest FROM _lakewake.first_copies JOIN pg_class ON oid = relation
     WHERE name = $1 AND sink = $2 AND relnamespace = '_lakewake'::regnamespace`,
    [context.owner.name, context.owner.sink],
  );
  return rows.map(({ relname, snapshot_id, digest }) => ({
    place: { schema: OWN_SCHEMA, table: relname },
    snapshotId: Number(snapshot_id),
    digest,
  }));
}

/** Builds tables in `_lakewake`. All but their rows shares round trips. `onRows` is put around each table's rows. */
export async function stageCopies(
  workspace: Workspace,
  batch: MirrorBatch,
  changes: ReconcileChange[],
  onRows: (change: ReconcileChange, fill: () => Promise<void>) => Promise<void> = (_, fill) => fill(),
): Promise<Map<ReconcileChange, StagedCopy>> {
  const { name, sink } = workspace.context.owner;
  const { snapshotId } = batch.to;
  const copies = changes.map((change) => {
    const place = { schema: OWN_SCHEMA, table: uniqueName('copy_') };
    return [change, { place, snapshotId, digest: copyDigest(workspace, batch, change) }] as const;
  });
  await allEnded(copies.map(([{ table }, { place }]) => createTable(workspace, place, table)));
  for (const [change, { place }] of copies) await onRows(change, () => fillNewTable(workspace, place, change));
  await allEnded(
    copies.flatMap(([change, { place, digest }]) => [
      addIndex(workspace, place, change),
      workspace.postgres.run(
        'INSERT INTO _lakewake.first_copies (relation, name, sink, snapshot_id, digest) VALUES ($1, $2, $3, $4, $5)',
        [quoted(place), name, sink, snapshotId, digest],
      ),
    ]),
  );
  return new Map(copies);
}

async function forget({ postgres }: Workspace, { place }: StagedCopy): Promise<void> {
  await postgres.run('DELETE FROM _lakewake.first_copies WHERE relation = $1::regclass', [quoted(place)]);
}

export async function discardCopy(workspace: Workspace, copy: StagedCopy): Promise<void> {
  await forget(workspace, copy);
  await workspace.postgres.run(`DROP TABLE ${quoted(copy.place)}`);
}

/** Postgres applies a schema's default privileges to a table that is created there, but not to one that moves in. */
async function grantDefaults({ postgres }: Workspace, place: Place): Promise<void> {
  const grants = await postgres.rows<{ sql: string }>(
    `SELECT format('GRANT %s ON %s TO %s%s', privilege_type, $2::text,
       CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
       CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS sql
     FROM pg_default_acl JOIN pg_namespace n ON n.oid = defaclnamespace, aclexplode(defaclacl)
     WHERE nspname = $1 AND defaclobjtype = 'r' AND pg_get_userbyid(defaclrole) = current_user`,
    [place.schema, quoted(place)],
  );
  await postgres.runEach(grants.map(({ sql }) => sql));
}

/** Moves staged tables to where readers look for them, all in the same few round trips. */
export async function publishCopies(workspace: Workspace, copies: Map<ReconcileChange, StagedCopy>): Promise<void> {
  const moves = [...copies].map(([{ table }, copy]) => ({
    table,
    copy,
    place: mirrorPlace(table, workspace.settings),
  }));
  const onEach = (work: (move: (typeof moves)[number]) => Promise<unknown>, these = moves): Promise<unknown> =>
    allEnded(
      these.map((move) =>
        work(move).catch((error: unknown) => {
          throw explainPostgres(error, { table: displayName(move.table), snapshot: move.copy.snapshotId });
        }),
      ),
    );
  for (const inSchema of groupBy(moves, ({ place }) => place.schema).values())
    await onEach(({ place }) => ensureSchema(workspace.postgres, place.schema), inSchema.slice(0, 1));
  await onEach(({ copy }) => forget(workspace, copy));
  await onEach(({ copy, place }) => moveTable(workspace, copy.place, place));
  await onEach(({ place }) => grantDefaults(workspace, place));
  await onEach(({ place, table }) => register(workspace, place, table, table.columns.map(columnName)));
}
