// What the two ways to a Postgres catalog share.
import pRetry from 'p-retry';
import { ident, postgresLiteral } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import type { CatalogView } from './catalog.js';

/** A flush dropped or locked an inlined table under the read, or a migration renamed its columns. */
const RACED_A_WRITER =
  /lock timeout|relation ".*ducklake_inlined_\w+" does not exist|could not open relation|column "(?:row_id|begin_snapshot|end_snapshot)" does not exist/;

/**
 * The lock time-out is far below Postgres's deadlock check, so that when a flush and a read wait for each other it is
 * the read that gives way.
 */
export function transactionLimits(timeoutMs: number): Record<string, string | number> {
  return {
    lock_timeout: '100ms',
    statement_timeout: Math.max(60_000, 2 * timeoutMs),
    idle_in_transaction_session_timeout: '10s',
    jit: 'off',
  };
}

export function givingWayToWriters<Result>(read: () => Promise<Result>): Promise<Result> {
  return pRetry(read, { retries: 5, minTimeout: 20, shouldRetry: ({ error }) => RACED_A_WRITER.test(error.message) });
}

export function postgresNames(schema: string): Pick<CatalogView, 'kind' | 'table' | 'tableNames'> {
  return {
    kind: 'postgres',
    table: (name) => ident(schema, name),
    tableNames: `SELECT relname AS name FROM pg_catalog.pg_class
      WHERE relnamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = ${postgresLiteral(schema)})`,
  };
}

/** The error for what the server, or the way to it, said. */
export function catalogError(reason: string, cause: unknown): LakewakeError {
  if (/database ".*" does not exist/.test(reason))
    return new LakewakeError('CATALOG_MISSING', `The catalog does not exist: ${reason}`);
  if (/authentication failed|permission denied|no password supplied|role ".*" does not exist|pg_hba/.test(reason))
    return new LakewakeError('CATALOG_DENIED', `The catalog refused lakewake: ${reason}`);
  if (/invalid (?:connection option|URI|dsn|\w+ value)|missing "="/.test(reason))
    return new LakewakeError('SETTINGS_INVALID', `The catalog's connection string is wrong: ${reason}`);
  return new LakewakeError('CATALOG_UNAVAILABLE', `Cannot read the catalog: ${reason}`, { cause });
}
