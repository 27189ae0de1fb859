import { randomUUID } from 'node:crypto';
import type { QueryResult, QueryResultRow } from 'pg';
import { ident } from '../engine/sql.js';
import { LakewakeError } from '../errors/error.js';
import { briefly } from '../errors/explain.js';
import { PlainConnection } from '../source/catalog/plain-connection.js';
import type { Owner } from './cursor.js';
import {
  damagedRecord,
  decodeCommand,
  decodeRecord,
  refuseNewerFormat,
  type LoggedCommand,
  type SinkRecord,
} from './record.js';
import type { Change, OffsetStore } from './store.js';

const UNDEFINED_TABLE = '42P01';
/** What a CREATE TABLE IF NOT EXISTS answers when another instance makes the table at the same time. */
const CREATED_BY_RIVAL = ['23505', '42P07', '42710'];
const NO_PRIVILEGE = '42501';
const READ_ONLY = '25006';

// `record` is what lakewake reads. The columns before it repeat parts of it for people and expiry jobs.
const OFFSETS_COLUMNS = `name text NOT NULL, sink text NOT NULL, snapshot_id bigint, snapshot_time timestamptz,
  needed_snapshot_id bigint, state text NOT NULL, updated_at timestamptz NOT NULL, format integer NOT NULL,
  record text NOT NULL, revision text NOT NULL, PRIMARY KEY (name, sink)`;
const COMMANDS_COLUMNS = `id text PRIMARY KEY, at timestamptz NOT NULL DEFAULT now(), name text NOT NULL,
  sink text NOT NULL, command text NOT NULL, record text NOT NULL`;
const WRITTEN =
  'name, sink, snapshot_id, snapshot_time, needed_snapshot_id, state, updated_at, format, record, revision';
const VALUES = '$1, $2, $3, $4, $5, $6, $7, $8, $9, $10';

interface Row {
  name: string;
  sink: string;
  format: number;
  record: string;
  revision: string;
}

function sqlState(error: unknown): string {
  return (error as { code?: string }).code ?? '';
}

/** Plain tables beside the catalog's own. Each write is one statement that compares and swaps a row. */
export class PostgresStore implements OffsetStore {
  readonly place: string;
  readonly #connection: PlainConnection;
  readonly #schema: string;
  readonly #offsets: string;
  readonly #commands: string;
  #hasWritten = false;

  constructor(connection: string, schema: string) {
    this.place = `the table ${schema}.lakewake_offsets`;
    this.#connection = new PlainConnection(connection);
    this.#schema = schema;
    this.#offsets = ident(schema, 'lakewake_offsets');
    this.#commands = ident(schema, 'lakewake_commands');
  }

