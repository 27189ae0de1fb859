import { describe, expect, test } from 'vitest';
import { defineSettings } from '../../src/config/library.js';
import type { Follower } from '../../src/daemon/follower.js';
import { run } from '../../src/daemon/run.js';
import { Lake } from '../../src/source/lake.js';
import { distant } from '../services/distance.js';
import { query, sharedPostgres } from '../services/postgres.js';
import { closeAfterTest } from '../support/cleanup.js';
import { follow } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';

const ROWS = (table: string) => `SELECT id::int AS id, note FROM ${table} ORDER BY id`;

/** A lake and a mirror behind proxies that count. */
async function counted(...statements: string[]) {
  const lake = await TestLake.create('postgres');
  await lake.run(...statements);
  const url = await (await sharedPostgres()).createDatabase();
  const [catalog, mirror] = [await distant(lake.catalog, 0), await distant(url, 0)];
  const settings = defineSettings({ lake: catalog.url, sinks: { app: { type: 'postgres', url: mirror.url } } });
  const reset = () => [catalog, mirror].forEach((server) => server.reset());
  const countStep = async (follower: Follower) => {
    reset();
    await follower.step();
    await until(() => catalog.requests.at(-1)!.includes('ROLLBACK'), 'the end of the read');
  };
  const expectMirrored = async (table: string) =>
    expect(await query(url, ROWS(table))).toEqual(await lake.rows(ROWS(table)));
  return { lake, catalog, mirror, settings, reset, countStep, expectMirrored };
}

const orders = (name: string) => `CREATE TABLE ${name} AS SELECT id, 'open' AS note FROM range(100) r(id)`;

test.for([true, false])('a commit of one row takes five and three round trips (key: %s)', async (hasKey) => {
  const { lake, catalog, mirror, settings, countStep, expectMirrored } = await counted(orders('t'));
  const tables = hasKey ? [{ match: 'main.t', key: ['id'] }] : undefined;
  const { follower, sync } = await follow({ catalog: catalog.url }, settings.sinks[0].driver, { tables });
  await sync();
  for (const [index, limit] of [10, 0].entries()) {
    await lake.run(`CALL lake.set_option('data_inlining_row_limit', ${limit})`);
    for (const sql of [
      `INSERT INTO t VALUES (${100 + index}, 'new')`,
      `UPDATE t SET note = 'paid' WHERE id = ${index}`,
      `DELETE FROM t WHERE id = ${10 + index}`,
    ]) {
      await lake.run(sql);
      await countStep(follower);
      expect([sql, catalog.roundTrips, mirror.roundTrips]).toEqual([sql, 5, 3]);
    }
  }
  await expectMirrored('t');
});

test('a commit to another table takes two round trips after the poll', async () => {
  const { lake, catalog, settings, countStep } = await counted(orders('t'), orders('other'));
  const tables = [{ match: 'main.t' }];
  const { follower, sync } = await follow({ catalog: catalog.url }, settings.sinks[0].driver, { tables });
  await sync();
  // The first step after a copy also audits the row count.
  for (const id of [100, 101]) {
    await lake.run(`INSERT INTO other VALUES (${id}, 'new')`);
    await countStep(follower);
  }
  expect(catalog.roundTrips).toBe(1 + 2);
});

test('small tables are copied in a round trip each, and a run with nothing to do needs few', async () => {
  const names = Array.from({ length: 30 }, (_, index) => `t${index}`);
  const { catalog, mirror, settings, reset, expectMirrored } = await counted('BEGIN', ...names.map(orders), 'COMMIT');
  const { sync, close } = await follow({ catalog: catalog.url }, settings.sinks[0].driver, { sinkName: 'app' });
  reset();
  await sync();
  expect(mirror.roundTrips).toBeLessThanOrEqual(names.length + 20);
  await close();
  for (const name of names) await expectMirrored(name);

  reset();
  await run(settings, { once: true });
  // Two of them are the login's.
  expect(mirror.roundTrips).toBe(4);
  // The lease is renewed by the clock.
  expect(catalog.requests.filter((request) => !request.includes('lakewake_')).length).toBeLessThanOrEqual(16);
});

describe("a process's readers of one catalog", () => {
  async function openMany(catalog: string, count: number) {
    const lakes = [];
    while (lakes.length < count) lakes.push(await Lake.open({ catalog }, {}));
    for (const lake of lakes) closeAfterTest(() => lake.close());
    return lakes;
  }
  const readSlowly = (lakes: Lake[]) =>
    Promise.all(lakes.map((lake, n) => lake.catalog.read((view) => view.rows(`SELECT ${n} AS n FROM pg_sleep(0.05)`))));

  test('share a poll, and a few connections', async () => {
    const { catalog, reset } = await counted();
    const lakes = await openMany(`${catalog.url}?sslmode=disable`, 12);
    reset();
    await Promise.all(lakes.map((lake) => lake.head()));
    expect([catalog.roundTrips, catalog.open]).toEqual([1, 1]);
    expect(await readSlowly(lakes)).toEqual(lakes.map((_, n) => [{ n: String(n) }]));
    expect(catalog.mostOpen).toBeLessThanOrEqual(8);
  });

  test('make do with the connections that the server allows', async () => {
    const lake = await TestLake.create('postgres');
    const url = new URL(lake.catalog.slice('postgres:'.length));
    const role = `reader_${url.pathname.slice(1)}`;
    await query(
      url.href,
      `CREATE ROLE ${role} LOGIN CONNECTION LIMIT 2; GRANT SELECT ON ALL TABLES IN SCHEMA public TO ${role}`,
    );
    url.username = role;
    const lakes = await openMany(`postgres:${url.href}`, 6);
    expect(await readSlowly(lakes)).toEqual(lakes.map((_, n) => [{ n: String(n) }]));
  });
});

