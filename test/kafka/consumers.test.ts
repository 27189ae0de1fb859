import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { startConnect } from '../services/kafka-connect.js';
import { runJava } from '../services/maven.js';
import { query, sharedPostgres } from '../services/postgres.js';
import { follow, syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';
import { BY_ID, TestSink } from './support.js';

/** The set-ups under test are the manual's own. */
function fromManual(language: string) {
  const manual = readFileSync(new URL('../../docs/kafka.md', import.meta.url), 'utf8');
  return new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``).exec(manual)![1];
}

/** Sends a table through a copy, an insert, an update, a delete and an added column. */
async function publishOrders(sink: TestSink, moreColumns = '') {
  const lake = await TestLake.create('duckdb');
  await lake.run(`CREATE TABLE orders AS SELECT i + 9007199254740993 AS id, 'é"' || i AS customer,
    (i - 0.25)::DECIMAL(12, 2) AS total, DATE '2024-02-29' AS due, TIMESTAMP '2024-02-29 12:34:56.123456' AS ordered_at,
    TIMESTAMPTZ '2024-02-29 12:34:56.123456+02' AS paid_at ${moreColumns} FROM range(3) r(i)`);
  const following = await follow(lake, sink.driver(), { tables: BY_ID });
  await following.sync();
  await lake.run(
    'INSERT INTO orders (id) VALUES (7)',
    `UPDATE orders SET total = 99.5 WHERE customer = 'é"1'`,
    `DELETE FROM orders WHERE customer = 'é"2'`,
    'ALTER TABLE orders ADD COLUMN note TEXT',
    `UPDATE orders SET note = 'added' WHERE id = 7`,
  );
  await following.sync();
  await sink.read('orders');
}

test("Debezium's JDBC sink rebuilds a table in Postgres from debezium-connect", async () => {
  const sink = await TestSink.create({ format: 'debezium-connect', nested: 'json', compression: 'lz4', partitions: 2 });
  await publishOrders(
    sink,
    String.raw`, 0.1::DOUBLE AS rate, true AS is_paid, '\x00\xFF'::BLOB AS scan, TIME '12:34:56.123456' AS slot,
    '354afe16-939a-4ea8-8e17-8bb0840b6886'::UUID AS token, {tags: ['a']} AS extra, 18446744073709551615::UBIGINT AS big`,
  );
  const url = new URL(await (await sharedPostgres()).createDatabase());
  const lines = fromManual('properties').trim().split('\n');
  const connect = await startConnect({
    jars: 'jdbc-sink',
    brokers: sink.brokers,
    connector: {
      ...Object.fromEntries(lines.map((line) => line.split(/=(.*)/))),
      topics: sink.topic('orders'),
      name: sink.prefix,
      'connection.url': `jdbc:postgresql://${url.host}${url.pathname}`,
      'connection.username': decodeURIComponent(url.username),
      'connection.password': decodeURIComponent(url.password) || 'unused',
      'connection.pool.min_size': 1,
    },
  });
  onTestFinished(connect.stop);

  const read = async () => {
    await connect.isRunning();
    const text = `SELECT concat_ws('|', id, customer, total, due, ordered_at, paid_at AT TIME ZONE 'UTC', rate, is_paid, scan,
      slot, token, extra::jsonb, big, note) AS line FROM orders ORDER BY id`;
    return (await query(url.href, text).catch(() => [])).map(({ line }) => line);
  };
  const rest =
    '2024-02-29|2024-02-29 12:34:56.123456|2024-02-29 10:34:56.123456|0.1|t|\\x00ff|12:34:56.123456|' +
    '354afe16-939a-4ea8-8e17-8bb0840b6886|{"tags": ["a"]}|18446744073709551615';
  const expected = ['7|added', `9007199254740993|é"0|-0.25|${rest}`, `9007199254740994|é"1|99.50|${rest}`];
  await until(async () => (await read()).join() === expected.join(), 'the rows').catch(() => undefined);
  expect(await read()).toEqual(expected);
});

test('Flink SQL reads debezium as a changelog', async () => {
  const sink = await TestSink.create();
  await publishOrders(sink);
  const table = fromManual('sql')
    .replace('shop.main.orders', sink.topic('orders'))
    .replace('kafka:9092', sink.brokers)
    .replace(/\n\);\n$/, `, 'scan.bounded.mode' = 'latest-offset')`);
  const changelog = await runJava('flink', 'RunFlinkSql.java', [table, 'SELECT * FROM orders']);
  const times = '2024-02-29, 2024-02-29T12:34:56.123456, 2024-02-29T10:34:56.123456Z, null';
  const empty = '7, null, null, null, null, null';
  expect(changelog.trim().split('\n')).toEqual([
    `+I[9007199254740993, é"0, -0.25, ${times}]`,
    `+I[9007199254740994, é"1, 0.75, ${times}]`,
    `+I[9007199254740995, é"2, 1.75, ${times}]`,
    `+I[${empty}, null]`,
    `-U[9007199254740994, é"1, 0.75, ${times}]`,
    `+U[9007199254740994, é"1, 99.50, ${times}]`,
    `-D[9007199254740995, é"2, 1.75, ${times}]`,
    `-U[${empty}, null]`,
    `+U[${empty}, added]`,
  ]);
});

test("Kafka Connect's JsonConverter reads nested values and their schemas", async () => {
  const [lake, sink] = [await TestLake.create('duckdb'), await TestSink.create({ format: 'debezium-connect' })];
  await lake.run(`CREATE TABLE t AS SELECT -1.28::DECIMAL(5, 2) AS id, [[255::UTINYINT, NULL], NULL] AS lists,
    {big: 340282366920938463463374607431768211455::UHUGEINT, none: NULL::DATE, f: 0.1::FLOAT} AS s,
    MAP {'a': 9007199254740993} AS texts, MAP {DATE '1970-01-03': {t: TIMESTAMP_NS '1970-01-01 00:00:01'}} AS dates`);
  await syncOnce(lake, sink.driver(), { tables: BY_ID });
  const [{ key, value }] = await sink.read('t');
  const [keyRead, valueRead] = (await runJava('jdbc-sink', 'ConvertJson.java', [key!, value!])).trim().split('\n');
  expect(keyRead).toBe(`${sink.topic('t')}.Key Struct{id=-1.28}`);
  expect(valueRead.split(',op=r,')[0]).toBe(
    `${sink.topic('t')}.Envelope Struct{after=Struct{id=-1.28,lists=[[255, null], null],` +
      's=Struct{big=340282366920938463463374607431768211455,f=0.1},texts={a=9007199254740993},dates={2=Struct{t=1000000000}}}',
  );
});
