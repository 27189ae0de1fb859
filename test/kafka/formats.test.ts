import { expect, test } from 'vitest';
import { kcat, readSettled } from '../services/kcat.js';
import { runJava } from '../services/maven.js';
import { lakewake } from '../support/cli.js';
import { follow, syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { briefly, BY_ID, eventsIn, expectWholeTransactions, TestSink } from './support.js';

const options = { tables: BY_ID };

async function stage(settings: object, ...statements: string[]) {
  const [lake, sink] = [await TestLake.create('sqlite'), await TestSink.create(settings)];
  await lake.run(...statements);
  const command = (...args: string[]) => lakewake([...args, ...sink.config(lake)]);
  return { lake, sink, command, sync: () => syncOnce(lake, sink.driver(), options) };
}

test('flat sends the row alone, headers say what it is, and verify and resync read it back', async () => {
  const { lake, sink, sync, command } = await stage(
    { format: 'flat', headers: true },
    `CREATE TABLE t AS SELECT 'a' AS before, i AS id FROM range(3) r(i)`,
  );
  await sync();
  await lake.run(`UPDATE t SET before = '"__op":"d"' WHERE id = 0`, 'DELETE FROM t WHERE id = 1');
  await sync();
  expect(await command('verify')).toMatchObject({ code: 0 });
  await lake.run('DELETE FROM t WHERE id = 2');
  const following = await follow(lake, sink.driver(), options);
  await following.follower.step({ command: { id: 'again', kind: 'resync' } });
  await following.sync();
  const event = (id: number, before: string, __op: string, __snapshot_id: number) => {
    return { before, id, __op, __deleted: __op === 'd', __snapshot_id, __ts_ms: expect.any(Number) };
  };
  expect((await sink.read('t')).slice(2).map(({ value }) => JSON.parse(value!))).toEqual([
    ...[event(2, 'a', 'r', 1), event(0, '"__op":"d"', 'u', 2), event(1, 'a', 'd', 3), null],
    ...[event(2, 'a', 'd', 4), null, event(0, '"__op":"d"', 'r', 4)],
  ]);
  const headers = await kcat(sink.brokers, ['-C', '-e', '-t', sink.topic('t'), '-f', '%h\n']);
  expect(headers.split('\n').slice(3, 6)).toEqual(
    ['u2', 'd3', 'd3'].map(([op, snapshot]) => `__op=${op},__schema=main,__table=t,__snapshot_id=${snapshot}`),
  );
  await lake.run('ALTER TABLE t ADD __deleted BOOLEAN');
  await expect(following.sync()).rejects.toMatchObject({ code: 'VALUE_UNSUPPORTED', context: { column: '__deleted' } });
});

const TWO_TABLES = ['CREATE TABLE a AS SELECT 0 AS id', 'CREATE TABLE b (id INT, note TEXT)'];
const inBoth = (from: number, to: number) => [
  'BEGIN',
  ...['a', 'b'].map((table) => `INSERT INTO ${table} (id) FROM range(${from}, ${to})`),
  'COMMIT',
];

test('each snapshot is one transaction, whether it shares a batch or is split', async () => {
  const { lake, sink, sync } = await stage(
    { transaction_metadata: true, transaction_rows: 20, on_oversize: 'dead_letter', max_message_bytes: 4000 },
    ...TWO_TABLES,
  );
  await sync();
  await lake.run(...inBoth(1, 3), 'DELETE FROM a WHERE id = 1', ...inBoth(3, 40));
  await lake.run(`INSERT INTO b VALUES (100, repeat('x', 5000)), (101, '')`);
  await sync();
  const [begin, end] = (await sink.readTopic(`${sink.prefix}.transaction`)).map(({ key, value }) => [
    key,
    JSON.parse(value!),
  ]);
  const facts = { id: '3', ts_ms: eventsIn(await sink.read('b'))[0].source.ts_ms, tables_behind: null };
  const counts = ['main.a', 'main.b'].map((data_collection) => ({ data_collection, event_count: 2 }));
  expect([begin, end]).toEqual([
    ['{"id":"3"}', { status: 'BEGIN', ...facts, event_count: null, data_collections: null }],
    ['{"id":"3"}', { status: 'END', ...facts, event_count: 4, data_collections: counts }],
  ]);
  expect(await expectWholeTransactions(sink, ['a', 'b'])).toEqual({ 3: 4, 4: 1, 5: 74, 6: 1 });
});

test('an END names the tables that are held, and each gets its share as a transaction of its own', async () => {
  const { lake, sink, command } = await stage({ transaction_metadata: true, on_table_error: 'hold' }, ...TWO_TABLES);
  await command('run', '--once');
  await lake.run(`INSERT INTO b VALUES (100, repeat('x', 5000))`, ...inBoth(1, 3));
  expect(await lakewake(['run', '--once', ...sink.config(lake, {}, { max_message_bytes: 4000 })])).toMatchObject({
    code: 1,
  });
  expect(await command('run', '--once')).toMatchObject({ code: 0 });
  expect(await expectWholeTransactions(sink, ['a', 'b'])).toEqual({ 4: 2, '3:main.b': 1, '4:main.b': 2 });
  const [, end] = await sink.readTopic(`${sink.prefix}.transaction`);
  expect(JSON.parse(end.value!)).toMatchObject({ id: '4', tables_behind: ['main.b'] });
});

test('Kafka Connect reads the transaction block and the transaction topic', async () => {
  const { lake, sink, sync } = await stage({ transaction_metadata: true, format: 'debezium-connect' }, ...TWO_TABLES);
  await sync();
  await lake.run('INSERT INTO a VALUES (1)');
  await sync();
  const records = [...(await sink.read('a')), ...(await readSettled(sink.brokers, `${sink.prefix}.transaction`))];
  const [, event, , end] = (
    await runJava(
      'jdbc-sink',
      'ConvertJson.java',
      records.map(({ value }) => value!),
    )
  ).split('\n');
  expect(event).toContain('transaction=Struct{id=3,total_order=1,data_collection_order=1}');
  expect(end).toContain(
    'status=END,id=3,event_count=1,data_collections=[Struct{data_collection=main.a,event_count=1}]',
  );
});

test('a column that is added with a default is warned of, and verify says so until the old rows have it', async () => {
  const { lake, sink, sync, command } = await stage({}, 'CREATE TABLE t AS SELECT i AS id FROM range(2) r(i)');
  await sync();
  await lake.run(
    'ALTER TABLE t ADD plain INT',
    'ALTER TABLE t ADD tier INT DEFAULT 5',
    'ALTER TABLE t RENAME tier TO level',
  );
  await lake.run('UPDATE t SET plain = 1 WHERE id = 0');
  expect((await sync()).logs.filter(({ level }) => level === 'warn')).toMatchObject([
    { columns: ['tier'], snapshot: 3 },
  ]);
  const { code, stdout } = await command('verify');
  expect([code, stdout]).toEqual([
    1,
    expect.stringContaining("the column level with a default, which 1 of the topic's rows lack"),
  ]);
  await command('resync', 't');
  await command('run', '--once');
  expect(await command('verify')).toMatchObject({ code: 0 });
  expect(briefly(await sink.read('t')).slice(-2)).toEqual(['r 0/1/5', 'r 1//5']);
});

test('`on_new_default: resync` sends the table again at that snapshot, and goes on', async () => {
  const { lake, sink, command } = await stage({ on_new_default: 'resync' }, 'CREATE TABLE t AS SELECT 1 AS id');
  await command('run', '--once');
  await lake.run('BEGIN', 'ALTER TABLE t ADD tier INT DEFAULT 5', 'INSERT INTO t VALUES (2, 6)', 'COMMIT');
  await lake.run('DELETE FROM t WHERE id = 1');
  expect(await command('run', '--once')).toMatchObject({ code: 0 });
  expect(briefly(await sink.read('t'))).toEqual(['r 1', 'c 2/6', 'r 1/5', 'r 2/6', 'd 1/5', 'tombstone {"id":1}']);
  expect(await command('verify')).toMatchObject({ code: 0 });
});

test.each(['zstd', 'snappy'])(
  "verify reads a topic that the broker has compressed with Java's %s",
  async (compression) => {
    const { sync, command } = await stage(
      { topic_config: { 'compression.type': compression } },
      `CREATE TABLE t AS SELECT i AS id, repeat('x', 1000) AS note FROM range(2000) r(i)`,
    );
    await sync();
    const { code, stdout } = await command('verify');
    expect([code, stdout]).toEqual([0, expect.stringContaining('2,000')]);
  },
);
