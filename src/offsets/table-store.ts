import { randomUUID } from 'node:crypto';
import { ident } from '../engine/sql.js';
import { LakewakeError } from '../errors/error.js';
import { Batcher } from '../util/batcher.js';
import type { Owner } from './cursor.js';
import { damagedRecord, decodeCommand, decodeRecord, refuseNewerFormat } from './record.js';
import type { LoggedCommand, SinkRecord } from './record.js';
import { changed, type Change, type OffsetStore } from './store.js';

// `record` is what lakewake reads. The columns before it repeat parts of it for people and expiry jobs.
// No column may have a default: no client, and so no writer, can attach a Quack server that has a table with one.
const OFFSETS_COLUMNS = `name text NOT NULL, sink text NOT NULL, snapshot_id bigint, snapshot_time timestamptz,
  needed_snapshot_id bigint, state text NOT NULL, updated_at timestamptz NOT NULL, format integer NOT NULL,
  record text NOT NULL, revision text NOT NULL, PRIMARY KEY (name, sink)`;
const COMMANDS_COLUMNS = `id text PRIMARY KEY, "at" timestamptz NOT NULL, name text NOT NULL, sink text NOT NULL,
  command text NOT NULL, record text NOT NULL`;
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

export interface Answer<Row> {
  rows: Row[];
  /** How many rows the statement changed. */
  rowCount: number | null;
}

