import { pipeline } from 'node:stream/promises';
import pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { briefly, LakewakeError } from '../../errors/error.js';
import { connect, disconnect, isTurnedAway, type Server } from '../../postgres/connect.js';
import { allEnded } from '../../util/batcher.js';
import type { SinkContext } from '../sink.js';
import { StatementQueue } from './statement-queue.js';
import { openingStatement, type Backend } from './transaction-settings.js';

const OLDEST_SERVER = 14;
/** Below this, a busy machine would be taken for a frozen one. */
const SHORTEST_PATIENCE_MS = 3000;
const GOODBYE_MS = 1000;

/** Whether Postgres raised the error, with a SQLSTATE that starts in one of these ways. */
export function hasState(error: unknown, ...prefixes: string[]): error is pg.DatabaseError {
  return error instanceof pg.DatabaseError && prefixes.some((prefix) => error.code?.startsWith(prefix));
}

/**
 * One session, used a transaction at a time, which connects again between transactions if it must. Statements that
 * are asked for together share a round trip.
 * Errors that Postgres raises pass unchanged, and may quote cells: give them to `explainPostgres`.
 */
export class Connection {
  /** How long either side bears with the other's silence. */
  readonly patienceMs: number;
  readonly #queue = new StatementQueue((request, mayConnect) => this.#await(request, mayConnect));
  #client: pg.Client | undefined;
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
    return !!this.#client;
  }

  async rows<Row>(sql: string, parameters?: unknown[]): Promise<Row[]> {
    return (await this.#queue.ask({ sql, parameters })).rows as Row[];
  }

  /** Runs statements, and returns how many rows the last one changed. */
  async run(sql: string, parameters?: unknown[]): Promise<number> {
    return (await this.#queue.ask({ sql, parameters })).rowCount;
  }

  /** Unlike one text with semicolons, these can share their round trip with others. */
  async runEach(statements: string[]): Promise<void> {
    await allEnded(statements.map((sql) => this.run(sql)));
  }

  /** Sends a statement along with the transaction's next one, which fails if this does. A COPY does not take it along. */
  defer(sql: string): void {
    this.#queue.defer(sql);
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
    const [, [backend]] = await allEnded([
      this.run(`BEGIN ISOLATION LEVEL ${mode}`),
      this.rows<Backend>(openingStatement(this.patienceMs)),
    ]);
    if (!backend || backend.major < OLDEST_SERVER) {
      this.#drop();
      throw new LakewakeError('POSTGRES_UNSUPPORTED', `The server is Postgres ${backend?.major}.`);
    }
    this.#backendPid = backend.pid;
  }

  async commit(): Promise<void> {
    // Postgres answers the COMMIT of a failed transaction with ROLLBACK, and no error.
    if ((await this.#queue.ask({ sql: 'COMMIT' })).command !== 'COMMIT')
      throw new Error('Postgres rolled a transaction back.');
    this.#backendPid = undefined;
  }

  async rollback(): Promise<void> {
    this.#queue.dropDeferred();
    if (this.#client) await this.run('ROLLBACK').catch(this.#drop);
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

  /** A whole transaction in one round trip. `work` must ask for all its statements before it awaits anything. */
  async inOneTrip<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      return (await allEnded([this.begin(), work(), this.commit()]))[1];
    } catch (error) {
      await this.rollback();
      throw error;
    } finally {
      this.#backendPid = undefined;
    }
  }

  /** Like `run`, but if it fails in one of these SQLSTATEs, the transaction goes on and the result is the error. */
  async attempt(states: string[], sql: string, parameters?: unknown[]): Promise<number | pg.DatabaseError> {
    try {
      return (
        await allEnded([this.run('SAVEPOINT attempt'), this.run(sql, parameters), this.run('RELEASE attempt')])
      )[1];
    } catch (error) {
      if (!hasState(error, ...states)) throw error;
      await this.run('ROLLBACK TO attempt; RELEASE attempt');
      return error;
    }
  }

  async close(): Promise<void> {
    const timer = setTimeout(this.#drop, this.#waiting ? 0 : GOODBYE_MS);
    await this.#client?.end().catch(() => undefined);
    clearTimeout(timer);
    this.#drop();
  }

  async #connect(): Promise<pg.Client> {
    const client = (this.#client = await connect(this.server, this.context.signal));
    for (const event of ['error', 'end'] as const) client.on(event, () => this.#client === client && this.#drop());
    this.context.signal.addEventListener('abort', this.#drop);
    this.#watchdog = setInterval(() => void this.#watch(), this.patienceMs / 4).unref();
    return client;
  }

  async #await<Result>(request: (client: pg.Client) => Promise<Result>, mayConnect = false): Promise<Result> {
    this.context.signal.throwIfAborted();
    const client = this.#client ?? (mayConnect && (await this.#connect()));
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
      await (this.#ping = this.#client?.query('SELECT').catch(() => undefined));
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
        // While a transaction's first statements are away, only the login has told the backend.
        [this.#backendPid ?? (this.#client as { processID?: number } | undefined)?.processID],
      );
      await client.end();
      return !!rowCount;
    } catch (error) {
      if (client) disconnect(client);
      return isTurnedAway(error);
    }
  }

  readonly #drop = (): void => {
    const client = this.#client;
    this.#client = this.#backendPid = undefined;
    this.#queue.dropDeferred();
    clearInterval(this.#watchdog);
    this.context.signal.removeEventListener('abort', this.#drop);
    if (client) disconnect(client);
  };
}
