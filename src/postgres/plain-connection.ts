import pg from 'pg';
import { connect, disconnect } from './connect.js';
import { parseConnectionString, withDefaults } from './connection-string.js';

const TIMEOUT_MS = 10_000;

function connectToCatalog(connection: string): Promise<pg.Client> {
  const keywords = withDefaults(parseConnectionString(connection), process.env);
  const terms = { acceptsStandby: true, denied: 'CATALOG_DENIED', unavailable: 'CATALOG_UNAVAILABLE' } as const;
  // As for DuckDB's libpq, which reads the same string.
  return connect({ keywords, baseFolder: process.cwd(), ...terms }, undefined, { query_timeout: TIMEOUT_MS });
}

/** One connection to a Postgres catalog, made when needed and dropped after any error. It opens no transaction. */
export class PlainConnection {
  #client: pg.Client | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(private readonly connection: string) {}

  query<Row extends pg.QueryResultRow>(sql: string, parameters: unknown[] = []): Promise<pg.QueryResult<Row>> {
    const earlier = this.#queue;
    const result = earlier.then(
      () => this.#query<Row>(sql, parameters),
      // Calls that waited behind a time-out fail with it, and do not each wait for one of their own.
      (error: unknown) => {
        if (error instanceof pg.DatabaseError) return this.#query<Row>(sql, parameters);
        throw error;
      },
    );
    this.#queue = result;
    const forget = (): void => {
      if (this.#queue === result) this.#queue = Promise.resolve();
    };
    result.then(forget, forget);
    return result;
  }

  async close(): Promise<void> {
    await this.#queue.catch(() => undefined);
    this.#drop();
  }

  async #query<Row extends pg.QueryResultRow>(sql: string, parameters: unknown[]): Promise<pg.QueryResult<Row>> {
    try {
      this.#client ??= await connectToCatalog(this.connection);
      return await this.#client.query<Row>(sql, parameters);
    } catch (error) {
      // A missing table is routine before the first write.
      if ((error as pg.DatabaseError).code !== '42P01') this.#drop();
      throw error;
    }
  }

  #drop(): void {
    void this.#client?.end().catch(() => undefined);
    // A server that has gone silent would never answer the goodbye.
    if (this.#client) disconnect(this.#client);
    this.#client = undefined;
  }
}
