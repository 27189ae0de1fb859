import { randomUUID } from 'node:crypto';
import { open, rm, type FileHandle } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Session } from '../../engine/session.js';
import { literal, type Relation } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import type { SinkContext } from '../sink.js';
import type { Field } from './cells.js';
import type { Connection } from './connection.js';

/** From here on, the binary format repays loading the extension that writes it. */
export const BINARY_FROM_ROWS = 20_000;
/** Up to here, rows to join with go as a parameter. A temporary table for each would bloat the server's catalog. */
const PARAMETER_ROWS = 1000;
const PARAMETER_ROW_BYTES = 32_000;
const CHUNK_BYTES = 512 * 1024;
const FOLLOW_MS = 5;
const OTHER_PLANS = ['seqscan', 'bitmapscan', 'hashjoin', 'mergejoin'];

export interface Rows {
  fields: Field[];
  /** What the fields' SQL selects from. */
  relation: Relation;
  /** How many there are, or at most. */
  count: number;
}

/** Rows that a statement in Postgres can select from, by their fields' names. */
export interface Staged {
  source: string;
  parameters: unknown[];
}

/**
 * Makes the statements of `work` look each row up in an index, whatever the table's statistics say. Changes come in
 * about the table's own order, which a hash join in several passes would lose, and then write each page in each pass.
 */
export async function byIndex<Result>(connection: Connection, work: () => Promise<Result>): Promise<Result> {
  const set = (value: string): void =>
    connection.defer(`SELECT ${OTHER_PLANS.map((plan) => `set_config('enable_${plan}', ${value}, true)`).join(', ')}`);
  set(`'off'`);
  const result = await work();
  // That is the default.
  set('NULL');
  return result;
}

