import { DuckDBInstance } from '@duckdb/node-api';
import { expect, test } from 'vitest';
import { defineSettings } from '../../src/config/library.js';
import { run } from '../../src/daemon/run.js';
import { LakewakeError } from '../../src/errors/error.js';
import { offsetCopyOf } from '../../src/offsets/record.js';
import type { StreamDriver } from '../../src/sinks/sink.js';
import type { SinkCommand } from '../../src/source/position.js';
import { BY_ID, briefly, replay, rowsOf, TestSink } from '../kafka/support.js';
import { newDatabase } from '../postgres/support/database.js';
import { follow, settingsFor, syncOnce, type FollowOptions } from '../support/follow.js';
import { dumpMirror, TestLake } from '../support/lake.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';
import { shop } from './pipeline.js';

const HELD = { code: 'TABLE_HELD' };

async function lakeWith(...statements: string[]) {
  const lake = await TestLake.create('duckdb');
  await lake.run(...statements);
  return lake;
}

function holding(lake: TestLake, driver: Parameters<typeof settingsFor>[1], options: FollowOptions = {}) {
  return run(settingsFor(lake, driver, { tables: BY_ID, onTableError: 'hold', ...options }), { once: true });
}

async function inMirror(path: string, sql: string) {
  const instance = await DuckDBInstance.create(path);
  const connection = await instance.connect();
  const rows = (await connection.runAndReadAll(sql)).getRowObjectsJson();
  connection.closeSync();
  instance.closeSync();
  return rows;
}

test('a held table shows everywhere, holds expiry back, and catches up by itself', async () => {
  const database = await newDatabase();
  const { lake, start, cli, ok, status, sinkWhen } = await shop('sqlite-wal', {
    http: { listen: '127.0.0.1:0' },
    tables: BY_ID,
    sinks: { app: { type: 'postgres', url: database.url, on_table_error: 'hold' } },
  });
  await lake.run('CREATE TABLE items AS SELECT 1 AS id');
  const daemon = start();
  await sinkWhen((sink) => sink.snapshot_id === 3, 'app');
  await lake.run(`INSERT INTO orders VALUES (7, 'twice')`, 'INSERT INTO items VALUES (2)');

  await sinkWhen((sink) => sink.snapshot_id === 5 && sink.held.length, 'app');
  expect(await database.contents('items')).toEqual(['(1)', '(2)']);
  expect(await database.rows('SELECT lake_table, state, snapshot_id::int, error_code FROM _lakewake.behind')).toEqual([
    { lake_table: 'main.orders', state: 'held', snapshot_id: 3, error_code: 'POSTGRES_KEY_VIOLATED' },
  ]);
  const error = { code: 'POSTGRES_KEY_VIOLATED', key: '{"id":7}' };
  expect(await status()).toMatchObject({
    oldest_needed_snapshot_id: 3,
    sinks: [{ state: 'running', held: [{ table: 'main.orders', snapshot_id: 3, lag_snapshots: 2, error }] }],
  });
  expect(await ok('status')).toMatch(/main.orders is held at snapshot 3 since .*\{"id":7\}/);
  expect(await ok('verify')).toContain('It is held, for POSTGRES_KEY_VIOLATED.');
  const metrics = await daemon.metrics();
  expect(metrics['lakewake_table_held{sink="app",table="main.orders",code="POSTGRES_KEY_VIOLATED"}']).toBe(1);
  expect(metrics['lakewake_table_lag_seconds{sink="app",table="main.orders"}']).toBeGreaterThan(0);
  const published = (await daemon.get('/status')).text;
  expect(published).toContain('POSTGRES_KEY_VIOLATED');
  expect(published).not.toContain('"id');
  expect(await cli('resync', 'orders', '--wait')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('TABLE_HELD'),
  });

  await lake.run(`DELETE FROM orders WHERE note = 'twice'`, `INSERT INTO orders VALUES (100, 'new')`);
  await sinkWhen((sink) => sink.needed_snapshot_id === 7 && !sink.held.length, 'app');
  expect(await database.rows('SELECT * FROM _lakewake.behind')).toEqual([]);
  expect(await ok('verify')).not.toContain('held');
  expect(await database.values('SELECT count(*)::int FROM orders')).toEqual([101]);
  expect((await daemon.kill()).code).toBe(0);
});

