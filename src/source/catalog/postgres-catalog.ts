import { isDeepStrictEqual } from 'node:util';
import pRetry from 'p-retry';
import type { Engine } from '../../engine/engine.js';
import type { Session } from '../../engine/session.js';
import { ident, literal, postgresLiteral } from '../../engine/sql.js';
import { briefly, LakewakeError, messageOf } from '../../errors/error.js';
import { connectTimeout, fromEnvironment, parseConnectionString } from '../../postgres/connection-string.js';
import { Mutex } from '../../util/mutex.js';
import type { Catalog, CatalogRow, CatalogView } from './catalog.js';
import { CatalogDeadline, refuseToHangAgain } from './deadline.js';
import { HeadProbe, type HeadMark } from './head-probe.js';
import { headQuery } from './snapshot-queries.js';

const ALIAS = 'lakewake_catalog';

const CONNECTION_DEFAULTS = {
  keepalives_idle: '20',
  keepalives_interval: '5',
  tcp_user_timeout: '40000',
  fallback_application_name: 'lakewake',
};

/**
 * Set for each transaction, which also works through a pooler. The lock time-out is far below Postgres's deadlock
 * check, so that when a flush and a read wait for each other it is the read that gives way.
 */
function transactionLimits(timeoutMs: number): string {
  return `SET LOCAL lock_timeout = '100ms'; SET LOCAL statement_timeout = ${Math.max(60_000, 2 * timeoutMs)};
    SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL jit = off`;
}

/** Commands that look at the head only a few times are not worth the probe's connection. */
const POLLS_BEFORE_PROBING = 5;
/** The probe may have reached another of several hosts than DuckDB has, so it is believed only for this long. */
const TRUST_PROBE_MS = 10_000;

/** A flush dropped or locked an inlined table under the read, or a migration renamed its columns. */
const RACED_A_WRITER =
  /lock timeout|relation ".*ducklake_inlined_\w+" does not exist|could not open relation|column "(?:row_id|begin_snapshot|end_snapshot)" does not exist/;

