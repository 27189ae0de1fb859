import { describe, expect, test } from 'vitest';
import { plannerFor } from '../../src/shape/selection.js';
import { Lake } from '../../src/source/lake.js';
import { kcat, listTopics, readSettled } from '../services/kcat.js';
import { closeAfterTest } from '../support/cleanup.js';
import { lakewake } from '../support/cli.js';
import { follow, syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { briefly, BY_ID, contextFor, eventsIn, TestSink } from './support.js';

const tables = BY_ID;
const command = { id: 'first', kind: 'resync' as const, tables: ['main.t'] };

/** What `check` and `verify` are given. */
async function lookAt(lake: TestLake) {
  const source = await Lake.open({ catalog: lake.catalog }, {});
  closeAfterTest(() => source.close());
  const context = await contextFor({ engine: source.engine });
  return { context, planner: plannerFor(source, tables, context) };
}

/** Opens an inspection. The function that it returns compares the table `t`, and ends it. */
async function inspect(lake: TestLake, sink: TestSink) {
  await readSettled(sink.brokers, sink.offsetTopic);
  const { context, planner } = await lookAt(lake);
  const inspection = (await sink.driver().inspect!(context))!;
  return async () => {
    const { snapshotId } = inspection.position;
    const table = (await planner.tablesAt(snapshotId)).find(({ name }) => name === 't')!;
    const result = await inspection.compare(table, await planner.contentsAt(table, snapshotId));
    const query =
      'differences' in result && `SELECT _sign || ' ' || _row AS line FROM (${result.differences}) ORDER BY 1`;
    const rows = query && (await context.engine.withSession((session) => session.rows<{ line: string }>(query)));
    await inspection.close();
    return rows ? rows.map(({ line }) => line) : result;
  };
}

const differences = async (lake: TestLake, sink: TestSink) => (await inspect(lake, sink))();

describe('verify', () => {
  test.each(['debezium', 'debezium-connect'])('finds one changed cell in %s, to the last digit', async (format) => {
    const [lake, sink] = [
      await TestLake.create('duckdb'),
      await TestSink.create({ format, partitions: 3, compression: 'lz4' }),
    ];
    await lake.run(`CREATE TABLE t AS SELECT i AS id, 9007199254740993 AS n FROM range(5000) r(i)`);
    await syncOnce(lake, sink.driver(), { tables });
    await lake.run('DELETE FROM t WHERE id % 10 = 0', 'UPDATE t SET n = 1 WHERE id % 10 = 1');
    await syncOnce(lake, sink.driver(), { tables });
    expect(await differences(lake, sink)).toEqual([]);

    const records = await sink.read('t');
    const sent = (id: number) => records.find((record) => eventsIn([record])[0]?.after?.id === id)!;
    const put = (id: number, value: string) =>
      kcat(
        sink.brokers,
        ['-P', '-Z', '-K', '|', '-t', sink.topic('t'), '-p', `${sent(id).partition}`],
        `${sent(id).key}|${value}\n`,
      );
    await put(2, sent(2).value!.replace('9007199254740993', '9007199254740992'));
    await put(3, '');
    await put(10, sent(10).value!);
    await kcat(sink.brokers, ['-P', '-K', '|', '-t', sink.topic('t')], 'odd|not json\n');
    expect(await differences(lake, sink)).toEqual([
      '-1 {"id":10,"n":9007199254740993}',
      '-1 {"id":2,"n":9007199254740992}',
      '-1 {"key":"odd"}',
      '1 {"id":2,"n":9007199254740993}',
      '1 {"id":3,"n":9007199254740993}',
    ]);

    await syncOnce(lake, sink.driver(), { tables, command });
    expect(await differences(lake, sink)).toEqual([]);
  });

  test('sees the topic as of its own offset, and fences nobody', async () => {
    const [lake, sink] = [await TestLake.create('duckdb'), await TestSink.create()];
    await lake.run(`CREATE TABLE t AS SELECT i AS id, 'a' AS v FROM range(3) r(i)`);
    const following = await follow(lake, sink.driver(), { tables });
    await following.sync();
    const compare = await inspect(lake, sink);
    await lake.run('DELETE FROM t WHERE id = 0', `UPDATE t SET v = 'b'`, `INSERT INTO t VALUES (9, 'c')`);
    await following.sync();
    expect(await sink.read('t')).toHaveLength(8);
    expect(await compare()).toEqual([]);
    expect(await differences(lake, sink)).toEqual([]);
  });

  test('does not hold a change of columns against the rows that were sent before it', async () => {
    const [lake, sink] = [await TestLake.create('duckdb'), await TestSink.create()];
    await lake.run(
      `CREATE TABLE t AS SELECT i AS id, 'a' AS a, 'b' AS "b/~", 0.1::FLOAT AS f, 1 AS gone FROM range(3) r(i)`,
    );
    await syncOnce(lake, sink.driver(), { tables });
    await lake.run(
      'ALTER TABLE t ADD COLUMN added INT',
      'BEGIN; ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME "b/~" TO a; COMMIT',
      'ALTER TABLE t ALTER f TYPE DOUBLE',
      'ALTER TABLE t DROP COLUMN gone',
      'UPDATE t SET added = 8 WHERE id = 1',
    );
    await syncOnce(lake, sink.driver(), { tables });
    expect(await differences(lake, sink)).toEqual([]);
    const { key, value } = (await sink.read('t')).at(-1)!;
    await kcat(
      sink.brokers,
      ['-P', '-K', '|', '-t', sink.topic('t')],
      `${key}|${value!.replace('"added":8', '"added":7')}\n`,
    );
    expect(await differences(lake, sink)).toHaveLength(2);
  });

  test('asks for no row that is older than a sink that began at the head', async () => {
    const [lake, sink] = [await TestLake.create('duckdb'), await TestSink.create()];
    await lake.run('CREATE TABLE t AS SELECT 1 AS id');
    await syncOnce(lake, sink.driver(), { tables, start: 'latest' });
    await lake.run('INSERT INTO t VALUES (2)');
    await syncOnce(lake, sink.driver(), { tables });
    expect(await differences(lake, sink)).toEqual([]);
  });

  test('as a command, passes a keyed topic of awkward values and skips one without a key', async () => {
    const [lake, sink] = [await TestLake.create('duckdb'), await TestSink.create()];
    await lake.run(
      `CREATE TABLE t AS SELECT 'é"' || chr(0) AS id, 'nan'::DOUBLE AS f, 1e21 AS g, {a: [1.50]} AS s, 'null'::JSON AS j`,
      'CREATE TABLE bag AS SELECT 1 AS n',
    );
    const config = sink.config(lake);
    expect(await lakewake(['run', '--once', ...config])).toMatchObject({ code: 0 });
    expect(await lakewake(['verify', ...config])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('Without a key'),
    });
    await kcat(sink.brokers, ['-P', '-Z', '-K', '|', '-t', sink.topic('t')], `${(await sink.read('t'))[0].key}|\n`);
    expect(await lakewake(['verify', ...config])).toMatchObject({ code: 1 });
  });
});

