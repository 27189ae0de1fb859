import { ResultReturnType, type DuckDBAppender, type DuckDBConnection, type DuckDBDataChunk } from '@duckdb/node-api';
import { DuckdbError, LakewakeError, messageOf } from '../errors/error.js';
import type { Relation } from './sql.js';

/**
 * Connections whose transaction an internal error has left open for good. Closing or collecting one makes DuckDB throw
 * from a destructor, which ends the process and so every sink.
 */
const stuck = new Set<DuckDBConnection>();

function abandon(connection: DuckDBConnection): void {
  // A process that ends by itself collects everything, and one that is told to exit does not.
  if (stuck.size === 0) process.once('beforeExit', () => process.exit());
  stuck.add(connection);
}

/** One DuckDB connection, without the driver's ways of failing silently. It runs one statement at a time. */
export class Session {
  #answers = 0;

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
      appender.flushSync();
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
      await this.connection.run('ROLLBACK').catch((refusal: unknown) => {
        if (/database has been invalidated/.test(messageOf(refusal))) abandon(this.connection);
      });
      throw error;
    }
  }

  close(): void {
    this.onClose();
    if (!stuck.has(this.connection)) this.connection.closeSync();
  }

  async #ask<Answer>(request: () => Promise<Answer>): Promise<Answer> {
    this.signal?.throwIfAborted();
    try {
      return await request();
    } catch (error) {
      throw new DuckdbError(error);
    } finally {
      this.#answers++;
    }
  }
}
