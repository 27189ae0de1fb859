import { expect, test } from 'vitest';
import { historyOfEveryType } from '../support/every-type.js';
import { follow, syncOnce } from '../support/follow.js';
import { dumpMirror, TestLake, withDuckdbFile } from '../support/lake.js';
import { play } from '../support/play.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';

test.each(['postgres', 'sqlite', 'duckdb'] as const)('%s: every type is exact, inlined and in files', async (kind) => {
  await play(historyOfEveryType(), kind, { live: [memoryTarget, duckdbTarget], late: [memoryTarget] });
});

test('values that DuckDB calls equal, and that differ, are updates', async () => {
  const [lake, mirror, stream] = [await TestLake.create('duckdb'), duckdbTarget(), memoryTarget()];
  await lake.run(`CREATE TABLE t AS SELECT INTERVAL '30 days' AS span, 0.0::DOUBLE AS zero, [0.0::DOUBLE] AS zeros`);
  const followers = [await follow(lake, mirror.driver), await follow(lake, stream.driver)];
  for (const change of ['span = span', `span = '1 month'`, `zero = '-0.0'`, `zeros = ['-0.0'::DOUBLE]`]) {
    await lake.run(`UPDATE t SET ${change}`);
    for (const following of followers) await following.sync();
    await mirror.expectEqualTo(lake);
  }
  expect(stream.store.events.map(({ op, after }) => [op, after])).toEqual([
    ['r', { span: 'P0Y0M30DT0H0M0S', zero: 0, zeros: [0] }],
    ['u', { span: 'P0Y1M0DT0H0M0S', zero: 0, zeros: [0] }],
    ['u', { span: 'P0Y1M0DT0H0M0S', zero: -0, zeros: [0] }],
    ['u', { span: 'P0Y1M0DT0H0M0S', zero: -0, zeros: [-0] }],
  ]);
});

test.each([
  ['ducklake_flush_inlined_data', 'HUGEINT', ['(170141183460469231731687303715884105)']],
  ['ducklake_merge_adjacent_files', 'INTERVAL', [Array(20).fill(`('30 days')`), Array(20).fill(`('1 month')`)]],
])('%s rounds a %s, which reconciles a mirror and warns in a stream', async (maintenance, type, inserts) => {
  const [lake, mirror, stream] = [await TestLake.create('duckdb'), duckdbTarget(), memoryTarget()];
  await lake.run(`CREATE TABLE t (value ${type})`, ...inserts.map((rows) => `INSERT INTO t VALUES ${rows}`));
  const streaming = await follow(lake, stream.driver);
  await streaming.sync();
  await syncOnce(lake, mirror.driver);
  const before = await dumpMirror(mirror.path);
  await lake.run(`CALL ${maintenance}('lake')`);
  await syncOnce(lake, mirror.driver);
  expect(await dumpMirror(mirror.path)).not.toEqual(before);
  await mirror.expectEqualTo(lake);
  await streaming.sync();
  expect(streaming.logs).toContainEqual(expect.objectContaining({ level: 'warn', columns: ['value'] }));
});

test('a value that the lake cannot read back is refused by column, and the setting that is named helps', async () => {
  const [lake, mirror] = [await TestLake.create('postgres'), duckdbTarget()];
  await lake.run('CREATE TABLE t (id INT, odd STRUCT(day DATE))', `INSERT INTO t VALUES (1, {day: DATE '2024-02-29'})`);
  await expect(syncOnce(lake, mirror.driver)).rejects.toMatchObject({
    code: 'COLUMN_UNREADABLE',
    context: { table: 'main.t', column: 'odd' },
    remedy: expect.stringContaining('exclude_columns'),
  });
  await syncOnce(lake, mirror.driver, { tables: [{ match: 't', excludeColumns: ['odd'] }] });
  expect((await dumpMirror(mirror.path))['main.t'].rows).toEqual(['["1"]']);
});

test.each(['postgres', 'sqlite'] as const)('%s: odd names and 500 columns work', async (kind) => {
  const [lake, mirror] = [await TestLake.create(kind), duckdbTarget()];
  const odd = `"it's.a ""table"""`;
  const wide = Array.from({ length: 500 }, (_, index) => `range + ${index} AS c${index}`).join(', ');
  await lake.run(
    'CREATE SCHEMA "a; b"',
    `CREATE TABLE "a; b".${odd} AS SELECT range AS "select", 'x' AS "żół,ć", 1 AS filename, 2 AS _sign FROM range(30)`,
    `CREATE TABLE wide AS SELECT ${wide} FROM range(30)`,
  );
  await syncOnce(lake, mirror.driver);
  await lake.run(
    `UPDATE "a; b".${odd} SET "żół,ć" = '''; --' WHERE "select" < 3`,
    'UPDATE wide SET c499 = 0 WHERE c0 < 3',
  );
  const { logs } = await syncOnce(lake, mirror.driver);
  expect(logs.filter(({ level }) => level === 'warn')).toEqual([]);
  await mirror.expectEqualTo(lake);
});

test('a change of type inside a VARIANT reaches a mirror, and a flush of it is no change', async () => {
  const [lake, mirror] = [await TestLake.create('duckdb'), duckdbTarget()];
  await lake.run('CREATE TABLE t (v VARIANT)', `INSERT INTO t VALUES ({z: 1::UTINYINT, day: '2024-01-01'}::VARIANT)`);
  const following = await follow(lake, mirror.driver);
  await following.sync();
  await lake.run(
    `CALL ducklake_flush_inlined_data('lake')`,
    `UPDATE t SET v = {z: 1::UTINYINT, day: DATE '2024-01-01'}::VARIANT`,
  );
  await following.sync();
  const type = await withDuckdbFile(mirror.path, (connection) =>
    connection.runAndReadAll('SELECT variant_typeof(v.day) FROM t'),
  );
  expect(type.getRowsJS()).toEqual([['DATE']]);
  expect(following.logs.filter(({ level }) => level === 'warn')).toEqual([]);
});
