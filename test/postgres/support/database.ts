import pg from 'pg';
import { onTestFinished } from 'vitest';
import { query, sharedPostgres } from '../../services/postgres.js';

/** A session that stays open until the test ends, for holding locks and transactions. */
export async function openClient(url: string) {
  const client = new pg.Client({ connectionString: url });
  client.on('error', () => undefined);
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

export function databaseAt(url: string) {
  return {
    url,
    rows: (sql: string, parameters?: unknown[]) => query(url, sql, parameters),
    /** The first column of each row. */
    values: async (sql: string, parameters?: unknown[]) =>
      (await query(url, sql, parameters)).map((row) => Object.values(row)[0]),
    /** A table's rows in Postgres's own spelling, sorted. */
    contents: async (name: string) =>
      (await query(url, `SELECT ROW(t.*)::text AS text FROM ${name} t`)).map(({ text }) => text).sort(),
    columns: async (name: string) =>
      (
        await query(
          url,
          `SELECT attname || ' ' || format_type(atttypid, atttypmod) AS text FROM pg_attribute
           WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`,
          [name],
        )
      ).map(({ text }) => text),
  };
}

/** An empty database, dropped when the test ends. */
export async function newDatabase(options?: string) {
  const server = await sharedPostgres();
  const url = await server.createDatabase(options);
  onTestFinished(() => server.dropDatabase(url));
  return databaseAt(url);
}

export type Database = ReturnType<typeof databaseAt>;
