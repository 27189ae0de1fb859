import { setTimeout as sleep } from 'node:timers/promises';
import type pg from 'pg';
import type { Engine } from '../../engine/engine.js';
import type { Session } from '../../engine/session.js';
import { Workspace } from '../../engine/workspace.js';
import { briefly, DuckdbError, LakewakeError } from '../../errors/error.js';
import { CatalogPool } from '../../postgres/catalog-pool.js';
import { rowObjects, setLocally, type Answer, type Statement } from '../../postgres/round-trip.js';
import { Batcher } from '../../util/batcher.js';
import { withGrace } from '../../util/grace.js';
import { Mutex } from '../../util/mutex.js';
import type { Catalog, CatalogRow, CatalogView } from './catalog.js';
import { connectionsToTry } from './libpq-catalog.js';
import { catalogError, givingWayToWriters, postgresNames, transactionLimits } from './postgres-dialect.js';
import { PostgresRows, SPELLING } from './postgres-rows.js';
import { headQuery, isStandby } from './snapshot-queries.js';

const GOODBYE_MS = 500;
const BEGIN = { sql: 'BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY' };

function explain(error: unknown): never {
  if (error instanceof LakewakeError || error instanceof DuckdbError) throw error;
  throw catalogError(briefly(error), error);
}

/**
 * A Postgres catalog, read in short REPEATABLE READ transactions. The queries that are asked together travel together,
 * and the first of them with the BEGIN, so a read takes a round trip for each question that depends on an answer.
 */
export class PostgresCatalog implements Catalog {
  readonly kind = 'postgres';
  readonly #pool: CatalogPool;
  readonly #mutex = new Mutex();
  readonly #settings: Statement;
  /** Until then, the last transaction's connection is not free for the next one. */
  #ended: Promise<unknown> = Promise.resolve();

  /** `connection` gives the string anew for each login. */
  constructor(
    private readonly engine: Engine,
    private readonly session: Session,
    private readonly place: { connection: () => string; schema: string },
  ) {
    this.#pool = CatalogPool.acquire(place.connection, engine.timeoutMs);
    this.#settings = { sql: setLocally({ ...transactionLimits(engine.timeoutMs), ...SPELLING }) };
    engine.onClose(async () => {
      await Promise.race([this.#ended, sleep(GOODBYE_MS, undefined, { ref: false })]);
      this.#pool.release();
    });
  }

  read<Result>(work: (view: CatalogView) => Promise<Result>): Promise<Result> {
    // DuckDB's transaction takes back what a failed try has stored.
    return this.#exclusively(() => this.session.transaction(() => this.#transaction(work)));
  }

  glance<Result>(work: (view: CatalogView) => Promise<Result>): Promise<Result> {
    const send = async (statements: Statement[]): Promise<Answer[]> =>
      (await this.#unlessStopped(this.#pool.sendAlone([this.#settings, ...statements]))).slice(1);
    return this.#exclusively(() => this.#withView(send, work));
  }

  pollHead(): Promise<CatalogRow[]> {
    const statements = [this.#settings, { sql: headQuery(postgresNames(this.place.schema)) }];
    return this.#exclusively(async () =>
      rowObjects<CatalogRow>((await this.#unlessStopped(this.#pool.poll(statements)))[1]!),
    );
  }

  async forExtension(): Promise<string> {
    await this.engine.load('postgres_scanner');
    const toTry = connectionsToTry(this.place.connection(), this.engine.timeoutMs);
    return `postgres:${toTry.at((await this.glance(isStandby)) ? -1 : 0)}`;
  }

  async #transaction<Result>(work: (view: CatalogView) => Promise<Result>): Promise<Result> {
    const pool = this.#pool;
    let borrowed: Promise<pg.Client> | undefined;
    let failure: Error | undefined;
    const send = async (statements: Statement[]): Promise<Answer[]> => {
      // Postgres would only say that the transaction has failed.
      if (failure) throw failure;
      const opening = borrowed ? [] : [BEGIN, this.#settings];
      const sent = (borrowed ??= pool.borrow()).then((client) => pool.send(client, [...opening, ...statements]));
      const answers = await this.#unlessStopped(sent).catch((error: Error) => Promise.reject((failure = error)));
      return answers.slice(opening.length);
    };
    try {
      return await this.#withView(send, work);
    } finally {
      failure ??= new Error('The transaction has ended.');
      // What was read holds whatever becomes of the ROLLBACK, so the work goes on meanwhile.
      this.#ended = (borrowed ?? Promise.reject(failure))
        .then((client) =>
          pool
            .send(client, [{ sql: 'ROLLBACK' }])
            .catch(() => pool.drop(client))
            .then(() => pool.giveBack(client)),
        )
        .catch(() => undefined);
    }
  }

  async #withView<Result>(
    send: (statements: Statement[]) => Promise<Answer[]>,
    work: (view: CatalogView) => Promise<Result>,
  ): Promise<Result> {
    const batcher = new Batcher(send);
    const ask = (statement: Statement): Promise<Answer> =>
      batcher.add(statement).then(({ result, index }) => result[index]!);
    const workspace = new Workspace(this.session, 'memory');
    const asked = new Map<string, Promise<Answer>>();
    const result = await work({
      ...postgresNames(this.place.schema),
      session: this.session,
      isPipelined: true,
      async rows(sql) {
        asked.set(sql, asked.get(sql) ?? ask({ sql }));
        return rowObjects<CatalogRow>(await asked.get(sql)!);
      },
      async relation(sql) {
        const rows = new PostgresRows(workspace);
        return rows.complete(await ask({ sql, onRows: (piece) => rows.add(piece) }));
      },
    });
    await workspace.clear();
    return result;
  }

  #exclusively<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#mutex.run(() =>
      givingWayToWriters(async () => {
        this.engine.signal?.throwIfAborted();
        await this.#unlessStopped(this.#ended);
        return work();
      }),
    );
  }

  /** After a stop, the server gets only a moment. The connection goes when the pool does, or at its time-out. */
  #unlessStopped<Result>(request: Promise<Result>): Promise<Result> {
    const { signal } = this.engine;
    return new Promise((resolve, reject) => {
      const giveUp = (): void => reject(signal?.reason as Error);
      withGrace(signal, giveUp, () => request.catch(explain)).then(resolve, reject);
    });
  }
}