describe('resync', () => {
  test.each([100_000, 2])('deletes the keys that the lake no longer has, with %d rows a transaction', async (rows) => {
    const [lake, sink] = [await TestLake.create('duckdb'), await TestSink.create({ transaction_rows: rows })];
    await lake.run(`CREATE TABLE t AS SELECT i::INT AS id, NULL::TEXT AS v, 'hush' AS secret FROM range(5) r(i)`);
    await syncOnce(lake, sink.driver(), { tables });
    await lake.run('DELETE FROM t WHERE id = 0');
    await syncOnce(lake, sink.driver(), { tables });
    const earlier = await sink.read('t');
    await lake.run('DELETE FROM t WHERE id = 1', `INSERT INTO t VALUES (5, 'new', 'hush')`);
    const rules = [{ match: 'main.t', key: ['id'], excludeColumns: ['secret'] }];
    await syncOnce(lake, sink.driver(), { tables: rules, command });
    const later = (await sink.read('t')).slice(earlier.length);
    expect(briefly(later)).toEqual(['d 1/', 'tombstone {"id":1}', 'r 2/', 'r 3/', 'r 4/', 'r 5/new']);
    expect(eventsIn(later)[0].before).toEqual({ id: 1, v: null });
  });

  test('empties the topic of a table that is now empty', async () => {
    const [lake, sink] = [await TestLake.create('duckdb'), await TestSink.create()];
    await lake.run('CREATE TABLE t AS SELECT 1 AS id');
    await syncOnce(lake, sink.driver(), { tables });
    await lake.run('DELETE FROM t');
    await syncOnce(lake, sink.driver(), { tables, command });
    expect(briefly(await sink.read('t'))).toEqual(['r 1', 'd 1', 'tombstone {"id":1}']);
  });
});

describe('check', () => {
  async function check(lake: TestLake, sink: TestSink, changes?: object) {
    const { context, planner } = await lookAt(lake);
    const findings = await sink.driver(changes).check!(context, await planner.tablesAt(await lake.head()));
    return findings.filter(({ level }) => level !== 'ok').map(({ level, message }) => `${level} ${message}`);
  }

  test('passes a sound sink, creates nothing and fences nobody', async () => {
    const [lake, sink] = [await TestLake.create('duckdb'), await TestSink.create({ on_oversize: 'dead_letter' })];
    await lake.run('CREATE TABLE t AS SELECT 1 AS id');
    expect(await check(lake, sink)).toEqual([]);
    expect([...(await listTopics(sink.brokers, '')).keys()].filter((name) => name.includes(sink.prefix))).toEqual([]);
    const following = await follow(lake, sink.driver(), { tables });
    expect(await check(lake, sink)).toEqual([]);
    expect(await following.sync()).toHaveLength(1);
  });

  test('reports all that would stop the sink', async () => {
    const [lake, sink] = [await TestLake.create('duckdb'), await TestSink.create()];
    await lake.run(
      'CREATE TABLE "a b" (id INT)',
      'CREATE TABLE a_b (id INT)',
      'CREATE TABLE bag (f DOUBLE, s STRUCT(a INT))',
    );
    await sink.createTopic(sink.topic('bag'), 1, { 'cleanup.policy': 'compact', 'max.message.bytes': '1000' });
    const changes = {
      format: 'debezium-connect',
      transaction_timeout: '1h',
      replication_factor: 9,
      topics: { typo: 'x' },
    };
    expect(await check(lake, sink, changes)).toEqual(
      [
        /^error The broker lets a transaction last 900000 ms/,
        /^warning .* names typo/,
        /^warning A NaN .* main.bag \(f\)/,
        /^warning .* nested columns of main.bag \(s\)/,
        /^error TOPIC_COLLISION/,
        /^error .* is compacted, and main.bag has no key/,
        /^error An event of main.bag needs about \d+ bytes/,
        /^error .*replication factor of 9/,
      ].map((pattern) => expect.stringMatching(pattern)),
    );
  });
});
