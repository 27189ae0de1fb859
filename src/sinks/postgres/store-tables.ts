// The schema `_lakewake`, in which sinks keep their offsets and the list of their tables.
import { ident } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import { decodeCursor, type Owner } from '../../offsets/cursor.js';
import type { Position } from '../../source/position.js';
import type { Connection } from './connection.js';
import { OWN_SCHEMA } from './names.js';
import type { PostgresSettings } from './settings.js';

/** Of the tables below. The cursor has a format of its own. */
export const STORE_FORMAT = 1;

// `regclass` follows a table through renames, dumps and restores, and never matches another table of the same name.
export const TABLES = `
  CREATE TABLE _lakewake.sinks (
    name text, sink text, format integer NOT NULL, mode text NOT NULL, target jsonb NOT NULL,
    epoch bigint NOT NULL, commits bigint NOT NULL DEFAULT 0, PRIMARY KEY (name, sink));
  CREATE TABLE _lakewake.offsets (
    name text, sink text, snapshot_id bigint NOT NULL, snapshot_time timestamptz NOT NULL,
    committed_at timestamptz NOT NULL, cursor text NOT NULL, PRIMARY KEY (name, sink));
  CREATE TABLE _lakewake.tables (
    relation regclass PRIMARY KEY, name text NOT NULL, sink text NOT NULL,
    lake_schema text, lake_table text, columns text[] NOT NULL, adopted boolean);
  CREATE TABLE _lakewake.first_copies (
    relation regclass PRIMARY KEY, name text NOT NULL, sink text NOT NULL,
    snapshot_id bigint NOT NULL, digest text NOT NULL)`;

export const BEHIND = `
  CREATE VIEW _lakewake.behind AS
  SELECT name, sink, one ->> 'table' AS lake_table, CASE WHEN one -> 'held' IS NULL THEN 'copying' ELSE 'held' END AS state,
    (one -> 'position' ->> 'snapshotId')::bigint AS snapshot_id, one -> 'held' ->> 'code' AS error_code
  FROM _lakewake.offsets, json_array_elements(cursor::json -> 'behind') one`;

/** Asks first, since CREATE SCHEMA IF NOT EXISTS needs a grant even when the schema is there. */
export async function ensureSchema(connection: Connection, schema: string): Promise<void> {
  if (await connection.run('SELECT FROM pg_namespace WHERE nspname = $1', [schema])) return;
  // Another sink may be making it too.
  await connection.attempt(['23505'], `CREATE SCHEMA IF NOT EXISTS ${ident(schema)}`);
}

export async function hasStore(connection: Connection): Promise<boolean> {
  return !!(await connection.run(
    `SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = 'sinks'`,
    [OWN_SCHEMA],
  ));
}

export function targetOf(settings: PostgresSettings): string {
  return JSON.stringify(settings.mode === 'mirror' ? (settings.schemas ?? {}) : settings.changelog_table);
}

/** The sink's committed position. Throws if what is stored is not this sink's to use. */
export async function readPosition(
  connection: Connection,
  owner: Owner,
  settings: PostgresSettings,
): Promise<Position | undefined> {
  const sinks = await connection.rows<{ name: string; format: number; mode: string; cursor: string | null }>(
    `SELECT name, format, mode, cursor FROM _lakewake.sinks LEFT JOIN _lakewake.offsets USING (name, sink)
     WHERE sink = $2 AND (name = $1 OR target = $3 AND cursor IS NOT NULL) ORDER BY name = $1 DESC`,
    [owner.name, owner.sink, targetOf(settings)],
  );
  if (sinks.some(({ format }) => format > STORE_FORMAT)) {
    throw new LakewakeError('OFFSET_FORMAT_NEWER', `A newer lakewake has written the schema ${OWN_SCHEMA}.`);
  }
  // Decoding refuses the cursor of another pipeline that has the same sink name and the same target.
  const stored = sinks.find(({ cursor }) => cursor !== null);
  const position = stored?.cursor == null ? undefined : decodeCursor(owner, stored.cursor);
  if (stored && stored.mode !== settings.mode) {
    throw new LakewakeError('SINK_FOREIGN', `Sink ${owner.sink} was made with mode: ${stored.mode}.`, {
      remedy: 'Put `mode` back, or give the new sink another name.',
    });
  }
  return position;
}
