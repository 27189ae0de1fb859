import pg from 'pg';
import { libpqConnections } from './libpq.js';

const TIMEOUT_MS = 10_000;

async function connectTo(config: pg.ClientConfig): Promise<pg.Client> {
  const client = new pg.Client({
    ...config,
    application_name: 'lakewake',
    keepAlive: true,
    connectionTimeoutMillis: TIMEOUT_MS,
    query_timeout: TIMEOUT_MS,
  });
  // The next query reports a lost connection. Without a listener it would end the process.
  client.on('error', () => undefined);
  await client.connect();
  return client;
}

function hangUp(client: pg.Client): void {
  void client.end().catch(() => undefined);
  // A server that has gone silent would never answer the goodbye.
  client.connection.stream.destroy();
}

async function isStandby(client: pg.Client): Promise<boolean> {
  const answer = await client.query<{ standby: boolean }>('SELECT pg_is_in_recovery() AS standby').catch(() => null);
  return answer?.rows[0]?.standby ?? true;
}

/** Connects to the first host that answers, preferring one that can be written to. */
async function connect(connection: string): Promise<pg.Client> {
  const configs = libpqConnections(connection);
  const severalHosts = new Set(configs.map(({ host, port }) => `${host}:${port}`)).size > 1;
  let standby: pg.Client | undefined;
  let failure: unknown;
  for (const config of configs) {
    try {
      const client = await connectTo(config);
      const found = !severalHosts || !(await isStandby(client));
      if (standby) hangUp(standby);
      if (found) return client;
      standby = client;
    } catch (error) {
      // What a server said is worth more than a failure to reach one.
      if (!(failure instanceof pg.DatabaseError)) failure = error;
    }
  }
  if (standby) return standby;
  throw failure;
}

/** One connection to a Postgres catalog, made when needed and dropped after any error. It opens no transaction. */
export class PlainConnection {
  readonly #connection: string;
  #client: pg.Client | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(connection: string) {
    this.#connection = connection;
  }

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
      this.#client ??= await connect(this.#connection);
      return await this.#client.query<Row>(sql, parameters);
    } catch (error) {
      // A missing table is routine before the first write.
      if ((error as pg.DatabaseError).code !== '42P01') this.#drop();
      throw error;
    }
  }

  #drop(): void {
    if (this.#client) hangUp(this.#client);
    this.#client = undefined;
  }
}