/** The string with these keywords, but for those that it sets itself. */
function withKeywords(connection: string, keywords: Record<string, string>): string {
  const given = parseConnectionString(connection);
  const pairs = Object.entries(keywords)
    .filter(([key]) => !(key in given))
    .map(([key, value]) => `${key}=${value}`);
  if (!/^postgres(?:ql)?:\/\//.test(connection)) return [...pairs, connection].join(' ');
  return pairs.length ? `${connection}${connection.includes('?') ? '&' : '?'}${pairs.join('&')}` : connection;
}

/** The strings to try in turn. libpq takes the first of several hosts that answers, and cannot prefer the primary. */
export function connectionsToTry(given: string, timeoutMs: number): string[] {
  const connection = withKeywords(given, { connect_timeout: connectTimeout(timeoutMs), ...CONNECTION_DEFAULTS });
  const { host, hostaddr, target_session_attrs } = { ...fromEnvironment(process.env), ...parseConnectionString(given) };
  if (target_session_attrs || !(hostaddr ?? host)?.includes(',')) return [connection];
  return [withKeywords(connection, { target_session_attrs: 'primary' }), connection];
}

/** How long libpq may take to try every host. It keeps to that by itself, and says why each failed. */
function loginMs(connection: string): number {
  const { host, hostaddr, connect_timeout } = { ...fromEnvironment(process.env), ...parseConnectionString(connection) };
  return (hostaddr ?? host ?? '').split(',').length * (Number(connect_timeout) || 0) * 1000;
}

function explainPostgres(error: unknown): unknown {
  if (error instanceof LakewakeError || !/postgres|Failed to (?:prepare|execute)|Unable to/i.test(messageOf(error)))
    return error;
  // DuckDB puts the connection string, or the whole query, before the server's own words.
  const reason = briefly(
    messageOf(error).replace(/^.*?(?:Unable to connect to Postgres at ".*?": |(?=ERROR: {2}|FATAL: {2}))/s, ''),
  );
  if (/database ".*" does not exist/.test(reason)) {
    return new LakewakeError('CATALOG_MISSING', `The catalog does not exist: ${reason}`);
  }
  if (/authentication failed|permission denied|no password supplied|role ".*" does not exist|pg_hba/.test(reason)) {
    return new LakewakeError('CATALOG_DENIED', `The catalog refused lakewake: ${reason}`);
  }
  if (/invalid (?:connection option|URI|dsn|\w+ value)|missing "="/.test(reason)) {
    return new LakewakeError('SETTINGS_INVALID', `The catalog's connection string is wrong: ${reason}`);
  }
  return new LakewakeError('CATALOG_UNAVAILABLE', `Cannot read the catalog: ${reason}`, { cause: error });
}

/** A Postgres catalog, read in short REPEATABLE READ transactions. */
export class PostgresCatalog implements Catalog {
  readonly kind = 'postgres';
  readonly #view: CatalogView;
  readonly #mutex = new Mutex();
  readonly #probe: HeadProbe;
  #polls = 0;
  #lastPoll: { mark: HeadMark; rows: CatalogRow[]; atMs: number } | undefined;

  private constructor(
    session: Session,
    private readonly deadline: CatalogDeadline,
    private readonly connection: string,
    schema: string,
  ) {
    this.#probe = HeadProbe.acquire(connection, schema);
    this.#view = {
      kind: 'postgres',
      session,
      table: (name) => ident(schema, name),
      relation: (query) => deadline.rowsOf(`postgres_query('${ALIAS}', ${literal(query)})`),
      tableNames: `SELECT relname::text AS name FROM pg_catalog.pg_class
        WHERE relnamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = ${postgresLiteral(schema)})`,
    };
  }

  static async open(engine: Engine, session: Session, place: { connection: string; schema: string }): Promise<Catalog> {
    await engine.load('postgres_scanner');
    const { timeoutMs, signal } = engine;
    await refuseToHangAgain(engine, async () =>
      (await import('../../postgres/plain-connection.js')).isSilent(place.connection, { timeoutMs, signal }),
    );
    const deadline = await CatalogDeadline.open(engine);
    let failure: unknown;
    for (const connection of connectionsToTry(place.connection, timeoutMs)) {
      try {
        const attach = `ATTACH ${literal(connection)} AS ${ALIAS} (TYPE postgres, READ_ONLY)`;
        await deadline.watch(session, () => session.run(attach), loginMs(connection) + timeoutMs);
      } catch (error) {
        failure = error;
        continue;
      }
      const catalog = new PostgresCatalog(session, deadline, connection, place.schema);
      engine.onClose(() => catalog.#probe.release());
      return catalog;
    }
    throw explainPostgres(failure);
  }

  read<Result>(work: (view: CatalogView) => Promise<Result>): Promise<Result> {
    const { session } = this.#view;
    const attempt = (): Promise<Result> =>
      session.transaction(async () => {
        await session.run(`CALL postgres_execute('${ALIAS}', ${literal(transactionLimits(this.deadline.timeoutMs))})`);
        return work(this.#view);
      });
    return this.#exclusively(() =>
      pRetry(attempt, { retries: 5, minTimeout: 20, shouldRetry: ({ error }) => RACED_A_WRITER.test(error.message) }),
    );
  }

  pollHead(): Promise<CatalogRow[]> {
    return this.#exclusively(async () => {
      const mark = ++this.#polls > POLLS_BEFORE_PROBING ? await this.#probe.look() : undefined;
      const last = this.#lastPoll;
      if (last && isDeepStrictEqual(mark, last.mark) && performance.now() - last.atMs < TRUST_PROBE_MS)
        return last.rows;
      const rows = await this.#view.session.rows<CatalogRow>(headQuery(this.#view));
      this.#lastPoll = mark?.id === String(rows[0]?.snapshot_id) ? { mark, rows, atMs: performance.now() } : undefined;
      return rows;
    });
  }

  forExtension(): Promise<string> {
    return Promise.resolve(`postgres:${this.connection}`);
  }

  #exclusively<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#mutex
      .run(() => this.deadline.watch(this.#view.session, work))
      .catch((error: unknown) => {
        throw explainPostgres(error);
      });
  }
}
