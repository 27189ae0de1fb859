import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { DuckDBInstance, type DuckDBConnection } from '@duckdb/node-api';
import { loadExtension } from '../../src/engine/extensions.js';
import { Session } from '../../src/engine/session.js';
import { ident, literal } from '../../src/engine/sql.js';
import { silentLogger } from '../../src/util/logger.js';
import { sharedPostgres } from '../services/postgres.js';
import { QUACK_SECRET, startQuack } from '../services/quack.js';
import { runFolder } from '../services/shared.js';
import { closeAfterTest } from './cleanup.js';

export const CATALOG_KINDS = ['postgres', 'sqlite', 'sqlite-wal', 'duckdb'] as const;
export type CatalogKind = (typeof CATALOG_KINDS)[number] | 'quack';

/** A new folder, removed at the end of the run. */
export function scratchFolder() {
  return mkdtempSync(join(runFolder(), 'scratch-'));
}

/** A table's columns as `name TYPE`, and its rows as sorted text. Equal dumps are equal tables. */
export interface TableDump {
  columns: string[];
  rows: string[];
}

/** Every table of an attached database, by `schema.table`. */
export async function dumpDatabase(connection: DuckDBConnection, database: string) {
  const read = async (sql: string) => (await connection.runAndReadAll(sql)).getRowsJS() as string[][];
  const dump: Record<string, TableDump> = {};
  const tables = await read(`SELECT schema_name, table_name FROM duckdb_tables()
    WHERE database_name = ${literal(database)} AND schema_name <> '_lakewake' ORDER BY ALL`);
  for (const [schema, name] of tables) {
    const table = ident(database, schema, name);
    const columns = await read(`SELECT column_name, column_type FROM (DESCRIBE ${table})`);
    const cells = columns.map(([column, type]) =>
      type === 'VARIANT' ? `variant_normalize(t.${ident(column)})::JSON::VARCHAR` : `t.${ident(column)}::VARCHAR`,
    );
    const rows = await read(`SELECT to_json([${cells.join(', ')}])::VARCHAR FROM ${table} t`);
    dump[`${schema}.${name}`] = { columns: columns.map((column) => column.join(' ')), rows: rows.flat().sort() };
  }
  return dump;
}

/** Opens a DuckDB file, as a user's own program would, for the length of `work`. */
export async function withDuckdbFile<Result>(
  path: string,
  work: (connection: DuckDBConnection) => Promise<Result>,
  options = 'READ_ONLY',
) {
  const instance = await DuckDBInstance.create(':memory:', { threads: '1' });
  const connection = await instance.connect();
  try {
    await connection.run(`SET TimeZone = 'UTC'; ATTACH ${literal(path)} AS mirror (${options}); USE mirror`);
    return await work(connection);
  } finally {
    connection.closeSync();
    instance.closeSync();
  }
}

export function dumpMirror(path: string) {
  return withDuckdbFile(path, (connection) => dumpDatabase(connection, 'mirror'));
}

/** A real lake with a writer in this process, attached as `lake`. Inside a test, it is closed when the test ends. */
export class TestLake {
  readonly kind: CatalogKind;
  readonly folder: string;
  /** For `--lake`, or `lake.catalog`. */
  readonly catalog: string;
  /** The statement with which another writer attaches it. */
  readonly attachSql: string;
  connection!: DuckDBConnection;
  #instance: DuckDBInstance | undefined;
  #connections: DuckDBConnection[] = [];
  #setUp: string;

  private constructor(
    kind: CatalogKind,
    folder: string,
    catalog: string,
    options: { attach?: string; dataPath?: string; setUp?: string },
  ) {
    this.kind = kind;
    this.folder = folder;
    this.catalog = catalog;
    this.#setUp = options.setUp ?? '';
    const list = [
      `DATA_PATH ${literal(options.dataPath ?? join(folder, 'data/'))}`,
      kind === 'sqlite-wal' && `META_JOURNAL_MODE 'WAL'`,
      options.attach,
    ];
    this.attachSql = `ATTACH ${literal(`ducklake:${catalog}`)} AS lake (${list.filter(Boolean).join(', ')})`;
  }

  /** `attach` adds ATTACH options. `setUp` is SQL to run before attaching, such as CREATE SECRET. */
  static async create(
    kind: CatalogKind = 'sqlite-wal',
    options: { attach?: string; dataPath?: string; setUp?: string } = {},
  ) {
    const folder = scratchFolder();
    if (kind === 'quack') options = { ...options, setUp: `${QUACK_SECRET}; ${options.setUp ?? ''}` };
    const catalog =
      kind === 'quack'
        ? (await startQuack(join(folder, 'server.duckdb'))).uri
        : kind === 'postgres'
          ? `postgres:${await (await sharedPostgres()).createDatabase()}`
          : kind === 'duckdb'
            ? join(folder, 'lake.ducklake')
            : `sqlite:${join(folder, 'lake.sqlite')}`;
    const lake = new TestLake(kind, folder, catalog, options);
    await lake.reopen();
    closeAfterTest(() => lake.close());
    return lake;
  }

  /** Attaches the lake afresh, as after `close`. */
  async reopen() {
    this.close();
    this.#instance = await DuckDBInstance.create(':memory:', {
      disabled_optimizers: 'statistics_propagation',
      threads: process.env.LAKEWAKE_THREADS ?? '2',
    });
    const connection = await this.#instance.connect();
    const scanner = { postgres: ['postgres_scanner'], duckdb: [], quack: ['httpfs', 'quack'] }[this.kind as string] ?? [
      'sqlite_scanner',
    ];
    const storage = /ENCRYPTED|:\/\/.*\/'/.test(this.attachSql.split(' AS lake ')[1]) ? ['httpfs'] : [];
    for (const name of ['ducklake', ...scanner, ...storage])
      await loadExtension(new Session(connection, undefined, () => {}), name, { log: silentLogger });
    await connection.run(`SET GLOBAL TimeZone = 'UTC'; ${this.#setUp}; ${this.attachSql}`);
    connection.closeSync();
    this.connection = await this.connect();
  }

  /** Another connection, for a second writer. */
  async connect() {
    const connection = await this.#instance!.connect();
    await connection.run('USE lake');
    this.#connections.push(connection);
    return connection;
  }

  /** Runs statements. Each that is outside a transaction is a commit. */
  async run(...statements: string[]) {
    for (const statement of statements) await this.connection.run(statement);
  }

  /** Rows as objects, with big numbers and dates as text. */
  async rows(sql: string) {
    return (await this.connection.runAndReadAll(sql)).getRowObjectsJson();
  }

  async head() {
    return Number((await this.rows(`SELECT max(snapshot_id) AS id FROM lake.snapshots()`))[0].id);
  }

  /** The truth: each table as a plain SELECT gives it now. */
  dump(connection = this.connection) {
    return dumpDatabase(connection, 'lake');
  }

  close() {
    for (const connection of this.#connections.splice(0)) connection.closeSync();
    this.#instance?.closeSync();
    this.#instance = undefined;
  }
}
