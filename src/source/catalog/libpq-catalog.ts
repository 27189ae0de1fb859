import type { Engine } from '../../engine/engine.js';
import type { Session } from '../../engine/session.js';
import { literal } from '../../engine/sql.js';
import { briefly, LakewakeError, messageOf } from '../../errors/error.js';
import { connectTimeout, fromEnvironment, parseConnectionString } from '../../postgres/connection-string.js';
import { Mutex } from '../../util/mutex.js';
import { throughDuckdb, type Catalog, type CatalogRow, type CatalogView } from './catalog.js';
import { CatalogDeadline, refuseToHangAgain } from './deadline.js';
import { catalogError, givingWayToWriters, postgresNames, transactionLimits } from './postgres-dialect.js';
import { readHeadRows } from './snapshot-queries.js';

const ALIAS = 'lakewake_catalog';

const CONNECTION_DEFAULTS = {
  keepalives_idle: '20',
  keepalives_interval: '5',
  tcp_user_timeout: '40000',
  fallback_application_name: 'lakewake',
};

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
  return catalogError(reason, error);
}

/**
 * A Postgres catalog whose connection string asks for something that only libpq can do. It is read through DuckDB's
 * extension, at three round trips a query.
 */
export class LibpqCatalog implements Catalog {
  readonly kind = 'postgres';
  readonly #view: CatalogView;
  readonly #mutex = new Mutex();

  private constructor(
    session: Session,
    private readonly deadline: CatalogDeadline,
    private readonly connection: string,
    schema: string,
  ) {
    this.#view = {
      ...postgresNames(schema),
      ...throughDuckdb(session, (query) => deadline.rowsOf(`postgres_query('${ALIAS}', ${literal(query)})`)),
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
      return new LibpqCatalog(session, deadline, connection, place.schema);
    }
    throw explainPostgres(failure);
  }

  read<Result>(work: (view: CatalogView) => Promise<Result>): Promise<Result> {
    const { session } = this.#view;
    const limits = Object.entries(transactionLimits(this.deadline.timeoutMs))
      .map(([name, value]) => `SET LOCAL ${name} = '${value}'`)
      .join('; ');
    const attempt = (): Promise<Result> =>
      session.transaction(async () => {
        await session.run(`CALL postgres_execute('${ALIAS}', ${literal(limits)})`);
        return work(this.#view);
      });
    return this.#exclusively(() => givingWayToWriters(attempt));
  }

  pollHead(): Promise<CatalogRow[]> {
    return this.#exclusively(() => readHeadRows(this.#view));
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
