import type { Session } from '../../engine/session.js';
import { literal } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import { decodeCursor, encodeCursor, type Owner } from '../../offsets/cursor.js';
import type { Position } from '../../source/position.js';
import type { SinkContext } from '../sink.js';
import { MIRROR } from './mirror-file.js';

export const OFFSETS = `${MIRROR}._lakewake.offsets`;
export const TABLES = `${MIRROR}._lakewake.tables`;
export const FORMER_SINKS = `${MIRROR}._lakewake.former_sinks`;
const WRITER = `${MIRROR}._lakewake.writer`;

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

/** Fences every earlier opening, and gives the mirror to this sink. */
export async function claim(session: Session, { owner, log }: SinkContext): Promise<Claim> {
  const epoch = crypto.randomUUID();
  await session.run(`CREATE SCHEMA IF NOT EXISTS ${MIRROR}._lakewake;
    CREATE TABLE IF NOT EXISTS ${OFFSETS} (name VARCHAR, sink VARCHAR, snapshot_id BIGINT, snapshot_time TIMESTAMPTZ, cursor VARCHAR);
    CREATE TABLE IF NOT EXISTS ${TABLES} (schema_name VARCHAR, table_name VARCHAR);
    CREATE OR REPLACE TABLE ${WRITER} AS SELECT '${epoch}' AS epoch, 0::BIGINT AS batches`);
  const [former] = await session.rows<{ sink: string }>(
    `SELECT sink FROM ${OFFSETS} WHERE sink <> ${literal(owner.sink)}`,
  );
  if (former) {
    await session.run(`CREATE TABLE IF NOT EXISTS ${FORMER_SINKS} (sink VARCHAR);
      INSERT INTO ${FORMER_SINKS} VALUES (${literal(former.sink)}); UPDATE ${OFFSETS} SET sink = ${literal(owner.sink)}`);
    const remedy = `\`lakewake forget --sink ${former.sink}\` keeps the old name from holding snapshots back.`;
    log.warn({ remedy }, `The mirror was made by sink ${former.sink}, and now belongs to this one.`);
  }
  return { epoch, batches: 0 };
}

/** Throws unless the file is as this opening last left it. */
export async function checkClaim(session: Session, { epoch, batches }: Claim): Promise<void> {
  const [row] = await session.rows<{ epoch: string; batches: bigint }>(`SELECT epoch, batches FROM ${WRITER}`);
  if (row?.epoch !== epoch) throw new LakewakeError('FENCED', 'Another instance has opened the mirror.');
  if (Number(row.batches) !== batches)
    throw new LakewakeError('SINK_UNAVAILABLE', 'The mirror was replaced by an older copy.');
}

export async function storePosition(session: Session, owner: Owner, position: Position): Promise<void> {
  const cells = [owner.name, owner.sink, position.snapshotId].map(literal).join(', ');
  // A new table each time, because deleted rows would pile up until they fill a row group.
  await session.run(`CREATE OR REPLACE TABLE ${OFFSETS} (name VARCHAR, sink VARCHAR, snapshot_id BIGINT, snapshot_time TIMESTAMPTZ, cursor VARCHAR);
    INSERT INTO ${OFFSETS} VALUES (${cells}, make_timestamptz(${position.snapshotTimeUs}::BIGINT), ${literal(encodeCursor(owner, position))});
    UPDATE ${WRITER} SET batches = batches + 1`);
}
