import { randomBytes } from 'node:crypto';
import { ident } from '../../engine/sql.js';
import type { Table } from '../../source/schema.js';
import { columnName, mirrorPlace, mirrorSchema, quoted, type Place } from './names.js';
import { findOwn, type Found, type Index, type OwnTable } from './own-tables.js';
import { ensureSchema } from './store-tables.js';
import { postgresType } from './types.js';
import type { Workspace } from './workspace.js';

/** More would not fit in the catalog's row for an index. */
export const MOST_HASHED_COLUMNS = 64;

export const KEY_PREFIX = 'lakewake_key_';
const ROW_INDEX_PREFIX = 'lakewake_rows_';

/** A name that is free in any schema, since tables move between them. */
export function uniqueName(prefix: string): string {
  return prefix + randomBytes(8).toString('hex');
}

/**
 * Takes the lock that shuts readers out. They queue behind a request for it, so the wait is short, as is every later
 * wait of this transaction. The weaker lock before it holds up no reader, and outwaits or cancels a vacuum.
 */
export async function lockForDdl({ postgres, settings }: Workspace, place: Place): Promise<void> {
  await postgres.runEach([
    `LOCK TABLE ${quoted(place)} IN SHARE UPDATE EXCLUSIVE MODE`,
    `SET LOCAL lock_timeout = ${Math.max(1, settings.lock_timeout)}`,
    `LOCK TABLE ${quoted(place)} IN ACCESS EXCLUSIVE MODE`,
  ]);
}

/** A table with no rows and no index yet. */
export async function createTable({ postgres }: Workspace, place: Place, table: Table): Promise<void> {
  await ensureSchema(postgres, place.schema);
  const columns = table.columns.map((column) => `${ident(columnName(column))} ${postgresType(column)}`);
  await postgres.run(`CREATE TABLE ${quoted(place)} (${columns.join(', ')})`);
  // Else a publication of all tables would make Postgres refuse deletes.
  if (!table.key.length) await postgres.run(`ALTER TABLE ${quoted(place)} REPLICA IDENTITY FULL`);
}

/** Moves the sink's tables after a change of `schemas`. */
export async function followSchemas(workspace: Workspace, tables: OwnTable[]): Promise<void> {
  for (const { place, table } of misplaced(workspace, tables)) {
    const to = mirrorPlace(table!, workspace.settings);
    if (!(await findOwn(workspace, to, table))) await moveTable(workspace, place, to);
  }
}

export function misplaced({ settings }: Workspace, tables: OwnTable[]): OwnTable[] {
  return tables.filter(({ place, table }) => table && place.schema !== mirrorSchema(table.schema, settings));
}

export async function dropTable(workspace: Workspace, { place, oid }: Found): Promise<void> {
  await lockForDdl(workspace, place);
  await workspace.postgres.run(
    `DELETE FROM _lakewake.tables WHERE relation = ${oid}::oid; DROP TABLE ${quoted(place)}`,
  );
}

export async function moveTable(workspace: Workspace, from: Place, to: Place): Promise<void> {
  const { postgres } = workspace;
  await ensureSchema(postgres, to.schema);
  await lockForDdl(workspace, from);
  if (from.schema === to.schema) {
    await postgres.run(`ALTER TABLE ${quoted(from)} RENAME TO ${ident(to.table)}`);
    return;
  }
  // Either name may be taken in the other schema.
  const spare = uniqueName('lakewake_moving_');
  await postgres.runEach([
    `ALTER TABLE ${quoted(from)} RENAME TO ${spare}`,
    `ALTER TABLE ${ident(from.schema, spare)} SET SCHEMA ${ident(to.schema)}`,
    `ALTER TABLE ${ident(to.schema, spare)} RENAME TO ${ident(to.table)}`,
  ]);
}

export function isOwnIndex({ name }: Index): boolean {
  return name.startsWith(KEY_PREFIX) || name.startsWith(ROW_INDEX_PREFIX);
}

function primaryKeyOf(found: Found): Index | undefined {
  return found.indexes.find((index) => index.isPrimary);
}

/** Whether the table's primary key is the configured key. */
export function hasKey(found: Found, table: Table): boolean {
  const columns = primaryKeyOf(found)?.columns;
  return columns?.length === table.key.length && table.key.every((column) => columns.includes(columnName(column)));
}

/** A primary key that lakewake made for another key than today's. */
export function staleKeyOf(found: Found, table: Table): Index | undefined {
  const key = primaryKeyOf(found);
  return key?.name.startsWith(KEY_PREFIX) && !hasKey(found, table) ? key : undefined;
}

export async function addKey({ postgres }: Workspace, place: Place, table: Table, isAdopted = false): Promise<void> {
  const columns = table.key.map((column) => ident(columnName(column))).join(', ');
  await postgres.run(
    `ALTER TABLE ${quoted(place)} ADD CONSTRAINT ${uniqueName(KEY_PREFIX)} PRIMARY KEY (${columns})
     ${isAdopted ? '' : ', REPLICA IDENTITY DEFAULT'}`,
  );
}

export async function dropKey(workspace: Workspace, place: Place, key: Index): Promise<void> {
  await lockForDdl(workspace, place);
  const nullable = key.columns.map((column) => `ALTER ${ident(column)} DROP NOT NULL`).join(', ');
  await workspace.postgres.run(
    `ALTER TABLE ${quoted(place)} DROP CONSTRAINT ${ident(key.name)};
     ALTER TABLE ${quoted(place)} ${nullable}, REPLICA IDENTITY FULL`,
  );
}

/** The index that finds a row of a table without a key. */
export function rowIndexOf(found: Found): Index | undefined {
  return found.indexes.find((index) => index.name.startsWith(ROW_INDEX_PREFIX));
}

/** A hash of whole rows is selective whatever the columns hold, and takes NULLs and values of any length. */
export function rowHash(values: string[]): string {
  return `pg_catalog.hash_record_extended(ROW(${values.join(', ')}), 0)`;
}

/** `columns` are in the table's order. Building the index blocks no reader. Returns the columns that it covers. */
export async function addRowIndex({ postgres }: Workspace, place: Place, columns: string[]): Promise<string[]> {
  const hashed = columns.slice(0, MOST_HASHED_COLUMNS);
  const hash = rowHash(hashed.map((column) => ident(column)));
  await postgres.run(`CREATE INDEX ${uniqueName(ROW_INDEX_PREFIX)} ON ${quoted(place)} (${hash})`);
  return hashed;
}

export async function dropRowIndex({ postgres }: Workspace, found: Found): Promise<void> {
  const index = rowIndexOf(found);
  if (index) await postgres.run(`DROP INDEX IF EXISTS ${ident(found.place.schema, index.name)}`);
}
