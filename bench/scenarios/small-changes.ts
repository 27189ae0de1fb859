// A small change must cost the same, however large the table, the catalog or the number of tables.
import { query } from '../../test/services/postgres.js';
import type { FollowOptions } from '../../test/support/follow.js';
import type { TestLake } from '../../test/support/lake.js';
import { mediansInTurn, seconds } from '../measure.js';
import { millis, report } from '../report.js';
import { KEYED, newSink, open, SINK_KINDS, type SinkKind } from '../sinks.js';
import { lakeWithOrders, orders, ORDERS_COLUMNS, type Stage } from '../stage.js';

const count = (number: number) => number.toLocaleString('en');

/** A caught-up sink on a large lake and on a small one. */
async function openPair(stage: Stage, lakes: TestLake[], kind: SinkKind, options?: FollowOptions, settings = {}) {
  const pair = [];
  for (const lake of lakes) {
    const sink = await newSink(stage, kind);
    Object.assign(sink.settings, settings);
    const following = await open(lake, sink, options);
    await following.sync();
    pair.push({ lake, sink, following });
  }
  return pair;
}

/** Times the step that follows each commit, and reports the large lake against the small one. */
async function compare(
  pair: Awaited<ReturnType<typeof openPair>>,
  { work, small, rounds }: { work: string; small: string; rounds: number },
  commit: (round: number) => string | undefined,
) {
  const [large, little] = await mediansInTurn(
    rounds,
    pair.map(({ lake, following }) => async (round) => {
      const sql = commit(round);
      if (sql) await lake.run(sql);
      return seconds(() => following.follower.step());
    }),
  );
  report(work, millis(large), { other: `${small}: ${millis(little)}`, ratio: large / little });
}

export async function largeTable(stage: Stage) {
  const [large, small, rounds] = [stage.size(2_000_000, 2000), stage.size(20_000, 200), stage.size(21, 1)];
  const lakes = [await lakeWithOrders(large), await lakeWithOrders(small)];
  for (const [index, tables] of [KEYED, undefined].entries()) {
    const pair = await openPair(stage, lakes, 'Postgres', { tables });
    const work = `One update in ${count(large)} rows, Postgres, ${tables ? 'with' : 'without'} a key`;
    await compare(
      pair,
      { work, small: `${count(small)} rows`, rounds },
      (round) =>
        `UPDATE orders SET qty = qty + 1 WHERE id = (${(round * 2 + index + 1) * 611_953} % (SELECT count(*) FROM orders))`,
    );
    for (const { lake, sink } of pair) await sink.assertArrived(lake, 0);
  }
}

/** Gives the catalog a long past by SQL, since a writer would need days. The files are listed, but never read. */
async function age(lake: TestLake, snapshots: number, files: number) {
  await query(
    lake.catalog.slice('postgres:'.length),
    `CREATE TEMP TABLE base AS SELECT s.*, (SELECT table_id FROM ducklake_table WHERE table_name = 'orders') AS table_id
      FROM ducklake_snapshot s ORDER BY snapshot_id DESC LIMIT 1;
    INSERT INTO ducklake_snapshot SELECT snapshot_id + i, snapshot_time, schema_version, next_catalog_id,
      next_file_id + least(i, ${files}) FROM base, generate_series(1, ${snapshots}) i;
    INSERT INTO ducklake_snapshot_changes (snapshot_id, changes_made)
      SELECT snapshot_id + i, 'inserted_into_table:' || table_id FROM base, generate_series(1, ${snapshots}) i;
    INSERT INTO ducklake_data_file (data_file_id, table_id, begin_snapshot, path, path_is_relative, file_format,
        record_count, file_size_bytes, footer_size, row_id_start)
      SELECT next_file_id + i - 1, table_id, snapshot_id + i, 'ducklake-' || gen_random_uuid() || '.parquet', true,
        'parquet', 100, 9000, 900, 1e9 + i * 100 FROM base, generate_series(1, ${files}) i;
    ANALYZE`,
  );
  await lake.reopen();
}

export async function largeCatalog(stage: Stage) {
  const [snapshots, files, rounds] = [stage.size(1_000_000, 1000), stage.size(100_000, 100), stage.size(21, 1)];
  const lakes = [await lakeWithOrders(1), await lakeWithOrders(1)];
  await age(lakes[0], snapshots, files);
  // A stream can start at the head, and so follow the very table that has the files.
  const pair = await openPair(stage, lakes, 'Kafka', { start: 'latest' });
  const insert = (first: number) => (round: number) => `INSERT INTO orders ${orders(first + round, first + round + 1)}`;
  const titled = (what: string) => ({
    work: `${what}, ${count(snapshots)} snapshots and ${count(files)} files`,
    small: 'a new lake',
    rounds,
  });
  await compare(pair, { ...titled('An idle poll'), rounds: rounds * 10 }, () => undefined);
  await compare(pair, titled('One inlined insert'), insert(1));
  for (const lake of lakes) await lake.run(`CALL lake.set_option('data_inlining_row_limit', 0)`);
  await compare(pair, titled('One insert in a file'), insert(1 + rounds));
  for (const { lake, sink } of pair) await sink.assertArrived(lake, rounds * 2);
}

export async function manyTables(stage: Stage) {
  const [tables, rounds] = [stage.size(1000, 5), stage.size(21, 1)];
  const lakes = [await lakeWithOrders(), await lakeWithOrders()];
  const others = Array.from({ length: tables - 1 }, (_, index) => `other_${index}`);
  await lakes[0].run(
    'BEGIN',
    ...others.map((name) => `CREATE TABLE ${name} (${ORDERS_COLUMNS})`),
    ...others.map((name) => `INSERT INTO ${name} ${orders(0, 1)}`),
    'COMMIT',
  );
  const sinks = [
    ...SINK_KINDS.map((kind) => ({ kind, title: kind, settings: {} })),
    { kind: 'DuckDB', title: 'DuckDB with `publish_every`', settings: { publish_every: '1m' } },
  ] as const;
  for (const [index, { kind, title, settings }] of sinks.entries()) {
    const pair = await openPair(stage, lakes, kind, {}, settings);
    await compare(
      pair,
      { work: `One insert among ${count(tables)} tables, ${title}`, small: 'one table', rounds },
      (round) => `INSERT INTO orders ${orders(index * rounds + round, index * rounds + round + 1)}`,
    );
    for (const { lake, sink, following } of pair) {
      await following.follower.flush();
      await sink.assertArrived(lake, (index + 1) * rounds);
    }
  }
}
