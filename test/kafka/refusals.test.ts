import { describe, expect, test } from 'vitest';
import { readSettled } from '../services/kcat.js';
import { syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { briefly, BY_ID, eventsIn, replay, rowsOf, TestSink } from './support.js';

const tables = BY_ID;
const resync = { id: 'first', kind: 'resync' as const, tables: ['main.t'] };

async function begun(settings: object, ...statements: string[]) {
  const [lake, sink] = [await TestLake.create('duckdb'), await TestSink.create(settings)];
  await lake.run(...statements);
  const sync = (changes?: object, options?: object) => syncOnce(lake, sink.driver(changes), { tables, ...options });
  await sync();
  return { lake, sink, sync };
}

describe("the broker's size limit", () => {
  const limited = { topic_config: { 'max.message.bytes': 5000 } };

  test('splits a batch, and stops at one event that is over it', async () => {
    const { lake, sink, sync } = await begun(
      limited,
      `CREATE TABLE t AS SELECT i::INT AS id, repeat('x', 2000 + i * 20) AS v FROM range(100) r(i)`,
    );
    const rows = await rowsOf(lake, 't');
    await lake.run(`INSERT INTO t VALUES (100, 'small'), (101, repeat('secret', 1000))`);
    const error = await sync().catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: 'EVENT_TOO_LARGE',
      context: { table: 'main.t', key: '{"id":101}', snapshot: 2 },
    });
    expect(error.message).toMatch(/\{"id":101\} of main\.t .* has 6\d{3} bytes, .* takes 5000/);
    expect(error.message).not.toContain('secret');
    expect(replay(await sink.read('t'))).toEqual(rows);
    // The limit applies to what is sent.
    await sync({ compression: 'gzip' });
    expect(replay(await sink.read('t'))).toEqual(await rowsOf(lake, 't'));
  });

  test('with dead_letter, reports the row and still deletes its key', async () => {
    const { lake, sink, sync } = await begun(
      { ...limited, on_oversize: 'dead_letter' },
      'CREATE TABLE t (id BIGINT, v TEXT)',
      'CREATE TABLE bag (name TEXT, v TEXT)',
    );
    await lake.run(
      `INSERT INTO t VALUES (1, 'small'), (9007199254740993, repeat('x', 6000))`,
      'DELETE FROM t WHERE id > 1',
      `INSERT INTO bag VALUES ('this one', repeat('x', 6000))`,
    );
    const { logs } = await sync();
    const key = '{"id":9007199254740993}';
    expect(briefly(await sink.read('t'))).toEqual(['c 1/small', `tombstone ${key}`]);
    const letters = (await readSettled(sink.brokers, `_lakewake.${sink.prefix}.dead-letter`)).map((it) => it.value!);
    expect(letters.filter((letter) => letter.startsWith(`{"key":${key},`))).toHaveLength(2);
    expect(letters.map((letter) => JSON.parse(letter)).sort((a, b) => a.snapshot_id - b.snapshot_id)).toMatchObject([
      { table: 't', op: 'c', snapshot_id: 3, max_bytes: 5000 },
      { table: 't', op: 'd', snapshot_id: 4 },
      { table: 'bag', key: null, row_start: expect.stringContaining('this one') },
    ]);
    expect(logs.filter(({ code }) => code === 'EVENT_TOO_LARGE')).toHaveLength(3);
  });
});

describe('a broken key', () => {
  test.each([
    ['(2048), (2048)', '{"id":2048}', /Two rows of main.t have the key \{"id":2048\}/],
    ['(NULL)', '{"id":null}', /NULL in its key column id/],
  ])('%s stops the sink and is named', async (rows, key, message) => {
    const { lake, sink, sync } = await begun({}, 'CREATE TABLE t (id INT)');
    // The two equal keys fall into different chunks.
    await lake.run(`INSERT INTO t FROM range(1, 2048) UNION ALL VALUES ${rows}`);
    await expect(sync()).rejects.toMatchObject({
      code: 'KEY_VIOLATED',
      message: expect.stringMatching(message),
      context: { table: 'main.t', key, snapshot: 2 },
    });
    expect(await sink.read('t')).toEqual([]);
  });

  test('is found again after a restart inside a split snapshot', async () => {
    const { lake, sync } = await begun({ transaction_rows: 2 }, 'CREATE TABLE t (id INT)');
    await lake.run('INSERT INTO t VALUES (1), (2), (3), (4), (4), (5)');
    for (let run = 0; run < 2; run++) await expect(sync()).rejects.toMatchObject({ code: 'KEY_VIOLATED' });
  });
});

