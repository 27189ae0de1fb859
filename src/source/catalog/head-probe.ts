import { setImmediate as nextTurn } from 'node:timers/promises';
import { ident } from '../../engine/sql.js';
import type { PlainConnection } from '../../postgres/plain-connection.js';

const ANSWER_WITHIN_MS = 500;
const REST_AFTER_FAILURE_MS = 60_000;

/** All that can change in the answer to a poll. */
export interface HeadMark {
  id: string;
  time: string;
  format: string;
}

/**
 * Looks at the newest snapshot of a Postgres catalog in one round trip, far more cheaply than DuckDB can. It only
 * saves work: where it has no answer, the caller asks DuckDB, which also explains a failure.
 */
export class HeadProbe {
  static readonly #inUse = new Map<string, HeadProbe>();
  readonly #connectionString: string;
  readonly #query: string;
  #users = 0;
  #connection: Promise<PlainConnection> | undefined;
  #nextLook: Promise<HeadMark | undefined> | undefined;
  #restsUntilMs = 0;

  private constructor(
    private readonly key: string,
    connection: string,
    schema: string,
  ) {
    this.#connectionString = connection;
    this.#query = `SELECT snapshot_id::text AS id, snapshot_time::text AS time,
        (SELECT max(value) FROM ${ident(schema, 'ducklake_metadata')} WHERE key = 'version') AS format
      FROM ${ident(schema, 'ducklake_snapshot')} ORDER BY snapshot_id DESC LIMIT 1`;
  }

  /** The one probe that all of a catalog's readers in this process share. Each must `release` it once. */
  static acquire(connection: string, schema: string): HeadProbe {
    const key = JSON.stringify([connection, schema]);
    const probe = HeadProbe.#inUse.get(key) ?? new HeadProbe(key, connection, schema);
    HeadProbe.#inUse.set(key, probe);
    probe.#users++;
    return probe;
  }

  /** Calls in one turn of the event loop share a query. It starts after them all, so no answer is older than its call. */
  look(): Promise<HeadMark | undefined> {
    return (this.#nextLook ??= nextTurn().then(() => {
      this.#nextLook = undefined;
      return this.#ask();
    }));
  }

  release(): void {
    if (--this.#users > 0) return;
    HeadProbe.#inUse.delete(this.key);
    this.#restsUntilMs = Infinity;
    void this.#connection?.then((connection) => connection.close());
  }

  async #ask(): Promise<HeadMark | undefined> {
    if (performance.now() < this.#restsUntilMs) return undefined;
    const connection = await (this.#connection ??= this.#connect());
    let timer: NodeJS.Timeout | undefined;
    const mark = await new Promise<HeadMark | undefined>((answer) => {
      timer = setTimeout(answer, ANSWER_WITHIN_MS, undefined);
      connection.query<HeadMark>(this.#query).then(
        ({ rows }) => answer(rows[0]),
        () => answer(undefined),
      );
    });
    clearTimeout(timer);
    if (!mark) this.#restsUntilMs = Math.max(this.#restsUntilMs, performance.now() + REST_AFTER_FAILURE_MS);
    return mark;
  }

  async #connect(): Promise<PlainConnection> {
    return new (await import('../../postgres/plain-connection.js')).PlainConnection(this.#connectionString);
  }
}
