import { DuckDBInstance } from '@duckdb/node-api';
import { closeAfterTest } from '../support/cleanup.js';
import { freePort } from './ports.js';

export const QUACK_TOKEN = 'a-quack-token';
export const QUACK_SECRET = `CREATE SECRET (TYPE quack, TOKEN '${QUACK_TOKEN}')`;

/** Serves a DuckDB file from this process until the test ends. Quack takes only 127.0.0.1 for the local host. */
export async function startQuack(path: string, { host = '127.0.0.1', readOnly = false } = {}) {
  const uri = `quack:${host}:${await freePort()}`;
  const instance = await DuckDBInstance.create(path, { threads: '1', ...(readOnly && { access_mode: 'READ_ONLY' }) });
  const connection = await instance.connect();
  const rows = async (sql: string) => (await connection.runAndReadAll(sql)).getRowObjectsJson();
  const server = {
    uri,
    rows,
    start: () => rows(`CALL quack_serve('${uri}', token := '${QUACK_TOKEN}', allow_other_hostname := true)`),
    stop: () => rows(`CALL quack_stop('${uri}')`),
  };
  await rows('LOAD httpfs; LOAD quack');
  await server.start();
  closeAfterTest(async () => {
    await server.stop();
    connection.closeSync();
    instance.closeSync();
  });
  return server;
}
