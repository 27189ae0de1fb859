import { statSync } from 'node:fs';
import type { Session } from '../../engine/session.js';
import { literal } from '../../engine/sql.js';
import { LakewakeError, messageOf } from '../../errors/error.js';
import { decodeCursor, encodeCursor, type Owner } from '../../offsets/cursor.js';
import type { Position } from '../../source/position.js';
import type { SinkContext } from '../sink.js';
import { logTakeOver } from '../take-over.js';
import { MIRROR } from './mirror-file.js';

export const OFFSETS = `${MIRROR}._lakewake.offsets`;
export const TABLES = `${MIRROR}._lakewake.tables`;
export const FORMER_SINKS = `${MIRROR}._lakewake.former_sinks`;
const WRITER = `${MIRROR}._lakewake.writer`;

/** It names no database, since readers attach the file under any name. */
const BEHIND = `SELECT name, sink, one ->> 'table' AS lake_table,
    CASE WHEN (one -> 'held') IS NULL THEN 'copying' ELSE 'held' END AS state,
    (one ->> '$.position.snapshotId')::BIGINT AS snapshot_id, one ->> '$.held.code' AS error_code
  FROM (SELECT name, sink, unnest(cursor -> '$.behind[*]') AS one FROM _lakewake.offsets)`;

/** Which opening of the mirror may write, and how many batches it has committed. */
export interface Claim {
  epoch: string;
  batches: number;
}

export async function hasBookkeeping(session: Session): Promise<boolean> {
  const found = `SELECT count(*) FROM duckdb_schemas() WHERE database_name = '${MIRROR}' AND schema_name = '_lakewake'`;
  return (await session.count(found)) > 0;
}

export async function readPosition(session: Session, owner: Owner): Promise<Position | undefined> {
  if (!(await hasBookkeeping(session))) return undefined;
  const [row] = await session.rows<{ cursor: string }>(`SELECT cursor FROM ${OFFSETS}`);
  return row && decodeCursor(owner, row.cursor);
}

const OFFSET_COLUMNS = '(name VARCHAR, sink VARCHAR, snapshot_id BIGINT, snapshot_time TIMESTAMPTZ, cursor VARCHAR)';

export const CREATE_BOOKKEEPING = `CREATE SCHEMA IF NOT EXISTS ${MIRROR}._lakewake;
  CREATE TABLE IF NOT EXISTS ${OFFSETS} ${OFFSET_COLUMNS};
  CREATE TABLE IF NOT EXISTS ${TABLES} (schema_name VARCHAR, table_name VARCHAR);
  CREATE VIEW IF NOT EXISTS ${MIRROR}._lakewake.behind AS ${BEHIND}`;

/** Gives the mirror to this sink, if it was another's. */
export async function takeOver(session: Session, { owner, log }: SinkContext): Promise<void> {
  const [former] = await session.rows<Owner>(`SELECT name, sink FROM ${OFFSETS} WHERE sink <> ${literal(owner.sink)}`);
  if (!former) return;
  await session.run(`CREATE TABLE IF NOT EXISTS ${FORMER_SINKS} (sink VARCHAR);
    INSERT INTO ${FORMER_SINKS} VALUES (${literal(former.sink)}); UPDATE ${OFFSETS} SET sink = ${literal(owner.sink)}`);
  logTakeOver(log, former);
}

/** Fences every earlier opening. */
export async function claim(session: Session, context: SinkContext): Promise<Claim> {
  const epoch = crypto.randomUUID();
  await session.run(`${CREATE_BOOKKEEPING};
    CREATE OR REPLACE TABLE ${WRITER} AS SELECT '${epoch}' AS epoch, 0::BIGINT AS batches`);
  await takeOver(session, context);
  return { epoch, batches: 0 };
}

/** Throws unless the file is as this opening last left it. */
export async function checkClaim(session: Session, { epoch, batches }: Claim): Promise<void> {
  const [row] = await session.rows<{ epoch: string; batches: bigint }>(`SELECT epoch, batches FROM ${WRITER}`);
  if (row?.epoch !== epoch) throw new LakewakeError('FENCED', 'Another instance has opened the mirror.');
  if (Number(row.batches) !== batches)
    throw new LakewakeError('SINK_UNAVAILABLE', 'The mirror was replaced by an older copy.');
}

export function offsetRow(owner: Owner, position: Position): string {
  const cells = [owner.name, owner.sink, position.snapshotId].map(literal).join(', ');
  return `(${cells}, make_timestamptz(${position.snapshotTimeUs}::BIGINT), ${literal(encodeCursor(owner, position))})`;
}

export async function storePosition(session: Session, owner: Owner, position: Position): Promise<void> {
  // A new table each time, because deleted rows would pile up until they fill a row group.
  await session.run(`CREATE OR REPLACE TABLE ${OFFSETS} ${OFFSET_COLUMNS};
    INSERT INTO ${OFFSETS} VALUES ${offsetRow(owner, position)};
    UPDATE ${WRITER} SET batches = batches + 1`);
}

export function refuseCatalog(path: string, catalogFile: string | undefined): void {
  const [mirror, catalog] = [path, catalogFile].map((file) => file && statSync(file, { throwIfNoEntry: false }));
  if (!mirror || !catalog || mirror.ino !== catalog.ino || mirror.dev !== catalog.dev) return;
  throw new LakewakeError('SETTINGS_INVALID', `${path} is the lake's own catalog, and cannot be its mirror.`, {
    remedy: 'Choose another path.',
  });
}

/** Whether the attached file has a table of that name, in any schema. */
async function hasTable(session: Session, name: string): Promise<boolean> {
  const found = `SELECT count(*) FROM duckdb_tables() WHERE database_name = '${MIRROR}' AND table_name = '${name}'`;
  return (await session.count(found)) > 0;
}

/** Unlike a listing, this asks no other database. */
export async function hasOwnTable(session: Session, name: string): Promise<boolean> {
  try {
    await session.run(`DESCRIBE FROM ${MIRROR}._lakewake.${name}`);
    return true;
  } catch (error) {
    if (/^Catalog Error/.test(messageOf(error))) return false;
    throw error;
  }
}

/**
 * The mirror's position, if this sink may write the file. A sink may be renamed, and so takes over from one that is
 * not running. The old name cannot take the file back, or two sinks could pass one offset between them.
 */
export async function readOwnPosition(session: Session, context: SinkContext): Promise<Position | undefined> {
  const { owner } = context;
  const position = await readPosition(session, owner);
  if (!position) {
    if (!(await hasTable(session, 'ducklake_snapshot'))) return undefined;
    const remedy = 'Choose another path for the mirror.';
    throw new LakewakeError('SINK_FOREIGN', `The file of sink ${owner.sink} is the catalog of a DuckLake.`, { remedy });
  }
  const [{ name, sink } = owner] = await session.rows<Owner>(`SELECT name, sink FROM ${OFFSETS}`);
  if (sink === owner.sink) return position;
  const gaveItUp =
    (await hasOwnTable(session, 'former_sinks')) &&
    (await session.count(`SELECT count(*) FROM ${FORMER_SINKS} WHERE sink = ${literal(owner.sink)}`));
  if (!gaveItUp && !(await context.isRunning?.(sink, name))) return position;
  throw new LakewakeError('SINK_FOREIGN', `The file of sink ${owner.sink} is the mirror of sink ${sink}.`, {
    remedy: `Give each sink a file of its own. If the two are one, use the settings that name it ${sink}.`,
  });
}
