import { pipeline } from 'node:stream/promises';
import pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { briefly, LakewakeError } from '../../errors/error.js';
import { connect, disconnect, type Server } from '../../postgres/connect.js';
import type { SinkContext } from '../sink.js';

const OLDEST_SERVER = 14;
/** Below this, a busy machine would be taken for a frozen one. */
const SHORTEST_PATIENCE_MS = 3000;
const GOODBYE_MS = 1000;

/** Whether Postgres raised the error, with a SQLSTATE that starts in one of these ways. */
export function hasState(error: unknown, ...prefixes: string[]): error is pg.DatabaseError {
  return error instanceof pg.DatabaseError && prefixes.some((prefix) => error.code?.startsWith(prefix));
}

interface Link {
  client: pg.Client;
  /** What each transaction sets, for itself alone, so that a pooler may stand in between. */
  settings: string;
}

/**
 * One session, used a transaction at a time, which connects again between transactions if it must.
 * Errors that Postgres raises pass unchanged, and may quote cells: give them to `explainPostgres`.
 */
export class Connection {
  /** How long either side bears with the other's silence. */
  readonly patienceMs: number;
  #link: Link | undefined;
  #watchdog: NodeJS.Timeout | undefined;
  /** Set inside a transaction. */
  #backendPid: number | undefined;
  #waiting: { sinceMs: number; probing?: boolean } | undefined;
  #ping: Promise<unknown> | undefined;

  constructor(
    private readonly server: Server,
    private readonly context: Pick<SinkContext, 'signal' | 'leaseMs' | 'onAlive'>,
  ) {
    this.patienceMs = Math.max(context.leaseMs, SHORTEST_PATIENCE_MS);
  }

  get isConnected(): boolean {
    return !!this.#link;
  }

  async rows<Row>(sql: string, parameters?: unknown[]): Promise<Row[]> {
    return (await this.#query(sql, parameters)).rows as Row[];
  }

  /** Runs statements, and returns how many rows the last one changed. */
  async run(sql: string, parameters?: unknown[]): Promise<number> {
    return (await this.#query(sql, parameters)).rowCount ?? 0;
  }

  /** Feeds a COPY FROM STDIN, and returns how many rows it took. A failure ends the session. */
  async copy(sql: string, chunks: AsyncIterable<Buffer>): Promise<number> {
    let sourceError: Error | undefined;
    async function* watched(): AsyncGenerator<Buffer> {
      const iterator = chunks[Symbol.asyncIterator]();
      for (;;) {
        const next = await iterator.next().catch((error: Error) => Promise.reject((sourceError = error)));
        if (next.done) return;
        yield next.value;
      }
    }
    try {
      return await this.#await(async (client) => {
        const stream = client.query(copyFrom(sql));
        await pipeline(watched(), stream);
        return stream.rowCount;
      });
    } catch (error) {
      this.#drop();
      throw sourceError ?? error;
    }
  }

