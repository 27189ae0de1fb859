import type pg from 'pg';
import { Batcher } from '../util/batcher.js';
import { disconnect, isTurnedAway } from './connect.js';
import { connectToCatalog } from './plain-connection.js';
import { sendTogether, type Answer, type Statement } from './round-trip.js';
import { LOOKS, silentCatalog } from './silence.js';

/** However many sinks a process has, the lake's writers keep the rest of the server's connections. */
const MOST_CONNECTIONS = 8;
const KEEP_SPARE_MS = 60_000;

/** The connections through which all of a process's readers reach one Postgres catalog. */
export class CatalogPool {
  static readonly #inUse = new Map<string, CatalogPool>();
  /** The most recently used is last. */
  readonly #idle: { client: pg.Client; sinceMs: number }[] = [];
  readonly #all = new Set<pg.Client>();
  readonly #waiting: { resolve(): void; reject(error: unknown): void }[] = [];
  readonly #polls = new Map<string, Batcher<Statement[], Answer[]>>();
  readonly #closing = new AbortController();
  readonly #sweeper = setInterval(() => this.#closeSpare(), KEEP_SPARE_MS).unref();
  #lent = 0;
  /** For a while it is lower, if the server has turned a further connection away. */
  #most = MOST_CONNECTIONS;
  #users = 0;

  private constructor(
    private readonly key: string,
    private readonly connection: () => string,
    private readonly timeoutMs: number,
  ) {}

  /** Each user must `release` it once. `connection` gives the string anew for each login. */
  static acquire(connection: () => string, timeoutMs: number): CatalogPool {
    const key = JSON.stringify([connection(), timeoutMs]);
    const pool = CatalogPool.#inUse.get(key) ?? new CatalogPool(key, connection, timeoutMs);
    CatalogPool.#inUse.set(key, pool);
    pool.#users++;
    return pool;
  }

  release(): void {
    if (--this.#users > 0) return;
    CatalogPool.#inUse.delete(this.key);
    clearInterval(this.#sweeper);
    this.#closing.abort();
    for (const client of this.#all) this.drop(client);
  }

  /** Lends a connection until `giveBack`. */
  async borrow(): Promise<pg.Client> {
    if (this.#lent < this.#most) this.#lent++;
    else await new Promise<void>((resolve, reject) => this.#waiting.push({ resolve, reject }));
    try {
      return this.#idle.pop()?.client ?? (await this.#connect());
    } catch (error) {
      if (this.#all.size && isTurnedAway(error)) {
        this.#most = this.#all.size;
        this.#lent--;
        return this.borrow();
      }
      this.#fail(error);
      this.#freePlace();
      throw error;
    }
  }

  /** It must be outside a transaction, or dropped. */
  giveBack(client: pg.Client): void {
    if (this.#all.has(client)) this.#idle.push({ client, sinceMs: performance.now() });
    this.#freePlace();
  }

  /** Closes a connection at once, failing whatever it waits for. */
  drop(client: pg.Client): void {
    if (!this.#all.delete(client)) return;
    const index = this.#idle.findIndex((one) => one.client === client);
    if (index >= 0) {
      this.#idle.splice(index, 1);
      void client.end().catch(() => undefined);
    }
    // A server that has gone silent would never answer the goodbye.
    disconnect(client);
  }

  /** One round trip. It gives up on a server that sends nothing for the time-out. */
  async send(client: pg.Client, statements: Statement[]): Promise<Answer[]> {
    const socket = client.connection.stream as typeof client.connection.stream & { bytesRead: number };
    let [bytes, silentLooks] = [socket.bytesRead, 0];
    const timer = setInterval(() => {
      silentLooks = socket.bytesRead === bytes && !socket.isPaused() ? silentLooks + 1 : 0;
      bytes = socket.bytesRead;
      if (silentLooks < LOOKS) return;
      this.#fail(silentCatalog(this.timeoutMs));
      this.drop(client);
    }, this.timeoutMs / LOOKS);
    const { answers, error } = await sendTogether(client, statements).finally(() => clearInterval(timer));
    if (error) throw silentLooks < LOOKS ? error : silentCatalog(this.timeoutMs);
    return answers;
  }

  /** One round trip by itself. Those who poll with the same statements at the same moment share it. */
  async poll(statements: Statement[]): Promise<Answer[]> {
    const key = JSON.stringify(statements);
    const batcher = this.#polls.get(key) ?? new Batcher(() => this.sendAlone(statements));
    this.#polls.set(key, batcher);
    return (await batcher.add(statements)).result;
  }

  /** One round trip, which is a transaction of its own. */
  async sendAlone(statements: Statement[]): Promise<Answer[]> {
    const client = await this.borrow();
    return this.send(client, statements).finally(() => this.giveBack(client));
  }

  async #connect(): Promise<pg.Client> {
    const client = await connectToCatalog(this.connection(), this.timeoutMs, this.#closing.signal);
    this.#all.add(client);
    for (const event of ['error', 'end'] as const) client.on(event, () => this.drop(client));
    return client;
  }

  /** The other connections lead the same way, and those who wait would each wait for a time-out of their own. */
  #fail(error: unknown): void {
    for (const { client } of [...this.#idle]) this.drop(client);
    this.#most = MOST_CONNECTIONS;
    for (const waiter of this.#waiting.splice(0)) waiter.reject(error);
  }

  #freePlace(): void {
    const waiter = this.#waiting.shift();
    if (waiter) waiter.resolve();
    else this.#lent--;
  }

  #closeSpare(): void {
    this.#most = MOST_CONNECTIONS;
    for (const { client, sinceMs } of this.#idle.slice(0, -1))
      if (performance.now() - sinceMs > KEEP_SPARE_MS) this.drop(client);
  }
}