test('a DuckDB mirror names its held table, and without hold the sink stops for it again', async () => {
  const lake = await lakeWith('CREATE TABLE a AS SELECT 1 AS id', 'CREATE TABLE b AS FROM a');
  const { path, driver, expectEqualTo } = duckdbTarget();
  await inMirror(path, 'CREATE TABLE b (mine INT)');
  await expect(holding(lake, driver)).rejects.toMatchObject(HELD);
  expect(await inMirror(path, 'SELECT lake_table, state, snapshot_id, error_code FROM _lakewake.behind')).toEqual([
    { lake_table: 'main.b', state: 'held', snapshot_id: null, error_code: 'SINK_TABLE_EXISTS' },
  ]);

  await lake.run('INSERT INTO a VALUES (2)');
  await expect(holding(lake, driver, { onTableError: 'stop' })).rejects.toMatchObject({ code: 'SINK_TABLE_EXISTS' });
  expect(await inMirror(path, 'FROM a')).toEqual([{ id: 1 }]);
  await inMirror(path, 'DROP TABLE b');
  await holding(lake, driver, { onTableError: 'stop' });
  await expectEqualTo(lake);
});

test('a table that its settings hold stays held while the lake is quiet', async () => {
  const lake = await lakeWith(`CREATE TABLE a AS SELECT 1 AS id, 'x' AS v`, 'CREATE TABLE b AS FROM a');
  const { driver, store } = memoryTarget();
  await holding(lake, driver);
  const tables = [...BY_ID, { match: 'a', excludeColumns: ['v'] }];
  await expect(holding(lake, driver, { tables })).rejects.toThrow('main.a (EXCLUSIONS_CHANGED)');
  await holding(lake, driver);
  expect(store.events).toHaveLength(2);
  expect(store.cursor).not.toContain('behind');
});

test("a stream's table goes on to its last good snapshot, and a resync ends the hold", async () => {
  const lake = await lakeWith(`CREATE TABLE a AS SELECT 1 AS id, 'x' AS v`, 'CREATE TABLE b AS FROM a');
  const sink = await TestSink.create();
  await holding(lake, sink.driver());
  await lake.run(
    `INSERT INTO a VALUES (2, 'good')`,
    `INSERT INTO a VALUES (NULL, 'bad')`,
    `INSERT INTO b VALUES (2, 'y')`,
  );
  await expect(holding(lake, sink.driver())).rejects.toMatchObject(HELD);
  expect(briefly(await sink.read('a'))).toEqual(['r 1/x', 'c 2/good']);
  expect(briefly(await sink.read('b'))).toEqual(['r 1/x', 'c 2/y']);

  await lake.run('DELETE FROM a WHERE id IS NULL OR id = 1');
  const command = { id: 'one', kind: 'resync', tables: ['main.a'] } as const;
  const { position } = await syncOnce(lake, sink.driver(), { tables: BY_ID, command });
  expect(position).toMatchObject({ snapshotId: 6, steeredBy: 'one' });
  expect(position?.behind).toBeUndefined();
  expect(briefly(await sink.read('a')).slice(2)).toEqual(['d 1/x', 'tombstone {"id":1}', 'r 2/good']);
  expect(await sink.read('b')).toHaveLength(2);
});

test('a table that fails in the middle of a split snapshot sends each event once', async () => {
  const rows = 'SELECT range::INT AS id, range::VARCHAR AS v FROM range(30)';
  const lake = await lakeWith(...['a', 'b', 'c'].map((table) => `CREATE TABLE ${table} AS ${rows}`));
  await lake.run(`UPDATE b SET v = repeat('x', 40000) WHERE id = 25`);
  const sink = await TestSink.create({ transaction_rows: 7, partitions: 1 });
  await sink.createTopic(sink.topic('b'), 1, { 'max.message.bytes': '20000' });
  await expect(holding(lake, sink.driver({ compression: 'none' }))).rejects.toMatchObject(HELD);
  expect((await sink.read('b')).length).toBeGreaterThan(10);
  await lake.run('DELETE FROM b WHERE id = 3', 'DELETE FROM c WHERE id = 3');
  await expect(holding(lake, sink.driver({ compression: 'none' }))).rejects.toMatchObject(HELD);
  expect(replay(await sink.read('c'))).toEqual(await rowsOf(lake, 'c'));

  await holding(lake, sink.driver({ compression: 'gzip' }));
  for (const table of ['a', 'b', 'c']) expect(replay(await sink.read(table))).toEqual(await rowsOf(lake, table));
});