test("the catalog's values arrive as DuckDB's own Postgres extension reads them", async () => {
  const { catalog } = await TestLake.create('postgres');
  const url = catalog.slice('postgres:'.length);
  const spellings = `DateStyle = 'SQL, DMY'|TimeZone = 'Asia/Kathmandu'|bytea_output = escape|extra_float_digits = -5|IntervalStyle = sql_standard`;
  for (const setting of spellings.split('|'))
    await query(url, `ALTER DATABASE ${new URL(url).pathname.slice(1)} SET ${setting}`);
  const samples = {
    interval: [
      '0',
      '1 year -2 mons 3 days -04:05:06.000007',
      '-0.5 seconds',
      '-1 mon',
      '1 minute',
      '178956970 years',
      '2000000000 days 2000000000 hours',
    ],
    float8: ['NaN', '-Infinity', '-0', '0.1', '5e-324', '1.7976931348623157e308'],
    float4: ['0.1', '3.4028235e38', '1e-45'],
    'numeric(38, 10)': ['-9999999999999999999999999999.9999999999', '0'],
    date: ['0044-03-15 BC', 'infinity', '12345-01-02'],
    timestamp: ['0044-03-15 01:02:03.000004 BC', '-infinity'],
    timestamptz: ['0044-03-15 01:02:03+00 BC', '2026-01-02 03:04:05.678901+05:30'],
    time: ['24:00:00', '00:00:00.000001'],
    timetz: ['12:00:00.5+05:30:15', '23:59:59-15:59'],
    bytea: ['', '\\x00ff5c'],
    text: ['', 'NULL', '"é\n😀\\'],
  };
  const read = async (keywords: string) => {
    const lake = await Lake.open({ catalog: catalog + keywords }, {});
    closeAfterTest(() => lake.close());
    return lake.catalog.read(async (view) => {
      const found = [];
      for (const [type, texts] of Object.entries(samples)) {
        const rows = await view.relation(
          `SELECT v::${type} AS v FROM unnest(ARRAY[$$${texts.join('$$, $$')}$$, NULL]) v`,
        );
        found.push(await view.session.rows(`SELECT typeof(v) AS type, v::VARCHAR AS text FROM (${rows})`));
      }
      // More than is held in memory at once.
      const many = await view.relation(`SELECT i, repeat(md5(i::text), 100) AS text FROM generate_series(1, 4000) i`);
      return [...found, await view.session.rows(`SELECT count(*) AS n, sum(hash(i, text)) AS sum FROM (${many})`)];
    });
  };
  expect(await read('')).toEqual(await read('?target_session_attrs=any'));
});

test('an inlined value that is too long for the driver is named', async () => {
  const { lake, settings } = await counted('CREATE TABLE t (id INT, note TEXT)', `INSERT INTO t VALUES (1, 'short')`);
  const url = lake.catalog.slice('postgres:'.length);
  await query(url, `UPDATE ducklake_inlined_data_1_1 SET note = repeat(repeat('x', 1000), 270000)::bytea`);
  const { sync } = await follow(lake, settings.sinks[0].driver);
  await expect(sync()).rejects.toMatchObject({
    code: 'COLUMN_UNREADABLE',
    context: { table: 'main.t', column: 'note' },
  });
});

test('each changed row is looked up by its key, though the statistics say that the table is empty', async () => {
  const { lake, settings, mirror, expectMirrored } = await counted(orders('t').replace('100', '3000'));
  const { sync, close } = await follow(lake, settings.sinks[0].driver, { tables: [{ match: 'main.t', key: ['id'] }] });
  await sync();
  await query(mirror.url, `UPDATE pg_class SET reltuples = 0, relpages = 10 WHERE oid = 't'::regclass`);
  await lake.run(`UPDATE t SET note = 'paid' WHERE id < 1500`, 'DELETE FROM t WHERE id >= 2900');
  await sync();
  await close();
  const counts = `SELECT idx_scan::int FROM pg_stat_user_tables WHERE relname = 't' AND n_tup_upd > 0`;
  expect((await until(async () => (await query(mirror.url, counts))[0])).idx_scan).toBeGreaterThanOrEqual(1600);
  await expectMirrored('t');
});
