import { renameSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { syncOnce } from '../support/follow.js';
import { TestLake, type CatalogKind } from '../support/lake.js';
import { briefly, BY_ID, TestSink } from './support.js';

const IN_FILES = 'DATA_INLINING_ROW_LIMIT 0';

async function begun(kind: CatalogKind, attach: string | undefined, ...statements: string[]) {
  const [lake, sink] = [await TestLake.create(kind, { attach }), await TestSink.create()];
  await lake.run(...statements);
  const sync = (changes?: object, options?: object) =>
    syncOnce(lake, sink.driver(changes), { tables: BY_ID, ...options });
  await sync();
  return { lake, sink, sync };
}

const TWO_COMMITS = [`INSERT INTO t VALUES (1, 'first'), (5, 'other')`, `INSERT INTO t VALUES (1, 'second')`];
const TABLE = 'CREATE TABLE t (id INT, v VARCHAR)';

describe('a delete of one of two rows that share a key', () => {
  test.for<[CatalogKind, string | undefined, string]>([
    ['sqlite', undefined, `DELETE FROM t WHERE v = 'second'`],
    ['sqlite', IN_FILES, `DELETE FROM t WHERE v = 'first'`],
    ['postgres', IN_FILES, `UPDATE t SET id = 2 WHERE v = 'second'`],
    ['quack', IN_FILES, `DELETE FROM t WHERE v = 'second'`],
    ['duckdb', IN_FILES, `CREATE OR REPLACE TABLE t AS FROM t WHERE v <> 'second'`],
  ])('is not sent, and resync mends it (%s, %s, %s)', async ([kind, attach, change]) => {
    const { lake, sink, sync } = await begun(kind, attach, TABLE);
    await lake.run(...TWO_COMMITS);
    await sync();
    await lake.run(change);
    const context = { table: 'main.t', key: '{"id":1}', snapshot: await lake.head() };
    await expect(sync()).rejects.toMatchObject({ code: 'KEY_VIOLATED', context });
    expect(briefly(await sink.read('t'))).toEqual(['c 1/first', 'c 5/other', 'c 1/second']);
    await sync({}, { command: { id: 'one', kind: 'resync', tables: ['main.t'] } });
    expect(briefly(await sink.read('t')).slice(3)).toContain(change.includes(`'first'`) ? 'r 1/second' : 'r 1/first');
  });

  test('is judged at its own snapshot, whatever the rest of the batch does', async () => {
    const { lake, sync } = await begun('duckdb', IN_FILES, TABLE);
    await lake.run(...TWO_COMMITS, `DELETE FROM t WHERE v = 'second'`, 'DELETE FROM t');
    await expect(sync()).rejects.toMatchObject({ code: 'KEY_VIOLATED', context: { snapshot: 4 } });
  });

  test('goes out under trust_keys', async () => {
    const { lake, sink, sync } = await begun('duckdb', undefined, TABLE);
    await lake.run(...TWO_COMMITS, `DELETE FROM t WHERE v = 'second'`);
    await sync({ trust_keys: true });
    expect(briefly(await sink.read('t')).at(-1)).toBe('tombstone {"id":1}');
  });
});

test('a key may be deleted and used again, and all of its rows may go at once', async () => {
  const { lake, sink, sync } = await begun('duckdb', IN_FILES, TABLE);
  await lake.run(...TWO_COMMITS, 'DELETE FROM t WHERE id = 1', `INSERT INTO t VALUES (1, 'third')`);
  await sync();
  expect(briefly(await sink.read('t')).at(-1)).toBe('c 1/third');
});

test.for<[CatalogKind, string]>([
  ['postgres', 'i'],
  ['sqlite', 'i * 1.5'],
  ['duckdb', `'key ' || lpad(i::VARCHAR, 4, '0')`],
  ['sqlite', `DATE '2020-01-01' + i::INT`],
  ['postgres', `TIMESTAMP '2020-01-01' + to_microseconds(i)`],
  ['duckdb', `printf('%08x-0000-0000-0000-000000000000', i * 10000000)::UUID`],
])('only files whose statistics allow the key are read (%s, %s)', async ([kind, key]) => {
  const rows = (from: number, to: number) => `SELECT ${key} AS id, i FROM range(${from}, ${to}) r(i)`;
  const { lake, sink, sync } = await begun(
    kind,
    IN_FILES,
    `CREATE TABLE t AS ${rows(100, 200)}`,
    `INSERT INTO t ${rows(0, 100)}`,
    `INSERT INTO t ${rows(200, 300)}`,
  );
  const [{ file }] = await lake.rows('SELECT filename AS file FROM t WHERE i = 100');
  await lake.run('DELETE FROM t WHERE i IN (9, 299)');
  renameSync(`${file}`, `${file}.away`);
  await sync();
  renameSync(`${file}.away`, `${file}`);
  expect(briefly(await sink.read('t')).filter((line) => line.startsWith('tombstone'))).toHaveLength(2);
  // The first and the last value of a file are within its range.
  for (const i of [100, 199]) {
    await lake.run(`INSERT INTO t SELECT id, -1 FROM (${rows(i, i + 1)})`, 'DELETE FROM t WHERE i = -1');
    await expect(sync()).rejects.toMatchObject({ code: 'KEY_VIOLATED' });
    await sync({ trust_keys: true });
  }
});