test("a held table does not get another table's topic by coming alone", async () => {
  const lake = await lakeWith('CREATE TABLE "a b" AS SELECT 1 AS id', 'CREATE TABLE a_b AS SELECT 2 AS id');
  const sink = await TestSink.create();
  for (let runs = 0; runs < 2; runs++)
    await expect(holding(lake, sink.driver())).rejects.toThrow('main.a_b (TOPIC_COLLISION)');
  expect(briefly(await sink.read('a_b'))).toEqual(['r 1']);
});

test('an excluded column stays out when its table takes a name that is held', async () => {
  const lake = await lakeWith(`CREATE TABLE users AS SELECT 1 AS id, 'secret' AS card`);
  const { path, driver } = duckdbTarget();
  const tables = [{ match: '*.*' }, { match: 'users', excludeColumns: ['card'] }];
  await inMirror(path, 'CREATE TABLE people (mine INT)');
  await holding(lake, driver, { tables });
  await lake.run('ALTER TABLE users RENAME TO people', 'ALTER TABLE people RENAME card TO number');
  await expect(holding(lake, driver, { tables })).rejects.toMatchObject(HELD);
  await lake.run(`CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 DAY)`);
  await inMirror(path, 'DROP TABLE people');
  await holding(lake, driver, { tables });
  expect(await inMirror(path, 'FROM people')).toEqual([{ id: 1 }]);
  expect(JSON.stringify(await dumpMirror(path))).not.toContain('secret');
});

test('a cascade into a held table stops the mirror, and a resync brings both to one snapshot', async () => {
  const lake = await lakeWith(
    'CREATE TABLE parent AS SELECT range::INT AS id FROM range(3)',
    `CREATE TABLE child AS SELECT id, id AS pid, '' AS v FROM parent`,
  );
  const database = await newDatabase();
  const sinks = { test: { type: 'postgres', url: database.url } } as const;
  const [{ driver }] = defineSettings({ lake: lake.catalog, sinks }).sinks;
  await holding(lake, driver);
  await database.rows('ALTER TABLE child ADD FOREIGN KEY (pid) REFERENCES parent ON DELETE CASCADE');
  await lake.run(`UPDATE child SET v = chr(0) WHERE id = 0`);
  await expect(holding(lake, driver)).rejects.toMatchObject(HELD);
  await lake.run('DELETE FROM child WHERE id = 1', 'DELETE FROM parent WHERE id = 1');
  await expect(holding(lake, driver)).rejects.toMatchObject({ code: 'SINK_REFUSED' });
  expect(await database.contents('child')).toHaveLength(3);

  await lake.run(`UPDATE child SET v = ''`);
  const following = await follow(lake, driver, { tables: BY_ID });
  expect(await following.sync({ command: { id: 'all', kind: 'resync' } })).toHaveLength(1);
  expect(await database.contents('child')).toEqual(['(0,0,"")', '(2,2,"")']);
});

/** A stream in memory that refuses the rows of table `b`, after three of them if their snapshot is split. */
function refusingB({ driver, store }: ReturnType<typeof memoryTarget>): StreamDriver {
  const open: StreamDriver['open'] = async (context) => {
    const sink = await driver.open(context);
    const apply: typeof sink.apply = async (batch) => {
      if (!batch.parts.some(({ table }) => table.name === 'b')) return sink.apply(batch);
      if (batch.split && !batch.split.resumeAt) {
        store.failAfter = 3;
        await expect(sink.apply(batch)).rejects.toThrow('on purpose');
      }
      throw new LakewakeError('VALUE_UNSUPPORTED', 'A bad row.', { table: 'main.b' });
    };
    return { ...sink, apply };
  };
  return { ...driver, open };
}

