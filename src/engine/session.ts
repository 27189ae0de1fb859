import { ResultReturnType, type DuckDBAppender, type DuckDBConnection, type DuckDBDataChunk } from '@duckdb/node-api';
import { DuckdbError, LakewakeError, messageOf } from '../errors/error.js';
import { Mutex } from '../util/mutex.js';
import { noteHungCall } from './hung-calls.js';
import type { Relation } from './sql.js';

/**
 * Connections whose transaction an internal error has left open for good. Closing or collecting one makes DuckDB throw
 * from a destructor, which ends the process and so every sink.
 */
const stuck = new Set<DuckDBConnection>();

function keepOpen(connection: DuckDBConnection): void {
  // A process that ends by itself collects everything, and one that is told to exit does not.
  if (stuck.size === 0) process.once('beforeExit', () => process.exit());
  stuck.add(connection);
}

/** One DuckDB connection, without the driver's ways of failing silently. Its statements take turns. */
export class Session {
  #answers = 0;
  /** A statement would close the result of another that is still under way. */
  readonly #turns = new Mutex();
  /** The calls in flight, each with the means to fail its caller. */
  readonly #calls = new Map<Promise<unknown>, (reason: Error) => void>();
  #abandoned: { reason: Error; released: Promise<void> } | undefined;

  constructor(
    readonly connection: DuckDBConnection,
    private readonly signal: AbortSignal | undefined,
    private readonly onClose: () => void,
  ) {}

  /** Changes whenever DuckDB has got further with this session's work. */
  get activity(): string {
    const { rows_processed, percentage } = this.connection.progress;
    return `${this.#answers} ${rows_processed} ${percentage}`;
  }

  get isBusy(): boolean {
    return this.#calls.size > 0;
  }

  /** Set once the session is abandoned. It resolves when the call has ended after all, and the session is closed. */
  get released(): Promise<void> | undefined {
    return this.#abandoned?.released;
  }

  /** Fails the call in hand, if there is one, and every later one. DuckDB itself may go on waiting. */
  abandon(reason: Error): void {
    if (this.#abandoned || !this.isBusy) return;
    this.connection.interrupt();
    const released = Promise.allSettled(this.#calls.keys())
      // Closing would roll back too, but on the main thread, where a server's silence stops everything.
      .then(() => this.#rollBack(() => this.connection.run('ROLLBACK')))
      .then(() => this.#close());
    this.#abandoned = { reason, released };
    noteHungCall(released);
    for (const fail of this.#calls.values()) fail(reason);
  }

  /** Like `run`, but also after an abort, and with the driver's own error. */
  async cleanUp(sql: string): Promise<void> {
    await this.#call(() => this.connection.run(sql));
  }

  /** Runs statements, and returns how many rows the last one changed. */
  async run(sql: string): Promise<number> {
    return (await this.#ask(() => this.connection.run(sql))).rowsChanged;
  }

  /** Reads a small result whole. BIGINT arrives as `bigint`. Not for the lake's cells: use `stream`, or stay in SQL. */
  async rows<Row>(sql: string): Promise<Row[]> {
    return (await this.#ask(() => this.connection.runAndReadAll(sql))).getRowObjectsJS() as Row[];
  }

  /** Reads the one number that a query gives. NULL is 0. */
  async count(sql: string): Promise<number> {
    const [row] = await this.rows<Record<string, unknown>>(sql);
    return Number(Object.values(row ?? {})[0] ?? 0);
  }

  /** Streams a result, and throws if it ends early. Run nothing else on this session meanwhile. */
  async *stream(relation: Relation): AsyncGenerator<DuckDBDataChunk> {
    const result = await this.#ask(() => this.connection.stream(relation));
    for (let chunk; (chunk = await this.#ask(() => result.fetchChunk()))?.rowCount;) yield chunk;
    if (result.returnType !== ResultReturnType.INVALID) return;
    // The driver ends a failed stream like a finished one and keeps the error. Run it again to learn the cause.
    await this.run(`SELECT max(hash(COLUMNS(*))) FROM (${relation})`);
    throw new Error('A DuckDB result ended before its last row.');
  }

  /** Lends an appender to a table of the database `memory`. */
  async append(table: string, fill: (appender: DuckDBAppender) => Promise<void>): Promise<void> {
    const appender = await this.#ask(() => this.connection.createAppender(table, 'main', 'memory'));
    try {
      await fill(appender);
      await this.#turns.run(() => Promise.resolve(appender.flushSync()));
    } catch (error) {
      throw error instanceof LakewakeError ? error : new DuckdbError(error);
    } finally {
      appender.closeSync();
    }
  }

  /** Commits if `work` resolves, else rolls back. */
  async transaction<Result>(work: () => Promise<Result>): Promise<Result> {
    await this.run('BEGIN');
    try {
      const result = await work();
      // COMMIT alone resolves on a transaction that a caught error has aborted. The SELECT does not.
      await this.run('SELECT 1; COMMIT');
      return result;
    } catch (error) {
      await this.#rollBack(() => this.cleanUp('ROLLBACK'));
      throw error;
    }
  }

  close(): void {
    // The driver would free the connection under a running call.
    if (this.isBusy) this.abandon(new Error('The session was closed.'));
    if (!this.#abandoned) this.#close();
  }

  async #rollBack(request: () => Promise<unknown>): Promise<void> {
    await request().catch((refusal: unknown) => {
      if (/database has been invalidated/.test(messageOf(refusal))) keepOpen(this.connection);
    });
  }

  #close(): void {
    this.onClose();
    if (!stuck.has(this.connection)) this.connection.closeSync();
  }

  #ask<Answer>(request: () => Promise<Answer>): Promise<Answer> {
    return this.#turns.run(() => {
      this.signal?.throwIfAborted();
      return this.#call(request).catch((error: unknown) => {
        throw this.#abandoned?.reason ?? new DuckdbError(error);
      });
    });
  }

  async #call<Answer>(request: () => Promise<Answer>): Promise<Answer> {
    if (this.#abandoned) throw this.#abandoned.reason;
    const call = request();
    try {
      return await new Promise<Answer>((resolve, reject) => {
        this.#calls.set(call, reject);
        call.then(resolve, reject);
      });
    } finally {
      this.#calls.delete(call);
      this.#answers++;
    }
  }
}