  list(): Promise<{ records: SinkRecord[]; now: Date }> {
    return this.#explained(async () => {
      const { rows, now } = await this.#select('true', []);
      const records = rows.map((row) => {
        const record = this.#decode(row);
        if (!record) throw damagedRecord(`${this.place} (pipeline ${row.name}, sink ${row.sink})`);
        return record;
      });
      return { records, now };
    });
  }

  update(owner: Owner, change: Change): Promise<SinkRecord | undefined> {
    return this.#explained(async () => {
      for (;;) {
        const { rows, now } = await this.#select('name = $1 AND sink = $2', [owner.name, owner.sink]);
        const [row] = rows;
        const seen = row && this.#decode(row);
        const record = change(seen, now);
        if (record === seen && (seen || !row)) return record;
        const { rowCount } = await this.#swap(owner, row?.revision, record);
        this.#hasWritten = true;
        if (rowCount) return record;
      }
    });
  }

  logCommand(entry: LoggedCommand): Promise<void> {
    return this.#explained(async () => {
      await this.#insert(
        `INSERT INTO ${this.#commands} (id, name, sink, command, record) VALUES ($1, $2, $3, $4, $5)`,
        [entry.id, entry.name, entry.sink, entry.command, JSON.stringify(entry)],
      );
    });
  }

  commands(limit: number, owner?: Owner): Promise<LoggedCommand[]> {
    return this.#explained(async () => {
      const rows = await this.#rowsIfAny<Pick<Row, 'record'>>(
        `SELECT record FROM ${this.#commands} WHERE $2::text IS NULL OR (name = $2 AND sink = $3)
         ORDER BY at DESC LIMIT $1`,
        [limit, owner?.name, owner?.sink],
      );
      return rows.flatMap((row) => decodeCommand(row.record) ?? []);
    });
  }

  checkWritable(): Promise<void> {
    return this.#explained(async () => {
      const { rows } = await this.#connection.query<{ read_only: boolean; allowed: boolean }>(
        `SELECT current_setting('transaction_read_only')::boolean AS read_only, bool_and(coalesce(
           has_table_privilege(to_regclass(name), privilege), has_schema_privilege($1, 'CREATE'))) AS allowed
         FROM (VALUES ($2, 'SELECT'), ($2, 'INSERT'), ($2, 'UPDATE'), ($2, 'DELETE'), ($3, 'SELECT'), ($3, 'INSERT'))
           AS needs (name, privilege)`,
        [this.#schema, this.#offsets, this.#commands],
      );
      if (rows[0]?.read_only) throw this.#denied('the database is read-only');
      if (!rows[0]?.allowed) throw this.#denied('a grant is missing');
    });
  }

  close(): Promise<void> {
    return this.#connection.close();
  }

  #decode(row: Row): SinkRecord | undefined {
    refuseNewerFormat(row.format, this.place);
    return decodeRecord(row.record, this.place);
  }

  async #select(condition: string, parameters: unknown[]): Promise<{ rows: Row[]; now: Date }> {
    const clock = 'extract(epoch FROM clock_timestamp())::float8 * 1000 AS now_ms';
    const rows = await this.#rowsIfAny<Row & { now_ms: number }>(
      `SELECT *, ${clock} FROM ${this.#offsets} WHERE ${condition}`,
      parameters,
    );
    const timed = rows[0] ?? (await this.#connection.query<{ now_ms: number }>(`SELECT ${clock}`)).rows[0];
    return { rows, now: new Date(timed?.now_ms ?? Date.now()) };
  }

  async #rowsIfAny<Result extends QueryResultRow>(sql: string, parameters: unknown[]): Promise<Result[]> {
    try {
      return (await this.#connection.query<Result>(sql, parameters)).rows;
    } catch (error) {
      if (sqlState(error) === UNDEFINED_TABLE) return [];
      throw error;
    }
  }

  #swap(owner: Owner, revision: string | undefined, record: SinkRecord | undefined): Promise<QueryResult> {
    const key = [owner.name, owner.sink];
    const where = 'WHERE name = $1 AND sink = $2 AND revision';
    if (!record) return this.#connection.query(`DELETE FROM ${this.#offsets} ${where} = $3`, [...key, revision]);
    const { snapshot_id, snapshot_time, needed_snapshot_id, state, updated_at, format } = record;
    const shown = [snapshot_id, snapshot_time, needed_snapshot_id, state, updated_at, format];
    const values = [...key, ...shown, JSON.stringify(record), randomUUID()];
    return revision === undefined
      ? this.#insert(`INSERT INTO ${this.#offsets} (${WRITTEN}) VALUES (${VALUES}) ON CONFLICT DO NOTHING`, values)
      : this.#connection.query(`UPDATE ${this.#offsets} SET (${WRITTEN}) = (${VALUES}) ${where} = $11`, [
          ...values,
          revision,
        ]);
  }

  /** Creates the tables only when one is missing, so that a role without CREATE can use tables made for it. */
  async #insert(sql: string, parameters: unknown[]): Promise<QueryResult> {
    try {
      return await this.#connection.query(sql, parameters);
    } catch (error) {
      if (sqlState(error) !== UNDEFINED_TABLE) throw error;
    }
    for (const table of [`${this.#offsets} (${OFFSETS_COLUMNS})`, `${this.#commands} (${COMMANDS_COLUMNS})`]) {
      await this.#connection.query(`CREATE TABLE IF NOT EXISTS ${table}`).catch((error: unknown) => {
        if (!CREATED_BY_RIVAL.includes(sqlState(error))) throw error;
      });
    }
    return this.#connection.query(sql, parameters);
  }

  #denied(reason: string): LakewakeError {
    return new LakewakeError('OFFSETS_DENIED', `lakewake cannot keep its offsets in ${this.place}: ${reason}.`, {
      remedy:
        `Grant CREATE on schema ${this.#schema}, or write access to its lakewake_offsets and lakewake_commands; ` +
        'or set `offsets: none` for a read-only lake.',
    });
  }

  async #explained<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      return await work();
    } catch (error) {
      if (error instanceof LakewakeError) throw error;
      const state = sqlState(error);
      const reason = briefly(error) || state;
      // A catalog that turns read-only under a running daemon is failing over, and that passes.
      if (state === NO_PRIVILEGE || (state === READ_ONLY && !this.#hasWritten)) throw this.#denied(reason);
      const code = state.startsWith('28') ? 'CATALOG_DENIED' : 'CATALOG_UNAVAILABLE';
      throw new LakewakeError(code, `lakewake could not reach ${this.place}: ${reason}`, { cause: error });
    }
  }
}
