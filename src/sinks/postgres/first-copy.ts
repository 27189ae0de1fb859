import { createHash } from 'node:crypto';
import type { MirrorBatch, ReconcileChange } from '../../source/batch.js';
import { requirePlannedRows } from '../row-counts.js';
import { fieldsOf } from './cells.js';
import { addKey, addRowIndex, createTable, moveTable, uniqueName } from './ddl.js';
import { columnName, OWN_SCHEMA, quoted, type Place } from './names.js';
import { intoTable } from './row-sql.js';
import type { Workspace } from './workspace.js';

export function copyContents(workspace: Workspace, place: Place, change: ReconcileChange): Promise<number> {
  const { table, contents: relation, rowCount: count } = change;
  const fields = fieldsOf(table, workspace.settings.replace_nul);
  return count ? workspace.transfer.copy(intoTable(place, table), { fields, relation, count }) : Promise.resolve(0);
}

/** Creates a table, fills it, and only then builds its index. */
export async function buildTable(workspace: Workspace, place: Place, change: ReconcileChange): Promise<void> {
  const { table, rowCount } = change;
  await createTable(workspace, place, table);
  requirePlannedRows(table, await copyContents(workspace, place, change), rowCount);
  if (table.key.length) await addKey(workspace, place, table);
  else if (rowCount) await addRowIndex(workspace, place, table.columns.map(columnName));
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

export async function stageCopy(
  workspace: Workspace,
  batch: MirrorBatch,
  change: ReconcileChange,
): Promise<StagedCopy> {
  const { name, sink } = workspace.context.owner;
  const place = { schema: OWN_SCHEMA, table: uniqueName('copy_') };
  const copy = { place, snapshotId: batch.to.snapshotId, digest: copyDigest(workspace, batch, change) };
  await buildTable(workspace, place, change);
  await workspace.postgres.run(
    'INSERT INTO _lakewake.first_copies (relation, name, sink, snapshot_id, digest) VALUES ($1, $2, $3, $4, $5)',
    [quoted(place), name, sink, copy.snapshotId, copy.digest],
  );
  return copy;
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
  if (grants.length) await postgres.run(grants.map(({ sql }) => sql).join('; '));
}

/** Moves a staged table to where readers look for it. */
export async function publishCopy(workspace: Workspace, copy: StagedCopy, place: Place): Promise<void> {
  await forget(workspace, copy);
  await moveTable(workspace, copy.place, place);
  await grantDefaults(workspace, place);
}