/** Plain tables beside the catalog's own. Each write is one statement that compares and swaps a row. */
export abstract class TableStore implements OffsetStore {
  readonly place: string;
  protected readonly offsetsTable: string;
  protected readonly commandsTable: string;
  protected hasWritten = false;
  readonly #outagesWhileStopping: LakewakeError[] = [];
  readonly #lastWritten = new Map<string, { revision: string; record: SinkRecord }>();
  /** The leases of a process look at their records at the same moment, and so share one query. */
  readonly #reads = new Batcher((owners: Owner[]) =>
    this.#select(
      `(name, sink) IN (${owners.map((_, index) => `($${2 * index + 1}, $${2 * index + 2})`).join(', ')})`,
      owners.flatMap(({ name, sink }) => [name, sink]),
    ),
  );
  /** SQL for the server's time. */
  protected abstract readonly clock: string;

  protected constructor(
    schema: string,
    private readonly stopping?: AbortSignal,
  ) {
    this.place = `the table ${schema}.lakewake_offsets`;
    this.offsetsTable = ident(schema, 'lakewake_offsets');
    this.commandsTable = ident(schema, 'lakewake_commands');
  }

  abstract checkWritable(): Promise<void>;
  abstract close(): Promise<void>;
  protected abstract query<Result extends object>(sql: string, parameters?: unknown[]): Promise<Answer<Result>>;
  protected abstract isMissingTable(error: unknown): boolean;
  /** Whether a statement failed because another instance wrote the same thing at the same time. */
  protected abstract isLostRace(error: unknown): boolean;
  protected abstract explain(error: unknown): LakewakeError;

  list(): Promise<{ records: SinkRecord[]; now: Date }> {
    return this.explained(async () => {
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
    return this.explained(async () => {
      for (;;) {
        const { rows, now } = (await this.#reads.add(owner)).result;
        const row = rows.find(({ name, sink }) => name === owner.name && sink === owner.sink);
        const seen = row && this.#decode(row);
        const record = changed(change, seen, !!row, now);
        if (record === seen && (seen || !row)) return record;
        const { rowCount } = await this.#unlessRace(this.#swap(owner, row?.revision, record));
        this.hasWritten = true;
        if (rowCount) return record;
      }
    });
  }

  async overwrite(owner: Owner, change: (record: SinkRecord | undefined) => SinkRecord): Promise<void> {
    const last = this.#lastWritten.get(JSON.stringify([owner.name, owner.sink]));
    const swapped =
      last && (await this.explained(() => this.#unlessRace(this.#swap(owner, last.revision, change(last.record)))));
    if (!swapped?.rowCount) await this.update(owner, change);
  }

  logCommand(entry: LoggedCommand): Promise<void> {
    return this.explained(async () => {
      await this.#insert(
        `INSERT INTO ${this.commandsTable} (id, "at", name, sink, command, record) VALUES ($1, now(), $2, $3, $4, $5)`,
        [entry.id, entry.name, entry.sink, entry.command, JSON.stringify(entry)],
      );
    });
  }

  commands(limit: number, owner?: Owner): Promise<LoggedCommand[]> {
    return this.explained(async () => {
      const rows = await this.#rowsIfAny<Pick<Row, 'record'>>(
        `SELECT record FROM ${this.commandsTable} WHERE $2::text IS NULL OR (name = $2 AND sink = $3)
         ORDER BY "at" DESC LIMIT $1`,
        [limit, owner?.name, owner?.sink],
      );
      return rows.flatMap((row) => decodeCommand(row.record) ?? []);
    });
  }

  #decode(row: Row): SinkRecord | undefined {
    refuseNewerFormat(row.format, this.place);
    return decodeRecord(row.record, this.place);
  }

  async #select(condition: string, parameters: unknown[]): Promise<{ rows: Row[]; now: Date }> {
    const clock = `extract(epoch FROM ${this.clock})::float8 * 1000 AS now_ms`;
    const rows = await this.#rowsIfAny<Row & { now_ms: number }>(
      `SELECT *, ${clock} FROM ${this.offsetsTable} WHERE ${condition}`,
      parameters,
    );
    const timed = rows[0] ?? (await this.query<{ now_ms: number }>(`SELECT ${clock}`)).rows[0];
    return { rows, now: new Date(timed?.now_ms ?? Date.now()) };
  }

  async #rowsIfAny<Result extends object>(sql: string, parameters: unknown[]): Promise<Result[]> {
    try {
      return (await this.query<Result>(sql, parameters)).rows;
    } catch (error) {
      if (this.isMissingTable(error)) return [];
      throw error;
    }
  }

  async #swap(owner: Owner, revision: string | undefined, record: SinkRecord | undefined): Promise<Answer<object>> {
    const key = [owner.name, owner.sink];
    const where = 'WHERE name = $1 AND sink = $2 AND revision';
    if (!record) return this.query(`DELETE FROM ${this.offsetsTable} ${where} = $3`, [...key, revision]);
    const { snapshot_id, snapshot_time, needed_snapshot_id, state, updated_at, format } = record;
    const shown = [snapshot_id, snapshot_time, needed_snapshot_id, state, updated_at, format];
    const next = randomUUID();
    const values = [...key, ...shown, JSON.stringify(record), next];
    const answer = await (revision === undefined
      ? this.#insert(`INSERT INTO ${this.offsetsTable} (${WRITTEN}) VALUES (${VALUES}) ON CONFLICT DO NOTHING`, values)
      : this.query(`UPDATE ${this.offsetsTable} SET (${WRITTEN}) = (${VALUES}) ${where} = $11`, [...values, revision]));
    if (answer.rowCount) this.#lastWritten.set(JSON.stringify(key), { revision: next, record });
    return answer;
  }

  /** Creates the tables only when one is missing, so that a role without CREATE can use tables made for it. */
  async #insert(sql: string, parameters: unknown[]): Promise<Answer<object>> {
    try {
      return await this.query(sql, parameters);
    } catch (error) {
      if (!this.isMissingTable(error)) throw error;
    }
    for (const table of [`${this.offsetsTable} (${OFFSETS_COLUMNS})`, `${this.commandsTable} (${COMMANDS_COLUMNS})`]) {
      await this.#unlessRace(this.query(`CREATE TABLE IF NOT EXISTS ${table}`));
    }
    return this.query(sql, parameters);
  }

  protected async explained<Result>(work: () => Promise<Result>): Promise<Result> {
    // A stop waits for the old connection and for one new one, and no longer.
    const [, outage] = this.#outagesWhileStopping;
    if (outage) throw outage;
    try {
      return await work();
    } catch (thrown) {
      const error = thrown instanceof LakewakeError ? thrown : this.explain(thrown);
      if (this.stopping?.aborted && error.code === 'CATALOG_UNAVAILABLE') this.#outagesWhileStopping.push(error);
      throw error;
    }
  }

  #unlessRace(write: Promise<Answer<object>>): Promise<Answer<object>> {
    return write.catch((error: unknown) => {
      if (!this.isLostRace(error)) throw error;
      return { rows: [], rowCount: 0 };
    });
  }
}