  async begin(mode = 'READ COMMITTED'): Promise<void> {
    const { settings } = (this.#link ??= await this.#connect());
    const [row] = await this.rows<{ pid: number }>(
      `BEGIN ISOLATION LEVEL ${mode}; ${settings}; SELECT pg_backend_pid() AS pid`,
    );
    this.#backendPid = row?.pid;
  }

  async commit(): Promise<void> {
    // Postgres answers the COMMIT of a failed transaction with ROLLBACK, and no error.
    if ((await this.#query('COMMIT')).command !== 'COMMIT') throw new Error('Postgres rolled a transaction back.');
    this.#backendPid = undefined;
  }

  async rollback(): Promise<void> {
    if (this.#link) await this.run('ROLLBACK').catch(this.#drop);
    this.#backendPid = undefined;
  }

  /** Commits if `work` resolves, else rolls back. */
  async transaction<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      await this.begin();
      const result = await work();
      await this.commit();
      return result;
    } catch (error) {
      await this.rollback();
      throw error;
    }
  }

  /** Like `run`, but if it fails in one of these SQLSTATEs, the transaction goes on and the result is the error. */
  async attempt(states: string[], sql: string, parameters?: unknown[]): Promise<number | pg.DatabaseError> {
    await this.run('SAVEPOINT attempt');
    try {
      const count = await this.run(sql, parameters);
      await this.run('RELEASE attempt');
      return count;
    } catch (error) {
      if (!hasState(error, ...states)) throw error;
      await this.run('ROLLBACK TO attempt; RELEASE attempt');
      return error;
    }
  }

  async close(): Promise<void> {
    const timer = setTimeout(this.#drop, this.#waiting ? 0 : GOODBYE_MS);
    await this.#link?.client.end().catch(() => undefined);
    clearTimeout(timer);
    this.#drop();
  }

  async #connect(): Promise<Link> {
    const client = await connect(this.server, this.context.signal);
    const link = (this.#link = { client, settings: '' });
    for (const event of ['error', 'end'] as const) client.on(event, () => this.#link === link && this.#drop());
    this.context.signal.addEventListener('abort', this.#drop);
    this.#watchdog = setInterval(() => void this.#watch(), this.patienceMs / 4).unref();
    const [found] = await this.rows<{ major: number; onWindows: boolean }>(
      `SELECT current_setting('server_version_num')::int / 10000 AS major,
         version() ~* 'visual c|msvc|mingw|windows' AS "onWindows"`,
    );
    if (!found || found.major < OLDEST_SERVER) {
      this.#drop();
      throw new LakewakeError('POSTGRES_UNSUPPORTED', `The server is Postgres ${found?.major}.`);
    }
    link.settings = [
      `idle_in_transaction_session_timeout = ${this.patienceMs}`,
      `lock_timeout = ${2 * this.patienceMs}`,
      'statement_timeout = 0',
      ...(found.major >= 17 ? ['transaction_timeout = 0'] : []),
      ...(found.onWindows ? [] : ['client_connection_check_interval = 1000']),
      `DateStyle = ISO`,
      `IntervalStyle = postgres`,
      'extra_float_digits = 3',
      'array_nulls = on',
      'standard_conforming_strings = on',
      // A policy would hide rows from a comparison. With this, it raises an error instead.
      'row_security = off',
      'jit = off',
    ]
      .map((setting) => `SET LOCAL ${setting}`)
      .join('; ');
    return link;
  }

  async #query(sql: string, parameters?: unknown[]): Promise<pg.QueryResult> {
    const results = await this.#await((client) => client.query(sql, parameters));
    return [results].flat().at(-1) ?? results;
  }

  async #await<Result>(request: (client: pg.Client) => Promise<Result>): Promise<Result> {
    this.context.signal.throwIfAborted();
    const client = this.#link?.client;
    if (!client) throw new LakewakeError('SINK_UNAVAILABLE', 'The connection to Postgres was lost.');
    this.#waiting = { sinceMs: performance.now() };
    try {
      await this.#ping;
      return await request(client);
    } catch (error) {
      this.context.signal.throwIfAborted();
      if (error instanceof pg.DatabaseError && !hasState(error, '08', '57P', '25P03')) throw error;
      this.#drop();
      throw new LakewakeError('SINK_UNAVAILABLE', `The connection to Postgres was lost: ${briefly(error)}.`);
    } finally {
      this.context.onAlive?.();
      this.#waiting = undefined;
    }
  }

  /**
   * Keeps an open transaction from timing out while DuckDB works, which a frozen process cannot do. And ends a wait
   * for an answer that will never come: a second session asks whether the first is still at work.
   */
  async #watch(): Promise<void> {
    const waiting = this.#waiting;
    if (!waiting) {
      if (!this.#backendPid || this.#ping) return;
      await (this.#ping = this.#link?.client.query('SELECT').catch(() => undefined));
      this.#ping = undefined;
      return;
    }
    if (waiting.probing || performance.now() - waiting.sinceMs < this.patienceMs) return;
    waiting.probing = true;
    if (await this.#isAtWork()) this.context.onAlive?.();
    else if (this.#waiting === waiting) this.#drop();
    Object.assign(waiting, { probing: false, sinceMs: performance.now() });
  }

  async #isAtWork(): Promise<boolean> {
    let client: pg.Client | undefined;
    const signal = AbortSignal.any([this.context.signal, AbortSignal.timeout(2 * this.patienceMs)]);
    signal.addEventListener('abort', () => client && disconnect(client));
    try {
      client = await connect(this.server, signal);
      const { rowCount } = await client.query(
        `SELECT FROM pg_stat_activity
         WHERE pid = $1 AND (state NOT LIKE 'idle%' OR state_change > now() - interval '1 second') IS NOT FALSE`,
        [this.#backendPid],
      );
      await client.end();
      return !!rowCount;
    } catch (error) {
      if (client) disconnect(client);
      // A server that turns the second session away is at least there.
      return /too many|connection slots|denied|authentication/i.test(briefly(error));
    }
  }

  readonly #drop = (): void => {
    const link = this.#link;
    this.#link = this.#backendPid = undefined;
    clearInterval(this.#watchdog);
    this.context.signal.removeEventListener('abort', this.#drop);
    if (link) disconnect(link.client);
  };
}
