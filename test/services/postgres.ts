import { execFile, execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { appendFileSync, chownSync, mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { ensureProgram } from './packages.js';
import { freePort } from './ports.js';
import { startServer } from './server-process.js';
import { once, runFolder } from './shared.js';

const TEST_SETTINGS = {
  listen_addresses: '127.0.0.1',
  unix_socket_directories: '',
  max_connections: 300,
  fsync: 'off',
  full_page_writes: 'off',
};

/** Runs SQL on a connection of its own, and returns the rows of the last statement. */
export async function query(url: string, sql: string, parameters?: unknown[]) {
  const client = new pg.Client({ connectionString: url });
  client.on('error', () => undefined);
  await client.connect();
  try {
    return [await client.query(sql, parameters)].flat().at(-1)!.rows;
  } finally {
    await client.end();
  }
}

export class PostgresServer {
  /** A superuser's URL. */
  readonly url: string;

  constructor(url: string) {
    this.url = url;
  }

  /** Makes an empty database and returns its URL. `options` are those of CREATE DATABASE. */
  async createDatabase(options = '') {
    const url = new URL(this.url);
    url.pathname = `/lakewake_test_${randomBytes(6).toString('hex')}`;
    await query(this.url, `CREATE DATABASE ${url.pathname.slice(1)} TEMPLATE template0 ${options}`);
    return url.href;
  }

  async dropDatabase(url: string) {
    await query(this.url, `DROP DATABASE IF EXISTS ${new URL(url).pathname.slice(1)} WITH (FORCE)`);
  }
}

/** A server of one test's own, which it may stop and start. */
export class PrivatePostgres extends PostgresServer {
  readonly dataFolder: string;
  readonly #launch: () => ReturnType<typeof startServer>;
  #kill: Awaited<ReturnType<typeof startServer>> | undefined;

  constructor(url: string, dataFolder: string, launch: () => ReturnType<typeof startServer>) {
    super(url);
    this.dataFolder = dataFolder;
    this.#launch = launch;
  }

  async start() {
    this.#kill ??= await this.#launch();
  }

  /** `immediate` is a crash: the next start replays the log. */
  async stop(mode: 'fast' | 'immediate' = 'fast') {
    await this.#kill?.(mode === 'fast' ? 'SIGINT' : 'SIGQUIT');
    this.#kill = undefined;
  }

  async restart(mode: 'fast' | 'immediate' = 'fast') {
    await this.stop(mode);
    await this.start();
  }

  /** Stops the server and removes its data. */
  async close() {
    await this.stop('immediate');
    rmSync(this.dataFolder, { recursive: true, force: true });
  }
}

/** The path of one of the server's programs, such as `pg_dump`. */
export async function postgresProgram(name: string) {
  return join(dirname(realpathSync(await ensureProgram('initdb'))), name);
}

/** Postgres refuses to run as root. */
function serverUser() {
  if (process.getuid?.() !== 0) return undefined;
  const id = (flag: string) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

/** Starts a new server. `settings` are those of postgresql.conf, such as `{ wal_level: 'logical', fsync: 'on' }`. */
export async function startPostgres(settings: Record<string, string | number> = {}) {
  const initdb = await postgresProgram('initdb');
  const program = await postgresProgram('postgres');
  const folder = mkdtempSync(join(runFolder(), 'postgres-'));
  const user = serverUser();
  if (user) chownSync(folder, user.uid, user.gid);
  const options = { ...user, cwd: folder, env: { PATH: process.env.PATH, LC_ALL: 'C' } };
  await promisify(execFile)(initdb, ['-D', folder, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '-N'], options);
  const port = await freePort();
  const lines = Object.entries({ ...TEST_SETTINGS, port, ...settings }).map(([key, value]) => `${key} = '${value}'\n`);
  appendFileSync(join(folder, 'postgresql.conf'), lines.join(''));
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  const isReady = () => query(url, 'SELECT 1').then(Boolean, () => false);
  const server = new PrivatePostgres(url, folder, () =>
    startServer({ program, args: ['-D', folder], logFile: `${folder}.log`, isReady, options }),
  );
  await server.start();
  return server;
}

/** One server for the whole run, or the one whose superuser's URL is in `LAKEWAKE_TEST_POSTGRES_URL`. */
export async function sharedPostgres() {
  return new PostgresServer(
    process.env.LAKEWAKE_TEST_POSTGRES_URL || (await once('postgres', async () => (await startPostgres()).url)),
  );
}
