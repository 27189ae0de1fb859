import { isDeepStrictEqual } from 'node:util';
import { Engine, type EngineOptions } from '../engine/engine.js';
import { literal } from '../engine/sql.js';
import { briefly, LakewakeError, messageOf } from '../errors/error.js';
import { CatalogDeadline } from '../source/catalog/deadline.js';
import type { QuackLocation } from '../source/catalog/location.js';
import { explainQuack, prepareQuack, refuseSilentQuack } from '../source/catalog/quack.js';
import { withGrace } from '../util/grace.js';
import { Mutex } from '../util/mutex.js';
import { TableStore, type Answer } from './table-store.js';

type Value = Parameters<typeof literal>[0];

const ENGINE_BYTES = 32e6;
const READ_ONLY_REMEDY = 'Have the server open its database for writing, or set `offsets: none` for a read-only lake.';
const REFUSED_REMEDY = 'Let it write lakewake_offsets and lakewake_commands on the server, or set `offsets: none`.';

/** The offsets in a Quack catalog's database. Each statement has a connection of its own, so none outlives a fault. */
export class QuackStore extends TableStore {
  protected readonly clock = 'now()';
  readonly #mutex = new Mutex();
  /** Its own, because the lake's is closed after any error. */
  #engine: Engine | undefined;
  #prepared: QuackLocation | undefined;
  #deadline: CatalogDeadline | undefined;
  readonly #closing = new AbortController();

  constructor(
    /** A function gives the token anew for each statement. */
    private readonly source: QuackLocation | (() => QuackLocation),
    schema: string,
    /** After the signal, a call gets only a moment. */
    private readonly patience: Pick<EngineOptions, 'timeoutMs' | 'signal'> = {},
  ) {
    super(schema, patience.signal);
  }

  private get location(): QuackLocation {
    return typeof this.source === 'function' ? this.source() : this.source;
  }

  checkWritable(): Promise<void> {
    return this.explained(async () => {
      const { rows } = await this.query<{ readonly: boolean }>(
        'SELECT readonly FROM duckdb_databases() WHERE database_name = current_database()',
      );
      if (rows[0]?.readonly) throw this.#denied('the database is read-only', READ_ONLY_REMEDY);
    });
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.#mutex.run(async () => this.#engine?.close());
  }

  /** Quack takes no parameters, so they go into the text. */
  protected async query<Row extends object>(sql: string, parameters: unknown[] = []): Promise<Answer<Row>> {
    const statement = sql.replace(/"(?:[^"]|"")*"|\$(\d+)/g, (text, number?: string) =>
      number ? literal(parameters[Number(number) - 1] as Value) : text,
    );
    const { uri, disableSsl } = this.location;
    const call = `FROM quack_query(${literal(uri)}, ${literal(statement)}${disableSsl ? ', disable_ssl := true' : ''})`;
    const rows = await this.#mutex.run(() => this.#ask<Row & { Count?: bigint }>(call));
    return { rows, rowCount: Number(rows[0]?.Count ?? 0) };
  }

  protected isMissingTable(error: unknown): boolean {
    return /Table with name "?lakewake_\w+"? does not exist/.test(messageOf(error));
  }

  protected isLostRace(error: unknown): boolean {
    return /write-write conflict|Conflict on (?:update|tuple)|duplicate key/i.test(briefly(error));
  }

  protected explain(error: unknown): LakewakeError {
    if (/read-only mode/i.test(messageOf(error))) return this.#denied(briefly(error), READ_ONLY_REMEDY);
    if (/Authorization failed/i.test(messageOf(error))) return this.#denied(briefly(error), REFUSED_REMEDY);
    const explained = explainQuack(error, this.location);
    if (explained instanceof LakewakeError) return explained;
    return new LakewakeError('CATALOG_UNAVAILABLE', `lakewake could not reach ${this.place}: ${briefly(error)}`, {
      cause: error,
    });
  }

  async #ask<Row>(call: string): Promise<Row[]> {
    if (this.#closing.signal.aborted) throw new Error('The store is closed.');
    const { timeoutMs, signal } = this.patience;
    // It has no signal, because the lease is freed after that.
    const engine = (this.#engine ??= await Engine.open({ memoryLimitBytes: ENGINE_BYTES, timeoutMs }));
    const { location } = this;
    if (!isDeepStrictEqual(location, this.#prepared)) await prepareQuack(engine, location);
    this.#prepared = location;
    const deadline = (this.#deadline ??= await CatalogDeadline.open(engine, signal));
    await refuseSilentQuack(engine, location, signal);
    return engine.withSession((session) => {
      const cut = (): void => session.abandon(new Error('The store is closed.'));
      return withGrace(this.#closing.signal, cut, () => deadline.watch(session, () => session.rows<Row>(call)));
    });
  }

  #denied(reason: string, remedy: string): LakewakeError {
    return new LakewakeError('OFFSETS_DENIED', `lakewake cannot keep its offsets in ${this.place}: ${reason}.`, {
      remedy,
    });
  }
}