describe('a key whose bytes change', () => {
  const widen = 'ALTER TABLE t ALTER id TYPE BIGINT';

  test('is no matter where widening spells it alike', async () => {
    const { lake, sink, sync } = await begun({}, `CREATE TABLE t AS SELECT 1 AS id, 'a' AS v`);
    await lake.run(widen, `UPDATE t SET v = 'b'`);
    await sync();
    expect((await sink.read('t')).map(({ key }) => key)).toEqual(['{"id":1}', '{"id":1}']);
  });

  test('stops the sink under embedded schemas, and a resync deletes the old keys first', async () => {
    const { lake, sink, sync } = await begun({ format: 'debezium-connect' }, 'CREATE TABLE t AS SELECT 1 AS id');
    await lake.run(widen);
    await expect(sync()).rejects.toMatchObject({
      code: 'KEY_CHANGED',
      context: { table: 'main.t', column: 'id', snapshot: 2 },
    });
    await sync({}, { command: resync });
    const seen = (await sink.read('t')).map(({ key, value }) => {
      const { schema, payload } = JSON.parse(value ?? '{}');
      return [JSON.parse(key!).schema.fields[0].type, payload?.op, schema?.fields[0].fields[0].type];
    });
    expect(seen).toEqual([
      ['int32', 'r', 'int32'],
      ['int32', 'd', 'int32'],
      ['int32', undefined, undefined],
      ['int64', 'r', 'int64'],
    ]);
  });

  test.each(['DECIMAL(12, 2)', 'TEXT', 'UUID'])(
    'through a replacement by %s leaves no row under the old key',
    async (type) => {
      const { lake, sink, sync } = await begun({}, 'CREATE TABLE t AS SELECT 1 AS id');
      await lake.run(`CREATE OR REPLACE TABLE t AS SELECT CAST(${type === 'UUID' ? 'uuid()' : 1} AS ${type}) AS id`);
      await sync().catch((error) => {
        expect(error).toMatchObject({ code: 'KEY_CHANGED' });
        return sync({}, { command: resync });
      });
      expect(replay(await sink.read('t'))).toEqual(await rowsOf(lake, 't'));
    },
  );

  test('as does another format or topic', async () => {
    const { lake, sink, sync } = await begun({}, 'CREATE TABLE t AS SELECT 1 AS id');
    await lake.run('INSERT INTO t VALUES (2)');
    for (const changes of [{ format: 'debezium-connect' }, { topics: { 'main.t': sink.topic('new') } }]) {
      await expect(sync(changes)).rejects.toMatchObject({ code: 'TOPIC_CHANGED', context: { table: 'main.t' } });
    }
  });
});

test('debezium-connect stops at a NaN and names the cell, unless the user chooses null', async () => {
  const { lake, sink, sync } = await begun(
    { format: 'debezium-connect' },
    'CREATE TABLE t (id INT, a DOUBLE, b DOUBLE[])',
  );
  await lake.run(`INSERT INTO t VALUES (1, 1.5, []), (2, 2.5, [1, 'nan'::DOUBLE])`);
  await expect(sync()).rejects.toMatchObject({
    code: 'VALUE_UNSUPPORTED',
    context: { table: 'main.t', column: 'b', key: '{"id":2}', snapshot: 2 },
  });
  await sync({ on_non_finite: null });
  expect(eventsIn(await sink.read('t')).map(({ after }) => after?.b)).toEqual([[], [1, null]]);
});

test('a deleted topic stops the sink until a resync fills it again', async () => {
  const { lake, sink, sync } = await begun({}, 'CREATE TABLE t AS SELECT 1 AS id');
  await sink.deleteTopic(sink.topic('t'));
  await lake.run('INSERT INTO t VALUES (2)');
  await expect(sync()).rejects.toMatchObject({ code: 'TOPIC_LOST', remedy: 'Run `lakewake resync main.t`.' });
  await sync({}, { command: resync });
  expect(briefly(await sink.read('t'))).toEqual(['r 1', 'r 2']);
});
