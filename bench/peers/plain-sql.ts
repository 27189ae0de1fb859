import { join } from 'node:path';
import { literal } from '../../src/engine/sql.js';
import { query, sharedPostgres } from '../../test/services/postgres.js';
import { scratchFolder, type TestLake } from '../../test/support/lake.js';
import { seconds } from '../measure.js';
import { ORDERS_COLUMNS } from '../stage.js';

/** The seconds that CREATE TABLE AS takes to put the lake's orders into a DuckDB file. */
export function timeCreateTableAs(lake: TestLake) {
  const attach = `ATTACH ${literal(join(scratchFolder(), 'copy.duckdb'))} AS copy`;
  return seconds(() => lake.run(attach, 'CREATE TABLE copy.orders AS FROM lake.orders', 'DETACH copy'));
}

/**
 * The seconds that DuckDB takes to bring a file of the lake's orders from one snapshot to the head: a DELETE of the old
 * rows by value, an INSERT of the new ones and a checkpoint. It is given both sets of rows, ready in memory.
 */
export async function timeDuckdbUpdate(lake: TestLake, snapshotId: number, where: string) {
  const before = `lake.orders AT (VERSION => ${snapshotId})`;
  const attach = `ATTACH ${literal(join(scratchFolder(), 'copy.duckdb'))} AS copy`;
  await lake.run(attach, `CREATE TABLE copy.orders AS FROM ${before}`, 'DETACH copy');
  await lake.run(
    `CREATE OR REPLACE TEMP TABLE old_rows AS FROM ${before} WHERE ${where}`,
    `CREATE OR REPLACE TEMP TABLE new_rows AS FROM lake.orders WHERE ${where}`,
  );
  const names = ORDERS_COLUMNS.match(/\b[a-z_]+\b/g)!;
  const same = names.map((name) => `m.${name} IS NOT DISTINCT FROM r.${name}`).join(' AND ');
  const change = `DELETE FROM copy.orders m USING (SELECT DISTINCT * FROM old_rows) r WHERE ${same};
    INSERT INTO copy.orders FROM new_rows`;
  return seconds(() => lake.run(attach, 'BEGIN', change, 'COMMIT', 'DETACH copy'));
}

/** The seconds that DuckDB's binary COPY takes to put the lake's orders into Postgres, with the primary key after. */
export async function timeBinaryCopy(lake: TestLake) {
  const url = await (await sharedPostgres()).createDatabase();
  await query(url, `CREATE TABLE orders (${ORDERS_COLUMNS})`);
  await lake.run(`ATTACH ${literal(url)} AS copy (TYPE postgres)`);
  return seconds(async () => {
    await lake.run('INSERT INTO copy.orders FROM lake.orders', 'DETACH copy');
    await query(url, 'ALTER TABLE orders ADD PRIMARY KEY (id)');
  });
}

/** The seconds that Postgres takes to run an update of `orders` itself, on a fresh, keyed copy of that table. */
export async function timePostgresUpdate(url: string, update: string) {
  await query(
    url,
    `CREATE SCHEMA plain; CREATE TABLE plain.orders AS SELECT * FROM public.orders ORDER BY id;
    ALTER TABLE plain.orders ADD PRIMARY KEY (id)`,
  );
  return seconds(() => query(url, `SET search_path = plain; ${update}`));
}
