import { briefly, LakewakeError, type ErrorCode } from '../errors/error.js';
import { PlainConnection, type Patience } from '../postgres/plain-connection.js';
import { TableStore, type Answer } from './table-store.js';

const UNDEFINED_TABLE = '42P01';
/** What a CREATE TABLE IF NOT EXISTS answers when another instance makes the table at the same time. */
const CREATED_BY_RIVAL = ['23505', '42P07', '42710'];
const NO_PRIVILEGE = '42501';
const READ_ONLY = '25006';

function sqlState(error: unknown): string {
  return (error as { code?: string }).code ?? '';
}

/** The offsets in a Postgres catalog's database. */
export class PostgresStore extends TableStore {
  protected readonly clock = 'clock_timestamp()';
  readonly #connection: PlainConnection;

  constructor(
    connection: string | (() => string),
    private readonly schema: string,
    patience?: Patience,
  ) {
    super(schema, patience?.signal);
    this.#connection = new PlainConnection(connection, patience);
  }

  checkWritable(): Promise<void> {
    return this.explained(async () => {
      const { rows } = await this.query<{ read_only: boolean; allowed: boolean }>(
        `SELECT current_setting('transaction_read_only')::boolean AS read_only, bool_and(coalesce(
           has_table_privilege(to_regclass(name), privilege), has_schema_privilege($1, 'CREATE'))) AS allowed
         FROM (VALUES ($2, 'SELECT'), ($2, 'INSERT'), ($2, 'UPDATE'), ($2, 'DELETE'), ($3, 'SELECT'), ($3, 'INSERT'))
           AS needs (name, privilege)`,
        [this.schema, this.offsetsTable, this.commandsTable],
      );
      if (rows[0]?.read_only) throw this.#readOnly('the database is read-only');
      if (!rows[0]?.allowed) throw this.#denied('a grant is missing');
    });
  }

  close(): Promise<void> {
    return this.#connection.close();
  }

  protected query<Row extends object>(sql: string, parameters?: unknown[]): Promise<Answer<Row>> {
    return this.#connection.query<Row>(sql, parameters);
  }

  protected isMissingTable(error: unknown): boolean {
    return sqlState(error) === UNDEFINED_TABLE;
  }

  protected isLostRace(error: unknown): boolean {
    return CREATED_BY_RIVAL.includes(sqlState(error));
  }

  protected explain(error: unknown): LakewakeError {
    const state = sqlState(error);
    const reason = briefly(error) || state;
    // A catalog that turns read-only under a running daemon is failing over, and that passes.
    if (state === READ_ONLY && !this.hasWritten) return this.#readOnly(reason);
    if (state === READ_ONLY) return this.#readOnly(reason, 'CATALOG_UNAVAILABLE');
    if (state === NO_PRIVILEGE) return this.#denied(reason);
    const code = state.startsWith('28') ? 'CATALOG_DENIED' : 'CATALOG_UNAVAILABLE';
    return new LakewakeError(code, `lakewake could not reach ${this.place}: ${reason}`, { cause: error });
  }

  #readOnly(reason: string, code: ErrorCode = 'OFFSETS_DENIED'): LakewakeError {
    return new LakewakeError(code, `lakewake cannot keep its offsets in ${this.place}: ${reason}.`, {
      remedy:
        'Point `lake.catalog` at the primary, and see that `default_transaction_read_only` is off for its user; ' +
        'or set `offsets: none` for a read-only lake.',
    });
  }

  #denied(reason: string): LakewakeError {
    return new LakewakeError('OFFSETS_DENIED', `lakewake cannot keep its offsets in ${this.place}: ${reason}.`, {
      remedy:
        `Grant CREATE on schema ${this.schema}, or write access to its lakewake_offsets and lakewake_commands; ` +
        'or set `offsets: none` for a read-only lake.',
    });
  }
}