/** Moves rows from DuckDB into the open transaction of a connection. No cell passes through JavaScript by itself. */
export class Transfer {
  /** How much of the COPY in hand is known to be done. */
  shareDone = 0;
  #canWriteBinary: boolean | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly session: Session,
    private readonly context: SinkContext,
  ) {}

  /**
   * Appends rows to `target`, a table with its column list, and returns their number. DuckDB writes them to a file,
   * which is sent as it grows, so both databases work at once and memory stays flat.
   */
  async copy(target: string, { fields, relation, count }: Rows): Promise<number> {
    const isBinary = count >= BINARY_FROM_ROWS && fields.every((field) => field.binary) && (await this.#loadBinary());
    const cells = fields.map((field, index) => `${isBinary ? field.binary : field.text} AS f${index}`).join(', ');
    // Alone on its line, an unquoted \. would end the data.
    const csv = `FORMAT csv, HEADER false, NEW_LINE '\\n'${fields.length === 1 ? ', FORCE_QUOTE *' : ''}`;
    const path = join(this.context.engine.folder, `copy-${randomUUID()}`);
    const file = await open(path, 'wx+');
    const writing = this.session.run(
      `COPY (SELECT ${cells} FROM (${relation})) TO ${literal(path)}
       (${isBinary ? 'FORMAT postgres_binary' : csv}, USE_TMP_FILE false)`,
    );
    const ended = Promise.allSettled([writing]);
    try {
      const sql = `COPY ${target} FROM STDIN (FORMAT ${isBinary ? 'binary' : 'csv'})`;
      const taken = await this.connection.copy(sql, this.#follow(file, writing));
      if (taken === (await writing)) return taken;
      const message = `Postgres took ${taken} of ${await writing} rows for ${target}. A trigger may skip some.`;
      throw new LakewakeError('SINK_REFUSED', message);
    } finally {
      while (!(await Promise.race([ended, sleep(FOLLOW_MS, false)]))) this.session.connection.interrupt();
      this.shareDone = 0;
      await file.close();
      await rm(path, { force: true });
    }
  }

  /** Runs `work` with the rows at hand in Postgres. The planner is told about the `joinedOn` fields. */
  async stage<Result>(rows: Rows, joinedOn: string[], work: (staged: Staged) => Promise<Result>): Promise<Result> {
    const staged = await this.asParameter(rows);
    return staged ? work(staged) : this.stageInTable(rows, joinedOn, work);
  }

  /** Undefined if there are too many, or one is too long. */
  async asParameter(rows: Rows): Promise<Staged | undefined> {
    const json = rows.count <= PARAMETER_ROWS ? await this.#asJson(rows) : undefined;
    if (json === undefined) return undefined;
    const cells = rows.fields.map(({ name, type }, index) => `CAST(e.cells ->> ${index} AS ${type}) AS ${name}`);
    return {
      source: `(SELECT ${cells.join(', ')} FROM jsonb_array_elements($1) e(cells) OFFSET 0)`,
      parameters: [json],
    };
  }

  /** Like `copy`, but a few rows take one round trip and not two. Unlike a COPY, that would set off a table's rules. */
  async insert(target: string, rows: Rows): Promise<number> {
    const staged = await this.asParameter(rows);
    return staged ? this.insertStaged(target, staged) : this.copy(target, rows);
  }

  insertStaged(target: string, { source, parameters }: Staged): Promise<number> {
    return this.connection.run(`INSERT INTO ${target} OVERRIDING SYSTEM VALUE SELECT * FROM ${source} s`, parameters);
  }

  /** Like `stage`, but always in a temporary table. */
  async stageInTable<Result>(
    rows: Rows,
    joinedOn: string[],
    work: (staged: Staged) => Promise<Result>,
  ): Promise<Result> {
    const source = 'pg_temp.lakewake_rows';
    await this.connection.run(
      `CREATE TEMP TABLE ${source} (${rows.fields.map(({ name, type }) => `${name} ${type}`).join(', ')})`,
    );
    await this.copy(source, rows);
    await this.connection.run(
      `SET LOCAL work_mem = '64MB'; ${joinedOn.length ? `ANALYZE ${source} (${joinedOn.join(', ')})` : ''}`,
    );
    const result = await work({ source, parameters: [] });
    await this.connection.run(`DROP TABLE ${source}`);
    return result;
  }

  async #asJson({ fields, relation }: Rows): Promise<string | undefined> {
    // Writing a value as JSON takes ten times its size.
    const isShort = `coalesce(list_sum(list_transform(texts, lambda text: strlen(text))), 0) <= ${PARAMETER_ROW_BYTES}`;
    const [row] = await this.session.rows<{ json: string }>(
      `SELECT concat('[', string_agg(cells) FILTER (strlen(cells) <= ${PARAMETER_ROW_BYTES}), ']') AS json
       FROM (SELECT CASE WHEN ${isShort} THEN CAST(to_json(texts) AS VARCHAR) END AS cells
         FROM (SELECT [${fields.map(({ text }) => text).join(', ')}] AS texts FROM (${relation})))
       HAVING count(*) = count(*) FILTER (strlen(cells) <= ${PARAMETER_ROW_BYTES})`,
    );
    return row?.json;
  }

  async *#follow(file: FileHandle, writing: Promise<number>): AsyncGenerator<Buffer> {
    let totalBytes: number | undefined;
    const written = writing.then(async () => void (totalBytes = (await file.stat()).size));
    written.catch(() => undefined);
    for (let sentBytes = 0; sentBytes !== totalBytes;) {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(CHUNK_BYTES), 0, CHUNK_BYTES, sentBytes);
      if (bytesRead) yield buffer.subarray(0, bytesRead);
      else await Promise.race([written, sleep(FOLLOW_MS)]);
      sentBytes += bytesRead;
      if (bytesRead) this.context.onAlive?.();
      this.shareDone = totalBytes ? sentBytes / totalBytes : 0;
    }
  }

  /** The extension is only a help, so it is not fetched for this. */
  async #loadBinary(): Promise<boolean> {
    this.#canWriteBinary ??= !!(await this.session.count(
      `SELECT count(*) FROM duckdb_extensions() WHERE extension_name = 'postgres_scanner' AND (installed OR loaded)`,
    ));
    if (this.#canWriteBinary) await this.context.engine.load('postgres_scanner');
    return this.#canWriteBinary;
  }
}
