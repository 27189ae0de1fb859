import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { hasCode, LakewakeError } from '../../errors/error.js';
import { encodeCursor, type Owner } from '../../offsets/cursor.js';
import type { Batch } from '../../source/batch.js';
import type { Position } from '../../source/position.js';
import { allEnded } from '../../util/batcher.js';
import type { BackgroundTurns } from '../sink.js';
import { hasState, type Connection } from './connection.js';
import { OWN_SCHEMA } from './names.js';
import type { PostgresSettings } from './settings.js';
import { BEHIND, ensureSchema, hasStore, readPosition, STORE_FORMAT, TABLES, targetOf } from './store-tables.js';

/** The first half of every advisory lock that lakewake takes: "lake" in ASCII. */
const LOCK_CLASS = 0x6c616b65;
const BACKGROUND_LOCK_CLASS = LOCK_CLASS + 1;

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

  /** Whether the sink has committed here before, so that there is nothing to make or take over. */
  async isEstablished(settings: PostgresSettings): Promise<boolean> {
    const { connection, owner } = this;
    const isComplete = `SELECT FROM _lakewake.offsets WHERE name = $1 AND sink = $2 AND to_regclass('_lakewake.behind') IS NOT NULL`;
    try {
      const [count] = await connection.inOneTrip(() =>
        allEnded([connection.run(isComplete, [owner.name, owner.sink]), readPosition(connection, owner, settings)]),
      );
      return count > 0;
    } catch (error) {
      // `fence` comes upon a true refusal again.
      if (hasState(error, '42', '3F') || hasCode(error, 'SINK_FOREIGN')) return false;
      throw error;
    }
  }

  /**
   * Makes the tables if need be, shuts out every earlier instance, and gives the committed position. `look` is run
   * after that. For an established sink all this is one round trip, so `look` must ask for its statements at once.
   */
  async fence<Seen>(
    settings: PostgresSettings,
    { isEstablished, look }: { isEstablished: boolean; look: () => Promise<Seen> },
  ): Promise<{ position: Position | undefined; seen: Seen }> {
    const { connection, owner } = this;
    if (!isEstablished) await this.#fenceFirstTime(settings);
    const rivals = `FROM pg_locks WHERE locktype = 'advisory' AND classid IN (${LOCK_CLASS}, ${BACKGROUND_LOCK_CLASS})
      AND objid = ${this.#lockId} AND objsubid = 2 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`;
    const [, hasRivals, seen] = await allEnded([
      isEstablished && connection.inOneTrip(() => this.#raiseEpoch(settings)),
      connection.run(`SELECT ${rivals}`),
      look(),
    ]);
    const terminate = `SELECT pg_terminate_backend(pid) ${rivals}
      AND EXISTS (SELECT FROM _lakewake.sinks WHERE name = $1 AND sink = $2 AND epoch = $3)`;
    if (hasRivals)
      await connection.transaction(() =>
        connection.attempt(['42501'], terminate, [owner.name, owner.sink, this.#epoch]),
      );
    return { position: this.#position, seen };
  }

  async #fenceFirstTime(settings: PostgresSettings): Promise<void> {
    const { connection } = this;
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
      await this.#raiseEpoch(settings);
    });
  }

  async #raiseEpoch(settings: PostgresSettings): Promise<void> {
    const { connection, owner } = this;
    const [[row], position] = await allEnded([
      // The clock keeps an epoch from coming round again after a restore from a backup.
      connection.rows<{ epoch: string; commits: string }>(
        `INSERT INTO _lakewake.sinks AS s (name, sink, format, mode, target, epoch)
         VALUES ($1, $2, ${STORE_FORMAT}, $3, $4, extract(epoch FROM clock_timestamp()) * 1000)
         ON CONFLICT (name, sink) DO UPDATE
           SET epoch = greatest(s.epoch + 1, excluded.epoch), mode = excluded.mode, target = excluded.target
         RETURNING epoch, commits`,
        [owner.name, owner.sink, settings.mode, targetOf(settings)],
      ),
      // The row was locked by any commit in flight, so only now is the position final.
      readPosition(connection, owner, settings),
    ]);
    this.#epoch = row?.epoch ?? '0';
    this.#commits = Number(row?.commits);
    this.#position = position;
    this.#checkedAtMs = performance.now();
  }

  /**
   * A transaction that commits only if no other instance has opened the sink. With a batch, it stores the offset.
   * `look` only reads, and shares the first round trip.
   */
  async transaction<Result>(work: () => Promise<Result>, batch?: Batch, look?: () => Promise<void>): Promise<Result> {
    await this.begin(batch, look);
    const result = await this.within(work);
    await this.commit(batch?.to);
    return result;
  }

  begin(batch?: Batch, look?: () => Promise<void>): Promise<void> {
    return this.within(async () => {
      if (batch && !isDeepStrictEqual(batch.from, this.#position))
        throw new LakewakeError('FENCED', `Sink ${this.owner.sink} does not stand where the batch begins.`);
      await allEnded([
        this.connection.begin(),
        // A user's deferrable constraints are judged on whole snapshots.
        this.connection.run('SET CONSTRAINTS ALL DEFERRED'),
        this.connection.run(`SELECT pg_advisory_xact_lock(${LOCK_CLASS}, ${this.#lockId})`),
        this.#assertUnchanged(),
        look?.(),
      ]);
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
    await this.connection.inOneTrip(() => this.#assertUnchanged());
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
    const raise = `ours AS (UPDATE _lakewake.sinks SET commits = commits + 1
      WHERE name = $1 AND sink = $2 AND epoch = $3 RETURNING name, sink)`;
    const store = `stored AS (INSERT INTO _lakewake.offsets (name, sink, snapshot_id, snapshot_time, committed_at, cursor)
      SELECT name, sink, $4, timestamptz 'epoch' + $5::interval, clock_timestamp(), $6 FROM ours
      ON CONFLICT (name, sink) DO UPDATE SET snapshot_id = excluded.snapshot_id,
        snapshot_time = excluded.snapshot_time, committed_at = excluded.committed_at, cursor = excluded.cursor)`;
    // The COMMIT travels with this, so only an error can stop it.
    const failIfFenced = `SELECT CAST(CASE WHEN count(*) = 0 THEN 'another instance has opened the sink' END AS int) FROM ours`;
    const offset = position && [
      position.snapshotId,
      `${position.snapshotTimeUs} microseconds`,
      encodeCursor(this.owner, position),
    ];
    const sealed = connection
      .run(`WITH ${offset ? `${raise}, ${store}` : raise} ${failIfFenced}`, [
        name,
        sink,
        this.#epoch,
        ...(offset ?? []),
      ])
      .catch((error: Error) => Promise.reject(hasState(error, '22P02') ? this.#fenced() : error));
    await allEnded([sealed, connection.commit()]);
    this.#position = position ?? this.#position;
    this.#commits++;
  }

  #fenced(): LakewakeError {
    return new LakewakeError('FENCED', `Another instance has opened sink ${this.owner.sink}.`);
  }
}
