import { expect, test } from 'vitest';
import { defineSettings } from '../../src/config/library.js';
import { changes } from '../../src/read/changes.js';
import type { TableRule } from '../../src/shape/rules.js';
import { recordingLogger, syncOnce } from '../support/follow.js';
import { dumpMirror, TestLake, withDuckdbFile } from '../support/lake.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';

/** A lake, and a mirror that `after` brings up to date and reads. */
async function shaped(tables: TableRule[], ...statements: string[]) {
  const [lake, { driver, path }] = [await TestLake.create('duckdb'), duckdbTarget()];
  await lake.run(...statements);
  const after = async (...more: string[]) => {
    await lake.run(...more);
    await syncOnce(lake, driver, { tables });
    return withDuckdbFile(path, async (connection) => {
      const read = async (sql: string) => (await connection.runAndReadAll(sql)).getRowsJson();
      const names = (await read(`SELECT table_name FROM duckdb_tables() WHERE schema_name = 'main'`)).flat();
      const found: Record<string, unknown> = {};
      for (const name of names) found[name as string] = await read(`FROM ${name} ORDER BY ALL`);
      return found;
    });
  };
  const { log, lines } = recordingLogger();
  const tail = async () => {
    const found = [];
    for await (const change of changes({ ...defineSettings({ lake: lake.catalog }), tables }, { after: 0, log }))
      found.push(`${change.op} ${Object.values(change.after ?? change.before!)}`);
    return found;
  };
  return { lake, path, after, tail, lines };
}

test('a column that takes the place of an allowed one brings its values', async () => {
  const { after } = await shaped(
    [{ match: 't', columns: ['id', 'amount'] }],
    `CREATE TABLE t AS SELECT 1 AS id, '12' AS amount`,
  );
  await after('ALTER TABLE t ADD fresh INT', 'UPDATE t SET fresh = amount::INT');
  expect(await after('ALTER TABLE t DROP amount', 'ALTER TABLE t RENAME fresh TO amount')).toEqual({ t: [[1, 12]] });
});

test('a dropped column does not fall back to a hidden one that once had its name', async () => {
  const { after } = await shaped(
    [{ match: 't', columns: ['id', 'email'] }],
    `CREATE TABLE t AS SELECT 1 AS id, 'secret' AS email`,
    'ALTER TABLE t RENAME email TO raw',
    'ALTER TABLE t ADD email VARCHAR',
  );
  expect(await after()).toEqual({ t: [[1, null]] });
  await expect(after('ALTER TABLE t DROP email')).rejects.toMatchObject({ code: 'SHAPE_BROKEN' });
});

test("neither an archive nor dbt's backup stands in for a table that is gone", async () => {
  const { after } = await shaped(
    [{ match: 'users', rename: 'clients' }],
    'CREATE TABLE users AS SELECT 2019 AS id',
    'ALTER TABLE users RENAME TO archive',
    'CREATE TABLE users AS SELECT 1 AS id',
  );
  expect(await after()).toEqual({ clients: [[1]] });
  expect(await after('ALTER TABLE users RENAME TO users__dbt_backup')).toEqual({});
  expect(await after('DROP TABLE users__dbt_backup')).toEqual({});
});

test.each<TableRule>([
  { match: 'users', excludeColumns: ['card'] },
  { match: 'user*', mask: { card: 'redact' } },
])('an older snapshot hides a column that was added under other names: %j', async (rule) => {
  const tables = [{ match: '*' }, rule];
  const { lake, tail } = await shaped(tables, 'CREATE TABLE staging (id INT)');
  const { driver, store } = memoryTarget();
  await syncOnce(lake, driver, { tables });
  await lake.run('ALTER TABLE staging ADD cc VARCHAR', `INSERT INTO staging VALUES (1, 'secret')`);
  await lake.run('ALTER TABLE staging RENAME cc TO card', 'ALTER TABLE staging RENAME TO users');
  await syncOnce(lake, driver, { tables });
  expect([store.events.length, (await tail()).length]).toEqual([3, 3]);
  expect(JSON.stringify([store.events, await tail()])).not.toContain('secret');
});

test.each([`now_ AT TIME ZONE word`, `strptime(word, '%Y')`, 'word::INT'])(
  'the failure of %s quotes no value',
  async (text) => {
    const { after } = await shaped(
      [{ match: 't', columns: ['id'], set: { x: text } }],
      `CREATE TABLE t AS SELECT 1 AS id, TIMESTAMP '2020-01-01' AS now_, 'secret Thrifty.parquet' AS word`,
    );
    const error = await after().catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: 'EXPRESSION_FAILED',
      message: 'The `set.x` of the rule for t fails on a row of main.t.',
      cause: undefined,
    });
  },
);

test("a table does not catch another's rules from a scratch name that both have used", async () => {
  const { after } = await shaped(
    [
      { match: 'a', mask: { x: 'redact' } },
      { match: 'b', mask: { y: 'redact' } },
    ],
    `CREATE TABLE a AS SELECT 'x' AS x`,
    `CREATE TABLE b AS SELECT 'y' AS y`,
  );
  await after();
  await after('ALTER TABLE a RENAME TO old', 'CREATE TABLE a AS FROM old', 'DROP TABLE old');
  expect(await after('ALTER TABLE b RENAME TO old', 'ALTER TABLE old RENAME TO b')).toEqual({
    a: [['***']],
    b: [['***']],
  });
});

test.each<[Partial<TableRule>, string]>([
  [{ set: { y: 'len(email)' }, columns: ['id'] }, 'ALTER TABLE t DROP email'],
  [{ mask: { email: 'redact' } }, 'CREATE OR REPLACE TABLE t AS SELECT id, email AS mail FROM t'],
])('a reader of history warns of a lost column, and makes up no event: %j', async (shape, loss) => {
  const { tail, lines } = await shaped(
    [{ match: 't', ...shape }],
    `CREATE TABLE t AS SELECT 1 AS id, 'secret' AS email`,
    loss,
  );
  expect(await tail()).toEqual([expect.stringMatching(/^c (?!.*secret)/)]);
  expect(lines).toContainEqual(
    expect.objectContaining({ level: 'warn', message: expect.stringContaining('not shown') }),
  );
});

test('expressions read columns of any name', async () => {
  const { after, path } = await shaped(
    [{ match: 't', where: '"Änderung" > 1 AND C1 = _sign', columns: ['c1'], set: { 'a "b"': '"Änderung" + 1' } }],
    'CREATE TABLE t AS FROM (VALUES (1, 7, 7), (2, 8, 8), (3, 9, 0)) v("Änderung", c1, _sign)',
  );
  expect(await after()).toEqual({ t: [[8, 3]] });
  expect(JSON.stringify(await dumpMirror(path))).not.toContain('Änderung');
});

test('a new sink finds a renamed column through tables that were renamed and replaced in turn', async () => {
  const { after } = await shaped(
    [{ match: 't', mask: { email: 'redact' }, where: `email <> 'b'` }],
    `CREATE TABLE t AS FROM (VALUES (1, 'a'), (2, 'b')) v(id, email)`,
    'ALTER TABLE t RENAME email TO mail',
    'ALTER TABLE t RENAME TO u',
    'CREATE OR REPLACE TABLE u AS FROM u',
    'ALTER TABLE u RENAME TO v',
    'CREATE OR REPLACE TABLE v AS FROM v',
  );
  expect(await after()).toEqual({ v: [[1, '***']] });
});