function eventsOfB({ store }: ReturnType<typeof memoryTarget>) {
  return store.events.filter(({ source }) => source.table === 'b').map(({ op, after }) => `${op} ${after?.id}`);
}

async function oneStep(lake: TestLake, driver: StreamDriver, command: SinkCommand, tables = BY_ID) {
  const { follower, close } = await follow(lake, driver, { tables });
  await follower.step({ command });
  await close();
  return follower.position;
}

const TWO_TABLES = ['CREATE TABLE a AS SELECT 1 AS id', 'CREATE TABLE b AS FROM a'];
const ONLY_A = [{ match: 'a', key: ['id'] }];

test.each(['held', 'not tried yet'])('a rewind does not cancel the copy of a new table that is %s', async (state) => {
  const [lake, target] = [await lakeWith(...TWO_TABLES, 'INSERT INTO a VALUES (2)'), memoryTarget()];
  await holding(lake, target.driver, { tables: ONLY_A });
  const mistyped = [...ONLY_A, { match: 'b', key: ['typo'] }];
  if (state === 'held') await expect(holding(lake, target.driver, { tables: mistyped })).rejects.toMatchObject(HELD);
  await oneStep(lake, target.driver, { id: 'one', kind: 'rewind', snapshotId: 2 });
  await holding(lake, target.driver);
  expect(eventsOfB(target)).toEqual(['r 1']);
});

test.each(['copy', 'snapshot'])('a table that is held in the middle of a %s can be left out', async (what) => {
  const [lake, target] = [await lakeWith(...TWO_TABLES), memoryTarget(5)];
  await holding(lake, target.driver, { tables: what === 'copy' ? ONLY_A : BY_ID });
  await lake.run('INSERT INTO b SELECT range FROM range(2, 30)');
  if (what === 'copy') await holding(lake, target.driver, { tables: ONLY_A });
  await expect(holding(lake, refusingB(target))).rejects.toMatchObject(HELD);
  expect(target.store.cursor).toContain('"events":3');
  await lake.run('INSERT INTO a VALUES (2)');
  await holding(lake, target.driver, { tables: ONLY_A });
  expect(target.store.cursor).not.toContain('behind');
});

test('a held table is resynced from the head, however far back the others are', async () => {
  const [lake, target] = [await lakeWith(...TWO_TABLES), memoryTarget()];
  await holding(lake, target.driver);
  await lake.run('INSERT INTO b VALUES (NULL)');
  await expect(holding(lake, refusingB(target))).rejects.toMatchObject(HELD);
  await lake.run(...['x', 'y', 'z'].map((name) => `ALTER TABLE a ADD ${name} INT`), 'DELETE FROM b WHERE id IS NULL');
  await oneStep(lake, target.driver, { id: 'one', kind: 'resync', tables: ['main.b'] });
  await holding(lake, target.driver);
  expect(eventsOfB(target)).toEqual(['r 1', 'r 1']);
});

test("a held table's rewind holds expiry back, and says so if its snapshot goes anyway", async () => {
  const lake = await lakeWith(...TWO_TABLES, 'INSERT INTO a VALUES (2)', 'INSERT INTO a VALUES (3)');
  const { driver } = memoryTarget();
  await holding(lake, driver);
  const tables = [...ONLY_A, { match: 'b', key: ['typo'] }];
  await expect(holding(lake, driver, { tables })).rejects.toMatchObject(HELD);
  await oneStep(lake, driver, { id: 'one', kind: 'rewind', snapshotId: 2 }, tables);
  await expect(holding(lake, driver, { tables })).rejects.toMatchObject(HELD);
  const { follower } = await follow(lake, driver);
  expect(offsetCopyOf(follower.position)).toMatchObject({ snapshot_id: 4, needed_snapshot_id: 2 });
  await lake.run(`CALL ducklake_expire_snapshots('lake', versions => [1, 2, 3])`);
  await expect(holding(lake, driver)).rejects.toThrow('main.b (SNAPSHOT_EXPIRED)');
});
