// Postgres counts a table's dropped columns against its limit for as long as the table lives.
import { LakewakeError } from '../../errors/error.js';
import type { ReconcileChange } from '../../source/batch.js';
import { displayName, type TableName } from '../../source/schema.js';
import { KEEP_DROPPED } from '../mirror/dialect.js';
import type { Alteration } from './alter-columns.js';
import { dropTable, isOwnIndex } from './ddl.js';
import { buildTable } from './first-copy.js';
import { columnName, MOST_COLUMNS, placeName, quoted } from './names.js';
import { register, type Found, type Index } from './own-tables.js';
import type { Workspace } from './workspace.js';

export function runsOutOfColumns(found: Found, alterations: Alteration[]): boolean {
  return found.columnsEver + alterations.filter(({ kind }) => kind === 'add').length > MOST_COLUMNS;
}

/** What users have added to the table, but for grants, indexes and comments. Dropping it would take these along. */
async function additionsTo({ postgres }: Workspace, found: Found): Promise<string[]> {
  const rows = await postgres.rows<{ name: string }>(
    `SELECT pg_describe_object(classid, objid, 0) AS name FROM pg_depend
     WHERE refclassid = 'pg_class'::regclass AND refobjid = $1 AND deptype = 'a'
       AND NOT (classid = 'pg_class'::regclass AND objid IN (SELECT indexrelid FROM pg_index WHERE indrelid = $1))
       AND NOT (classid = 'pg_constraint'::regclass AND objid IN (SELECT oid FROM pg_constraint
         WHERE contype = 'n' OR contype = 'p' AND conname = ANY ($3)))
     UNION SELECT 'column ' || attname FROM pg_attribute
       WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND (attname <> ALL ($2) OR attacl IS NOT NULL)
     UNION SELECT name FROM pg_class, LATERAL (VALUES ('row-level security', relrowsecurity),
       ('storage options', reloptions IS NOT NULL OR reltablespace <> 0 OR relpersistence <> 'p'),
       ('its replica identity', relreplident NOT IN ('d', 'f')),
       ('its owner', pg_get_userbyid(relowner) <> current_user)) facts (name, holds) WHERE oid = $1 AND holds
     ORDER BY 1`,
    [found.oid, [...found.columns.keys()], found.indexes.filter(isOwnIndex).map(({ name }) => name)],
  );
  return rows.map(({ name }) => name);
}

/** The statements that make them. `isOwners` marks what any owner has. */
function grantsAndIndexes(
  { postgres }: Workspace,
  found: Found,
  indexes: Index[],
): Promise<{ sql: string; isOwners: boolean }[]> {
  return postgres.rows(
    `SELECT format('GRANT %s ON %s TO %s%s', privilege_type, $2::text,
       CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
       CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS sql, grantee = relowner AS "isOwners"
     FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE oid = $1
     UNION ALL SELECT pg_get_indexdef(indexrelid), false FROM pg_index JOIN pg_class ON oid = indexrelid
     WHERE indrelid = $1 AND relname = ANY ($3)`,
    [found.oid, quoted(found.place), indexes.map(({ name }) => name)],
  );
}

/** Drops a table that the lake no longer has, and says what users lose with it. */
export async function dropAndTell(workspace: Workspace, found: Found, table: TableName): Promise<void> {
  const statements = await grantsAndIndexes(
    workspace,
    found,
    found.indexes.filter((index) => !isOwnIndex(index)),
  );
  const lost = [
    ...statements.flatMap(({ sql, isOwners }) => (isOwners ? [] : sql)),
    ...(await additionsTo(workspace, found)),
  ];
  await dropTable(workspace, found);
  if (lost.length === 0) return;
  workspace.context.log.warn(
    { table: displayName(table), lost, remedy: KEEP_DROPPED },
    `The indexes, grants and other additions of ${placeName(found.place)} go with the table, and will not come back.`,
  );
}

/** Makes the table anew, with its grants, and the indexes and comments of the columns that it still has. */
export async function rebuildTable(
  workspace: Workspace,
  found: Found,
  change: ReconcileChange,
  alterations: Alteration[],
): Promise<void> {
  const { postgres, context } = workspace;
  const { place } = found;
  const table = displayName(change.table);
  const indexes = found.indexes.filter((index) => !isOwnIndex(index));
  const isRenamed = (column: string): boolean =>
    alterations.some(({ kind, name }) => kind === 'rename' && name === column);
  const additions = [
    ...(found.isAdopted ? ['the adopted table itself'] : []),
    ...(await additionsTo(workspace, found)),
    ...indexes.filter(({ columns }) => columns.some(isRenamed)).map(({ name }) => `index ${name}`),
  ];
  if (additions.length) {
    const message = `${placeName(place)} has used up Postgres's ${MOST_COLUMNS} columns, and making it anew would lose: ${additions.join(', ')}.`;
    throw new LakewakeError('SINK_REFUSED', message, { table });
  }
  const names = change.table.columns.map(columnName);
  const kept = indexes.filter((index) => index.columns.every((one) => names.includes(one)));
  const comments = await postgres.rows<{ sql: string }>(
    `SELECT format('COMMENT ON %s IS %L', coalesce('COLUMN ' || $2 || '.' || quote_ident(attname), 'TABLE ' || $2), description) AS sql
     FROM pg_description LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
     WHERE classoid = 'pg_class'::regclass AND objoid = $1 AND (objsubid = 0 OR attname = ANY ($3))`,
    [found.oid, quoted(place), names],
  );
  const statements = [...(await grantsAndIndexes(workspace, found, kept)), ...comments];
  await dropTable(workspace, found);
  await buildTable(workspace, place, change);
  // Default privileges may have given back what a user had taken away.
  const revocations = await postgres.rows<{ sql: string }>(
    `SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', $1::text,
       CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END) AS sql
     FROM pg_class, aclexplode(relacl) WHERE oid = $1::regclass`,
    [quoted(place)],
  );
  await postgres.run([...revocations, ...statements].map(({ sql }) => sql).join('; '));
  await register(workspace, place, change.table, names);
  context.log.info(
    { table },
    `Making the table anew, since its dropped columns count against Postgres's ${MOST_COLUMNS}`,
  );
}
