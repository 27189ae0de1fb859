import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { ident } from '../../engine/sql.js';
import { hasCode, LakewakeError } from '../../errors/error.js';
import { decodeCursor, encodeCursor, type Owner } from '../../offsets/cursor.js';
import type { Batch } from '../../source/batch.js';
import type { Position } from '../../source/position.js';
import type { BackgroundTurns } from '../sink.js';
import type { Connection } from './connection.js';
import { OWN_SCHEMA } from './names.js';
import type { PostgresSettings } from './settings.js';

/** Of the tables below. The cursor has a format of its own. */
const STORE_FORMAT = 1;
/** The first half of every advisory lock that lakewake takes: "lake" in ASCII. */
const LOCK_CLASS = 0x6c616b65;
const BACKGROUND_LOCK_CLASS = LOCK_CLASS + 1;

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

const BEHIND = `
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

/**
 * One sink's epoch and offset in `_lakewake`. Each transaction holds an advisory lock from its start, and locks the
 * sink's row only as it commits. So a newcomer can always raise the epoch, and then end a session that froze midway.
 */
export class Store {
  readonly #lockId: number;
  #position: Position | undefined;
  #epoch = '0';
  #commits = 0;
  #checkedAtMs = 0;

  constructor(
    private readonly connection: Connection,
    private readonly owner: Owner,
  ) {
    this.#lockId = createHash('sha256').update(`${owner.name}\0${owner.sink}`).digest().readUInt32BE() >>> 1;
  }

  /** Makes the tables if need be, shuts out every earlier instance, and returns the committed position. */
  async fence(settings: PostgresSettings): Promise<Position | undefined> {
    const connection = this.connection;
    const { name, sink } = this.owner;
    await connection.transaction(async () => {
      if (await hasStore(connection)) return;
      await connection.run(`SELECT pg_advisory_xact_lock(${LOCK_CLASS}, -1)`);
      if (await hasStore(connection)) return;
      await ensureSchema(connection, OWN_SCHEMA);
      await connection.run(TABLES);
    });
    await connection.transaction(async () => {
      await readPosition(connection, this.owner, settings);
      // Another sink may be making it too, and a role that may no longer create anything can do without it.
      if (await connection.run(`SELECT WHERE to_regclass('_lakewake.behind') IS NULL`))
        await connection.attempt(['23505', '42P07', '42710', '42501'], BEHIND);
      // The clock keeps an epoch from coming round again after a restore from a backup.
      const [row] = await connection.rows<{ epoch: string; commits: string }>(
        `INSERT INTO _lakewake.sinks AS s (name, sink, format, mode, target, epoch)
         VALUES ($1, $2, ${STORE_FORMAT}, $3, $4, extract(epoch FROM clock_timestamp()) * 1000)
         ON CONFLICT (name, sink) DO UPDATE
           SET epoch = greatest(s.epoch + 1, excluded.epoch), mode = excluded.mode, target = excluded.target
         RETURNING epoch, commits`,
        [name, sink, settings.mode, targetOf(settings)],
      );
      this.#epoch = row?.epoch ?? '0';
      this.#commits = Number(row?.commits);
      // The row was locked by any commit in flight, so only now is the position final.
      this.#position = await readPosition(connection, this.owner, settings);
    });
    await connection.transaction(() =>
      connection.attempt(
        ['42501'],
        `SELECT pg_terminate_backend(pid) FROM pg_locks
         WHERE locktype = 'advisory' AND classid IN (${LOCK_CLASS}, ${BACKGROUND_LOCK_CLASS})
           AND objid = ${this.#lockId} AND objsubid = 2
           AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
           AND EXISTS (SELECT FROM _lakewake.sinks WHERE name = $1 AND sink = $2 AND epoch = $3)`,
        [name, sink, this.#epoch],
      ),
    );
    return this.#position;
  }

  /** A transaction that commits only if no other instance has opened the sink. With a batch, it stores the offset. */
  async transaction<Result>(work: () => Promise<Result>, batch?: Batch): Promise<Result> {
    await this.begin(batch);
    const result = await this.within(work);
    await this.commit(batch?.to);
    return result;
  }

  begin(batch?: Batch): Promise<void> {
    return this.within(async () => {
      if (batch && !isDeepStrictEqual(batch.from, this.#position))
        throw new LakewakeError('FENCED', `Sink ${this.owner.sink} does not stand where the batch begins.`);
      await this.connection.begin();
      // A user's deferrable constraints are judged on whole snapshots.
      await this.connection.run(
        `SET CONSTRAINTS ALL DEFERRED; SELECT pg_advisory_xact_lock(${LOCK_CLASS}, ${this.#lockId})`,
      );
      await this.#assertUnchanged();
    });
  }

  async commit(position?: Position): Promise<void> {
    await this.within(() => this.#seal(position));
  }

  /** A transaction on a second connection, which needs a turn only to commit. Close that connection afterwards. */
  async inBackground<Result>(
    connection: Connection,
    { reached, turns }: { reached: Position; turns: BackgroundTurns },
    work: () => Promise<Result>,
  ): Promise<Result> {
    await connection.begin();
    await connection.run(`SELECT pg_advisory_xact_lock(${BACKGROUND_LOCK_CLASS}, ${this.#lockId})`);
    const result = await work();
    await turns.commit(reached, async (whole) => {
      await this.#assertUnchanged(connection);
      await this.#seal(whole, connection);
    });
    return result;
  }

  /** Runs a part of the open transaction, and rolls all of it back if that fails. */
  async within<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      return await work();
    } catch (error) {
      await this.connection.rollback();
      // A rival ends this session as it takes over, which must not pass for an outage.
      if (hasCode(error, 'SINK_UNAVAILABLE') && !this.connection.isConnected) {
        await this.#check().catch((cause: Error) => (hasCode(cause, 'FENCED') ? Promise.reject(cause) : undefined));
      }
      throw error;
    }
  }

  /** While the lake is quiet, notices a takeover, an outage, or a database put back to an earlier state. */
  async watch(): Promise<void> {
    const isDue = performance.now() - this.#checkedAtMs > this.connection.patienceMs;
    if (isDue || !this.connection.isConnected) await this.#check();
  }

  async #check(): Promise<void> {
    await this.connection.transaction(() => this.#assertUnchanged());
  }

  async #assertUnchanged(connection = this.connection): Promise<void> {
    const { name, sink } = this.owner;
    const [row] = await connection.rows<{ epoch: string; commits: string }>(
      'SELECT epoch, commits FROM _lakewake.sinks WHERE name = $1 AND sink = $2',
      [name, sink],
    );
    if (row && BigInt(row.epoch) > BigInt(this.#epoch)) throw this.#fenced();
    if (row?.epoch !== this.#epoch || Number(row.commits) !== this.#commits) {
      throw new LakewakeError('SINK_UNAVAILABLE', `The database of sink ${sink} was restored or has failed over.`, {
        remedy: 'lakewake goes on from the offset that the database now holds.',
      });
    }
    this.#checkedAtMs = performance.now();
  }

  /** Stores the offset and commits, unless another instance has opened the sink. */
  async #seal(position: Position | undefined, connection = this.connection): Promise<void> {
    const { name, sink } = this.owner;
    const raise = 'UPDATE _lakewake.sinks SET commits = commits + 1 WHERE name = $1 AND sink = $2 AND epoch = $3';
    const sealed = await (position
      ? connection.run(
          `WITH ours AS (${raise} RETURNING name, sink)
           INSERT INTO _lakewake.offsets (name, sink, snapshot_id, snapshot_time, committed_at, cursor)
           SELECT name, sink, $4, timestamptz 'epoch' + $5::interval, clock_timestamp(), $6 FROM ours
           ON CONFLICT (name, sink) DO UPDATE SET snapshot_id = excluded.snapshot_id,
             snapshot_time = excluded.snapshot_time, committed_at = excluded.committed_at, cursor = excluded.cursor`,
          [
            name,
            sink,
            this.#epoch,
            position.snapshotId,
            `${position.snapshotTimeUs} microseconds`,
            encodeCursor(this.owner, position),
          ],
        )
      : connection.run(raise, [name, sink, this.#epoch]));
    if (!sealed) throw this.#fenced();
    await connection.commit();
    this.#position = position ?? this.#position;
    this.#commits++;
  }

  #fenced(): LakewakeError {
    return new LakewakeError('FENCED', `Another instance has opened sink ${this.owner.sink}.`);
  }
}
