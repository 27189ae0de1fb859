import pRetry from 'p-retry';
import type { Engine } from '../../engine/engine.js';
import { usesProxy } from '../../engine/http-client.js';
import type { Session } from '../../engine/session.js';
import { ident, literal } from '../../engine/sql.js';
import { briefly, LakewakeError, messageOf } from '../../errors/error.js';
import { withGrace } from '../../util/grace.js';
import { Mutex } from '../../util/mutex.js';
import { createSecrets } from '../storage.js';
import { throughDuckdb, type Catalog, type CatalogRow, type CatalogView } from './catalog.js';
import { CatalogDeadline, refuseToHangAgain } from './deadline.js';
import type { QuackLocation } from './location.js';
import { readHeadRows } from './snapshot-queries.js';

/** Quack speaks plain HTTP to these. */
const LOCAL_HOSTS = ['localhost', '127.0.0.1', '::1'];

/** Lets an engine talk to a Quack server. */
export async function prepareQuack(engine: Engine, { secrets }: QuackLocation): Promise<void> {
  await engine.load('httpfs');
  await engine.load('quack');
  await createSecrets(engine, secrets, 'lakewake_quack');
}

/** Quack sets itself no useful time-out, so after one hung call the server must first answer a plain request. */
export function refuseSilentQuack(
  engine: Engine,
  { uri, disableSsl }: QuackLocation,
  signal = engine.signal,
): Promise<void> {
  return refuseToHangAgain(engine, async () => {
    if (usesProxy()) return false;
    const [server] = await engine.withSession((session) =>
      session.rows<{ host: string; port: number }>(`SELECT unnest(quack_uri_parser(${literal(uri)}, false))`),
    );
    const { host, port } = server!;
    const isPlain = disableSsl || LOCAL_HOSTS.includes(host.toLowerCase());
    const { get } = await (isPlain ? import('node:http') : import('node:https'));
    const request = get({ host, port, agent: false, timeout: engine.timeoutMs });
    const cut = (): boolean => request.emit('timeout');
    const outcome = new Promise<boolean>((settle) => {
      request.on('timeout', () => settle(true));
      for (const answer of ['response', 'error']) request.on(answer, () => settle(false));
    });
    return withGrace(signal, cut, () => outcome).finally(() => request.destroy());
  });
}

/** Gives a code to what went wrong between lakewake and the server. Any other error is returned as it is. */
export function explainQuack(error: unknown, { uri }: QuackLocation): unknown {
  const message = messageOf(error);
  if (error instanceof LakewakeError) return error;
  if (/authentication token|Authentication failed|Authorization failed/i.test(message)) {
    return new LakewakeError('CATALOG_DENIED', `The catalog ${uri} refused lakewake: ${briefly(error)}`, {
      remedy: "Give the server's token in `lake.quack.token` or LAKEWAKE_QUACK_TOKEN.",
    });
  }
  if (/Invalid (?:DuckDB )?Quack|Invalid Port|Missing hostname/i.test(message))
    return new LakewakeError('SETTINGS_INVALID', `The catalog's address is wrong: ${briefly(error)}`);
  if (!/Failed to send message|Invalid connection id|HTTP POST/.test(message)) return error;
  return new LakewakeError('CATALOG_UNAVAILABLE', `Cannot reach the catalog ${uri}: ${briefly(error)}`, {
    cause: error,
    ...(/SSL connect/.test(message) && {
      remedy: 'If the server speaks plain HTTP, set `lake.quack.disable_ssl: true` or LAKEWAKE_QUACK_DISABLE_SSL=true.',
    }),
  });
}

const ALIAS = 'lakewake_catalog';
const WAIT_FOR_COMMIT = { retries: Infinity, minTimeout: 5, maxTimeout: 50, randomize: true, maxRetryTime: 2000 };

class HalfWritten extends LakewakeError {}

/**
 * Over Quack, the extension commits each statement of a commit by itself: the snapshot first, and its list of changes
 * last. One that has lacked the list for five minutes is taken as all that a dead writer left.
 */
async function refuseHalfWritten(view: CatalogView): Promise<void> {
  const [open] =
    await view.rows(`SELECT snapshot_id FROM ${view.table('ducklake_snapshot')} ANTI JOIN ${view.table('ducklake_snapshot_changes')} USING (snapshot_id)
     WHERE epoch(snapshot_time::TIMESTAMPTZ) > epoch(now()) - 300 LIMIT 1`);
  if (!open) return;
  throw new HalfWritten('CATALOG_UNAVAILABLE', `Snapshot ${open.snapshot_id} is only partly written.`, {
    remedy: 'Its writer is slow, or has died. lakewake waits for it for up to five minutes.',
  });
}

/** A DuckDB that is served over Quack, read in short read-only transactions of the server. */
export class QuackCatalog implements Catalog {
  readonly kind = 'quack';
  readonly #view: CatalogView;
  readonly #mutex = new Mutex();
  #hasRead = false;

  private constructor(
    session: Session,
    private readonly deadline: CatalogDeadline,
    private readonly location: QuackLocation,
    schema: string,
  ) {
    this.#view = {
      kind: 'quack',
      ...throughDuckdb(session, (query) => deadline.rowsOf(`quack_query_by_name('${ALIAS}', ${literal(query)})`)),
      table: (name) => ident(schema, name),
      tableNames: `SELECT table_name AS name FROM duckdb_tables()
        WHERE database_name = current_database() AND lower(schema_name) = lower(${literal(schema)})`,
    };
  }

  static async open(engine: Engine, session: Session, place: QuackLocation & { schema: string }): Promise<Catalog> {
    await prepareQuack(engine, place);
    await refuseSilentQuack(engine, place);
    engine.detachOnClose(ALIAS);
    const catalog = new QuackCatalog(session, await CatalogDeadline.open(engine), place, place.schema);
    const options = `TYPE quack, READ_ONLY${place.disableSsl ? ', DISABLE_SSL true' : ''}`;
    await catalog.#exclusively(() => session.run(`ATTACH ${literal(place.uri)} AS ${ALIAS} (${options})`));
    return catalog;
  }

  read<Result>(work: (view: CatalogView) => Promise<Result>): Promise<Result> {
    return pRetry(() => this.#transaction(work), {
      ...WAIT_FOR_COMMIT,
      shouldRetry: ({ error }) => error instanceof HalfWritten,
    });
  }

  #transaction<Result>(work: (view: CatalogView) => Promise<Result>): Promise<Result> {
    const view = this.#view;
    // A local transaction does not begin one on the server, where each query would see another state.
    return this.#exclusively(async () => {
      try {
        await view.rows('BEGIN TRANSACTION READ ONLY');
        // The first read finds out whether there is a lake at all.
        if (this.#hasRead) await refuseHalfWritten(view);
        const result = await work(view);
        this.#hasRead = true;
        await view.rows('ROLLBACK');
        return result;
      } catch (error) {
        await view.session.cleanUp(await view.relation('ROLLBACK')).catch(() => undefined);
        throw error;
      }
    });
  }

  pollHead(): Promise<CatalogRow[]> {
    return this.#exclusively(() => readHeadRows(this.#view));
  }

  /** The extension reads a Quack catalog outside any transaction, so a writer could change it under a scan. */
  forExtension(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  #exclusively<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#mutex
      .run(() => this.deadline.watch(this.#view.session, work))
      .catch((error: unknown) => {
        throw explainQuack(error, this.location);
      });
  }
}
