import type { Session } from '../../engine/session.js';
import type { Server } from '../../postgres/connect.js';
import { parseConnectionString, refuseUnknownKeywords, withDefaults } from '../../postgres/connection-string.js';
import { refuseMissingFiles } from '../../postgres/tls.js';
import type { SinkContext } from '../sink.js';
import { Connection } from './connection.js';
import type { PostgresSettings } from './settings.js';
import { Transfer } from './transfer.js';

/** A sink's settings, with where its relative paths start. */
export interface Target {
  settings: PostgresSettings;
  baseFolder: string;
}

/** A session in Postgres, one in DuckDB, and the way between them. */
export interface Workspace {
  postgres: Connection;
  duckdb: Session;
  transfer: Transfer;
  settings: PostgresSettings;
  context: SinkContext;
  close(): Promise<void>;
}

/** DuckDB's libpq checks a catalog's string. Nothing but this checks a sink's. */
export function serverOf(url: string | undefined, baseFolder: string): Server {
  const given = parseConnectionString(url ?? '');
  refuseUnknownKeywords(given);
  // A service that is set for the catalog must not lend its port or password to a sink that has a url.
  const keywords = withDefaults(given, { ...process.env, ...(url && { PGSERVICE: undefined }) });
  refuseMissingFiles(keywords, baseFolder, ['sslrootcert', 'sslcrl', 'sslcert', 'sslkey']);
  return {
    name: 'Postgres',
    keywords,
    baseFolder,
    acceptsStandby: false,
    denied: 'POSTGRES_DENIED',
    unavailable: 'SINK_UNAVAILABLE',
  };
}

export async function openWorkspace({ settings, baseFolder }: Target, context: SinkContext): Promise<Workspace> {
  const postgres = new Connection(serverOf(settings.url, baseFolder), context);
  const duckdb = await context.engine.connect();
  const close = (): Promise<void> => postgres.close().then(() => duckdb.close());
  return { postgres, duckdb, transfer: new Transfer(postgres, duckdb, context), settings, context, close };
}
