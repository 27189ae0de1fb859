import { LakewakeError } from '../../errors/error.js';
import { parseConnectionString } from '../../postgres/connection-string.js';
import { couldBeSameLake } from '../../source/catalog/lake-identity.js';
import type { Lake } from '../../source/lake.js';
import type { Snapshot } from '../../source/position.js';
import { plainLiteral } from './script.js';

const QUARTER_HOUR_US = 15 * 60e6;

/** Where its catalog is, without a credential. */
export function nameOfLake({ location, metadataSchema }: Lake): string {
  if (location.kind === 'quack') return location.uri;
  if (location.kind !== 'postgres') return location.path;
  const { host = '', port, dbname = '' } = parseConnectionString(location.connection);
  return `postgres://${host}${port ? `:${port}` : ''}/${dbname}, schema ${metadataSchema}`;
}

export function refuseOtherLake(lake: Lake, wantedId: string | undefined): void {
  if (wantedId === undefined || couldBeSameLake(wantedId, lake.id)) return;
  throw new LakewakeError('USAGE', `The settings lead to ${nameOfLake(lake)}, which is not the lake ${wantedId}.`, {
    remedy: 'Check `--config`, `--lake` and LAKEWAKE_LAKE.',
  });
}

/** Statements that fail the transaction anywhere but in this lake. SQL cannot read a lake's id, so a snapshot's time tells. */
export function lakeGuard(lake: Lake, head: Snapshot): string {
  const refuse = (rest: string): string =>
    `SELECT error(${plainLiteral(`This script is for the lake ${nameOfLake(lake)}. ${rest}`)}) AS wrong_lake\nWHERE NOT EXISTS`;
  // SQLite may keep a time without its zone, which DuckDB then takes for the session's.
  const gap = `(epoch_us(snapshot_time) - ${head.timeUs})${lake.location.kind === 'sqlite' ? ` % ${QUARTER_HOUR_US}` : ''}`;
  // Outside a lake the second would fail before it runs, which does not abort the transaction.
  return (
    `${refuse('USE it first.')} (FROM duckdb_databases() WHERE database_name = current_database() AND type = 'ducklake');\n` +
    `${refuse(`This is another, or its snapshot ${head.id} has expired.`)} ` +
    `(FROM snapshots() WHERE snapshot_id = ${head.id} AND ${gap} = 0);\n`
  );
}
