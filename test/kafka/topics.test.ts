import { describe, expect, test } from 'vitest';
import { ident } from '../../src/engine/sql.js';
import { Names } from '../../src/sinks/kafka/names.js';
import { kafkaSettings } from '../../src/sinks/kafka/settings.js';
import { listTopics, readSettled } from '../services/kcat.js';
import { follow, syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { briefly, BY_ID, eventsIn, replay, rowsOf, TestSink } from './support.js';

const tables = BY_ID;

test('gives each table a topic, with the copy, the changes and tombstones', async () => {
  const lake = await TestLake.create('duckdb');
  const sink = await TestSink.create({ partitions: 3, topic_config: { 'cleanup.policy': 'compact' } });
  await lake.run(
    `CREATE TABLE t AS SELECT 1 AS id, 'a' AS v`,
    `CREATE TABLE "no key/é" AS SELECT 'x' AS v`,
    'CREATE TABLE waiting (id INT)',
  );
  const following = await follow(lake, sink.driver(), { tables });
  await following.sync();
  await lake.run(
    `UPDATE t SET v = 'b'`,
    `INSERT INTO "no key/é" VALUES ('x')`,
    'DELETE FROM t',
    'DELETE FROM "no key/é"',
  );
  const delivered = await following.sync();

  expect(delivered.flatMap(({ events }) => events).filter(({ table }) => table === 'main.t')).toEqual([
    { table: 'main.t', op: 'd', count: 1 },
    { table: 'main.t', op: 'u', count: 1 },
  ]);
  const records = await sink.read('t');
  expect(briefly(records)).toEqual(['r 1/a', 'u 1/a > 1/b', 'd 1/b', 'tombstone {"id":1}']);
  expect(eventsIn(records)[0].source).toMatchObject({ db: 'lakewake', table: 't', snapshot: 'last', lsn: 3 });
  const keyless = await sink.read('no_key__-1d0a6c4b9f9c');
  expect(briefly(keyless)).toEqual(['r x', 'c x', 'd x', 'd x']);
  expect(keyless.map(({ key }) => key)).toEqual([null, null, null, null]);
  expect(eventsIn(keyless).map(({ source }) => source.snapshot)).toEqual(['true', 'false', 'false', 'false']);
  const partitions = [...(await listTopics(sink.brokers, sink.prefix))].map(([name, each]) => [name, each.length]);
  expect(Object.fromEntries(partitions)).toEqual({
    [sink.topic('t')]: 3,
    [sink.topic('waiting')]: 3,
    [sink.topic('no_key__-1d0a6c4b9f9c')]: 1,
  });
  expect(await sink.configOf(sink.topic('t'))).toMatchObject({ 'cleanup.policy': 'compact' });
  expect(await sink.configOf(sink.offsetTopic)).toMatchObject({ 'cleanup.policy': 'compact' });
});

test('uses a topic as found, and keeps a table without a key in one partition of it', async () => {
  const lake = await TestLake.create('duckdb');
  const sink = await TestSink.create({ partitions: 2, compression: 'lz4', tombstones: false });
  await Promise.all(['t', 'bag'].map((table) => sink.createTopic(sink.topic(table), 5)));
  await lake.run(
    'CREATE TABLE t AS SELECT i::INT AS id FROM range(100) r(i)',
    'CREATE TABLE bag AS SELECT id AS n FROM t',
  );
  await syncOnce(lake, sink.driver(), { tables });
  await lake.run('DELETE FROM t WHERE id < 10');
  await syncOnce(lake, sink.driver(), { tables });
  const [keyed, bag] = [await sink.read('t'), await sink.read('bag')];
  expect([keyed, bag].map((records) => new Set(records.map(({ partition }) => partition)).size)).toEqual([5, 1]);
  expect(keyed).toHaveLength(110);
  expect(replay(keyed)).toEqual(await rowsOf(lake, 't'));
});

test('many small snapshots share a transaction', async () => {
  const lake = await TestLake.create('duckdb');
  const sink = await TestSink.create();
  await lake.run('CREATE TABLE t AS SELECT 1 AS id, 0 AS n');
  await syncOnce(lake, sink.driver(), { tables });
  await lake.run(...Array<string>(30).fill('UPDATE t SET n = n + 1'));
  await syncOnce(lake, sink.driver(), { tables });
  expect(replay(await sink.read('t'))).toEqual(['{"id":1,"n":30}']);
  const offsets = (await readSettled(sink.brokers, sink.offsetTopic)).filter(({ key }) => key === 'offset');
  expect(offsets.map(({ value }) => JSON.parse(value!).cursor.snapshotId)).toEqual([1, 31]);
});

test.each(['debezium', 'debezium-connect'])('carries 500 columns with awkward names in %s', async (format) => {
  const [lake, sink] = [await TestLake.create('duckdb'), await TestSink.create({ format })];
  const names = Array.from({ length: 499 }, (_, n) => `${[`'); --`, 'a"b', '_op', '名.,'][n % 4]}${n}`);
  const cells = names.map((name, n) => `${n % 2 ? `${n}.5::DOUBLE` : `'${n}'`} AS ${ident(name)}`);
  await lake.run(`CREATE TABLE t AS SELECT i AS id, ${cells.join(', ')} FROM range(12) r(i)`);
  const following = await follow(lake, sink.driver(), { tables });
  await following.sync();
  await lake.run(`UPDATE t SET ${ident(names[0])} = 'new'`);
  await following.sync();
  const before = { id: 11, ...Object.fromEntries(names.map((name, n) => [name, n % 2 ? n + 0.5 : `${n}`])) };
  expect(eventsIn(await sink.read('t')).at(-1)).toMatchObject({
    op: 'u',
    before,
    after: { ...before, [names[0]]: 'new' },
  });
});

describe('names', () => {
  const names = (settings: object, sink = 'events') =>
    new Names(
      {
        settings: kafkaSettings.parse({ type: 'kafka', brokers: 'k', ...settings }),
        pipeline: 'my shop',
        baseFolder: '.',
      },
      sink,
    );
  const table = (schema: string, name: string) => ({ schema, name });

  test('default to the pipeline, and keep two sinks apart', () => {
    expect(names({}).topicOf(table('a b', 'c'))).toBe('my_shop.a_b.c');
    expect(names({}, 'a b').offsets).not.toBe(names({}, 'a_b').offsets);
  });

  test.each([
    [[table('main', 'a b'), table('main', 'a_b')]],
    [[table('a.b', 'c'), table('a', 'b.c')]],
    [[table('a_b', 'c'), table('a', 'b_c')]],
    [[table('main', 'x'.repeat(250))]],
  ])('are refused if they collide or are too long: %j', (each) => {
    expect(names({}).conflicts(each)).toMatchObject([{ code: 'TOPIC_COLLISION' }]);
  });

  test('that collide stop the sink before any event, until `topics` parts them', async () => {
    const lake = await TestLake.create('duckdb');
    const sink = await TestSink.create();
    await lake.run('CREATE TABLE a_b AS SELECT 1 AS id');
    const following = await follow(lake, sink.driver(), { tables });
    await following.sync();
    await lake.run('CREATE TABLE "a b" AS SELECT 2 AS id');
    await expect(following.sync()).rejects.toMatchObject({
      code: 'TOPIC_COLLISION',
      message: expect.stringMatching(/main\.a b.*main\.a_b|main\.a_b.*main\.a b/),
    });
    await syncOnce(lake, sink.driver({ topics: { 'main.a b': sink.topic('other') } }), { tables });
    expect([briefly(await sink.read('a_b')), briefly(await sink.read('other'))]).toEqual([['r 1'], ['c 2']]);
  });
});

test('heartbeats and changes of columns go to topics of their own', async () => {
  const lake = await TestLake.create('duckdb');
  const sink = await TestSink.create({ heartbeat_interval: '1ms', schema_changes: true });
  await lake.run('CREATE TABLE t (id INT, secret TEXT)');
  const following = await follow(lake, sink.driver(), { tables: [{ ...BY_ID[0], excludeColumns: ['secret'] }] });
  await following.sync();
  await lake.run('ALTER TABLE t ADD COLUMN price DECIMAL(9, 2)', 'DROP TABLE t');
  await following.sync();
  const beats = () => readSettled(sink.brokers, `__debezium-heartbeat.${sink.prefix}`);
  const earlier = await beats();
  await following.sync();
  expect((await beats()).slice(earlier.length).map(({ key, value }) => [key, JSON.parse(value!)])).toEqual([
    ['{"serverName":"lakewake"}', { ts_ms: expect.any(Number), snapshot_id: 3 }],
  ]);
  const changes = (await readSettled(sink.brokers, sink.prefix)).map(({ value }) => {
    const { source, tableChanges } = JSON.parse(value!);
    const [{ type, id, table }] = tableChanges;
    return [
      source.snapshot_id,
      type,
      id,
      table?.columns.map((it: Record<string, string>) => `${it.name} ${it.typeName}`),
    ];
  });
  expect(changes).toEqual([
    [1, 'CREATE', '"main"."t"', ['id INTEGER']],
    [2, 'ALTER', '"main"."t"', ['id INTEGER', 'price DECIMAL(9,2)']],
    [3, 'DROP', '"main"."t"', undefined],
  ]);
});

test.each([
  [{ brokers: [] }, /at least one broker/],
  [{ brokers: 'kafka://k:9092' }, /host:port/],
  [{ brokers: 'k:70000' }, /host:port/],
  [{ topic_prefix: 'a b' }, /topic name/],
  [{ partitions: 0 }, /partitions/],
  [{ tls: { verify: false } }, /verify/],
])('the settings refuse %j', (settings, message) => {
  expect(() => kafkaSettings.parse({ type: 'kafka', brokers: 'k:1', ...settings })).toThrow(message);
});
