import pg from 'pg';
import { messageOf } from '../errors/error.js';
import { withGrace } from '../util/grace.js';
import { connect, disconnect } from './connect.js';
import { connectTimeout, parseConnectionString, wantsPrimary, withDefaults } from './connection-string.js';

/** Its statements are small, and a lease must not lapse over one. */
const LONGEST_WAIT_MS = 10_000;

export interface Patience {
  /** How long the server may be silent. */
  timeoutMs?: number;
  /** After it, a call gets only a moment. */
  signal?: AbortSignal;
}

export function connectToCatalog(
  connection: string,
  timeoutMs: number,
  signal: AbortSignal,
  more?: pg.ClientConfig,
): Promise<pg.Client> {
  const given = withDefaults(parseConnectionString(connection), process.env);
  const keywords = { connect_timeout: connectTimeout(timeoutMs), ...given };
  const terms = {
    name: 'the catalog',
    acceptsStandby: !wantsPrimary(keywords),
    denied: 'CATALOG_DENIED',
    missing: 'CATALOG_MISSING',
    unavailable: 'CATALOG_UNAVAILABLE',
  } as const;
  // As for DuckDB's libpq, which reads the same string.
  return connect({ keywords, baseFolder: process.cwd(), ...terms }, signal, more);
}

/** Whether the server lets a client in and then leaves it waiting, as a stuck pooler does. */
export async function isSilent(connection: string, patience: Patience): Promise<boolean> {
  const trial = new PlainConnection(connection, patience);
  const failure = await trial.query('SELECT').then(() => '', messageOf);
  await trial.close();
  return failure === 'Query read timeout';
}

/** One connection to a Postgres catalog, made when needed and dropped after any error. It opens no transaction. */
export class PlainConnection {
  #client: pg.Client | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  readonly #closing = new AbortController();

  /** A function gives the string anew for each login. */
  constructor(
    private readonly connection: string | (() => string),
    private readonly patience: Patience = {},
  ) {}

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
    this.#closing.abort();
    await this.#queue.catch(() => undefined);
    this.#drop();
  }

  async #query<Row extends pg.QueryResultRow>(sql: string, parameters: unknown[]): Promise<pg.QueryResult<Row>> {
    const { connection, patience } = this;
    const login = new AbortController();
    const cut = (): void => {
      login.abort(new Error('The catalog did not answer.'));
      this.#drop();
    };
    const ask = async (): Promise<pg.QueryResult<Row>> => {
      const { timeoutMs = LONGEST_WAIT_MS } = patience;
      this.#client ??= await connectToCatalog(
        typeof connection === 'string' ? connection : connection(),
        timeoutMs,
        login.signal,
        { query_timeout: Math.min(timeoutMs, LONGEST_WAIT_MS) },
      );
      return this.#client.query<Row>(sql, parameters);
    };
    try {
      return await withGrace(patience.signal, cut, () => withGrace(this.#closing.signal, cut, ask));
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
