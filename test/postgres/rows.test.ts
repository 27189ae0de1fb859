import { describe, expect, test } from 'vitest';
import { until } from '../support/wait.js';
import { openClient } from './support/database.js';
import { BY_ID, lakeAndDatabase, warnings } from './support/pipeline.js';

const WAYS = [
  { way: 'with a key', tables: BY_ID },
  { way: 'without a key', tables: undefined },
];

describe.for(WAYS)('$way', ({ tables }) => {
  test('a trigger that skips a row stops the mirror, in a delta and in a reconcile', async () => {
    const { lake, database, syncOnce } = await lakeAndDatabase('CREATE TABLE t AS FROM range(3) r(id)');
    await syncOnce({}, { tables });
    await database.rows(`CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
      CREATE TRIGGER skip BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 4) EXECUTE FUNCTION skip()`);
    for (const sql of ['INSERT INTO t VALUES (3), (4)', 'CREATE OR REPLACE TABLE t AS FROM t']) {
      await lake.run(sql);
      const refusal = { code: 'SINK_REFUSED', message: expect.stringContaining('trigger') };
      await expect(syncOnce({}, { tables })).rejects.toMatchObject(refusal);
      expect(await database.contents('t')).toEqual(['(0)', '(1)', '(2)']);
    }
  });

  test('changes of every size arrive, and touch no other row', async () => {
    const { lake, database, open } = await lakeAndDatabase(
      `CREATE TABLE t AS SELECT i AS id, 'a' AS v, NULL::INT AS n FROM range(60000) r(i)`,
    );
    const mirror = await open({}, { tables });
    await mirror.sync();
    const [copied] = await database.values('SELECT DISTINCT xmin::text FROM t');
    for (const size of [1, 1500, 25_000]) {
      await lake.run(
        `UPDATE t SET v = 'u${size}' WHERE id < ${size}`,
        `DELETE FROM t WHERE id BETWEEN ${60_000 - size} AND 59999`,
        `INSERT INTO t SELECT ${100_000 * size} + i, 'new', i FROM range(${size}) r(i)`,
      );
      await mirror.sync();
      const summary = 'SELECT v, count(*)::text AS n, sum(id)::text AS ids FROM t GROUP BY v ORDER BY v';
      expect(await database.rows(summary)).toEqual(await lake.rows(summary));
    }
    expect(await database.values('SELECT count(*)::int FROM t WHERE xmin::text = $1', [copied])).toEqual([10_000]);
    expect(warnings(mirror.logs)).toEqual([]);
  });

  test('a small update reads no more than its rows, even if no column alone is selective', async () => {
    const key = ['a', 'b', 'c'];
    const { lake, database, syncOnce } = await lakeAndDatabase(
      `CREATE TABLE t AS SELECT i % 30 AS a, i // 30 % 30 AS b, i // 900 AS c, 0 AS v FROM range(27000) r(i)`,
    );
    const options = { tables: tables && [{ match: 't', key }] };
    const reads = async (written: number) => {
      // A session reports its counts as it ends.
      const sql = `SELECT (seq_tup_read + idx_tup_fetch)::int AS reads FROM pg_stat_user_tables
        WHERE relid = 't'::regclass AND n_tup_ins + n_tup_upd = ${written}`;
      return (await until(async () => (await database.rows(sql))[0], 'the statistics')).reads;
    };
    await syncOnce({}, options);
    const before = await reads(27_000);
    await lake.run('UPDATE t SET v = 1 WHERE a = 3 AND b = 4 AND c = 5');
    await syncOnce({}, options);
    expect((await reads(27_001)) - before).toBeLessThan(10);
  });

  test('values that DuckDB and Postgres call equal are still updated', async () => {
    const { lake, database, open } = await lakeAndDatabase(
      `CREATE TABLE t (id INT, f DOUBLE, i INTERVAL, j JSON)`,
      `INSERT INTO t VALUES (1, 0, '30 days', '1.0'), (2, 0, '30 days', '1.0'), (3, 0, '30 days', '1.0')`,
    );
    const mirror = await open({}, { tables });
    await mirror.sync();
    await lake.run(
      `UPDATE t SET f = '-0.0' WHERE id = 1`,
      `UPDATE t SET i = '1 month' WHERE id = 2`,
      `UPDATE t SET j = '1.00' WHERE id = 3`,
    );
    await mirror.sync();
    expect(await database.contents('t')).toEqual(['(1,-0,"30 days",1.0)', '(2,0,"1 mon",1.0)', '(3,0,"30 days",1.00)']);
  });

  test('rows that someone removed or added are mended', async () => {
    const { lake, database, open } = await lakeAndDatabase(
      'CREATE TABLE t AS SELECT i AS id, 0 AS v FROM range(3) r(i)',
    );
    const mirror = await open({}, { tables });
    await mirror.sync();
    await database.rows('DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (9, 9)');
    await lake.run('UPDATE t SET v = 1 WHERE id = 1');
    await mirror.sync();
    expect(await database.contents('t')).toEqual(['(0,0)', '(1,1)', '(2,0)']);
    expect(warnings(mirror.logs)).toEqual([expect.stringContaining('lacks a row')]);
  });

  test("rows may take and trade the values of a user's unique index", async () => {
    const { lake, database, open } = await lakeAndDatabase(
      `CREATE TABLE t AS FROM (VALUES (1, 'a'), (2, 'b'), (3, 'c')) v(id, email)`,
    );
    const mirror = await open({}, { tables });
    await mirror.sync();
    await database.rows('CREATE UNIQUE INDEX one_email ON t (email)');
    await lake.run(`DELETE FROM t WHERE id = 1`, `INSERT INTO t VALUES (4, 'a')`);
    await lake.run(`UPDATE t SET email = if(id = 2, 'c', 'b') WHERE id IN (2, 3)`);
    await mirror.sync();
    expect(await database.contents('t')).toEqual(['(2,c)', '(3,b)', '(4,a)']);
    await lake.run(`CREATE OR REPLACE TABLE t AS FROM (VALUES (2, 'a'), (3, 'c'), (4, 'b')) v(id, email)`);
    await mirror.sync();
    expect(await database.contents('t')).toEqual(['(2,a)', '(3,c)', '(4,b)']);
    await lake.run(`INSERT INTO t VALUES (5, 'secret'), (6, 'secret')`);
    const error = await mirror.sync().catch((error) => error);
    expect(error).toMatchObject({ code: 'SINK_REFUSED', message: expect.stringContaining('one_email') });
    expect(error.message).not.toContain('secret');
  });

  test('a reader in a long transaction neither waits nor holds up a change of rows', async () => {
    const { lake, database, open } = await lakeAndDatabase('CREATE TABLE t AS SELECT 1 AS id, 0 AS v');
    const mirror = await open({}, { tables });
    await mirror.sync();
    const reader = await openClient(database.url);
    await reader.query('BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t');
    for (const change of [
      'UPDATE t SET v = 1',
      'DELETE FROM t',
      'CREATE OR REPLACE TABLE t AS SELECT 2 AS id, 2 AS v',
    ]) {
      await lake.run(change);
      await mirror.sync();
    }
    expect((await reader.query('TABLE t')).rows).toEqual([{ id: 1, v: 0 }]);
    expect(await database.contents('t')).toEqual(['(2,2)']);
  });

  test('500 columns, and 7,000 rows of them', async () => {
    const columns = Array.from({ length: 499 }, (_, index) => `(i + ${index})::INT AS c${index}`);
    const { lake, database, open } = await lakeAndDatabase(
      `CREATE TABLE t AS SELECT i AS id, ${columns} FROM range(7000) r(i)`,
    );
    const mirror = await open({}, { tables });
    await mirror.sync();
    await lake.run('UPDATE t SET c498 = -1 WHERE id < 200');
    await mirror.sync();
    const summary = 'SELECT count(*)::text AS n, sum(c498)::text AS last FROM t';
    expect(await database.rows(summary)).toEqual(await lake.rows(summary));
    expect(warnings(mirror.logs)).toEqual([]);
  });
});

test('without a key, as many equal rows go as the lake removed, NULLs and long text included', async () => {
  const { lake, database, open } = await lakeAndDatabase(
    `CREATE TABLE t (n INT, long TEXT, j JSON)`,
    `INSERT INTO t SELECT NULL, NULL, NULL FROM range(3)`,
    `INSERT INTO t SELECT 1, (SELECT string_agg(md5(i::TEXT), '' ORDER BY i) FROM range(5000) r(i)), j FROM (VALUES ('[1]'), ('[ 1]'), ('[1 ]')) v(j)`,
  );
  const mirror = await open({}, { tables: undefined });
  await mirror.sync();
  await lake.run(`DELETE FROM t WHERE rowid IN (0, 1) OR j::TEXT LIKE '% %'`);
  await mirror.sync();
  expect(await database.contents('(SELECT n, length(long), j FROM t)')).toEqual(['(,,)', '(1,160000,[1])']);
  expect(await database.columns('t')).toEqual(['n integer', 'long text', 'j jsonb']);
  expect(warnings(mirror.logs)).toEqual([]);
});

test("an update leaves the rows that refer to it, and a foreign key's refusal is named", async () => {
  const { lake, database, open } = await lakeAndDatabase('CREATE TABLE t AS SELECT i AS id, 0 AS v FROM range(2) r(i)');
  const mirror = await open();
  await mirror.sync();
  await database.rows(`CREATE TABLE notes (id bigint REFERENCES t ON DELETE CASCADE); INSERT INTO notes VALUES (0);
    CREATE TABLE pins (id bigint CONSTRAINT pinned REFERENCES t); INSERT INTO pins VALUES (1)`);
  await lake.run('UPDATE t SET v = 1');
  await mirror.sync();
  expect(await database.contents('notes')).toEqual(['(0)']);
  await lake.run('DELETE FROM t WHERE id = 1');
  await expect(mirror.sync()).rejects.toMatchObject({
    code: 'SINK_REFUSED',
    message: expect.stringContaining('pinned'),
  });
});

describe('keys', () => {
  test('shift, swap and hold commas', async () => {
    const { lake, database, open } = await lakeAndDatabase(
      `CREATE TABLE t AS SELECT i AS id, i AS v FROM range(3) r(i)`,
      `CREATE TABLE pairs AS FROM (VALUES ('a,b', 'c', 1), ('a', 'b,c', 2)) v(x, y, v)`,
    );
    const mirror = await open({}, { tables: [...BY_ID, { match: 'pairs', key: ['x', 'y'] }] });
    await mirror.sync();
    await lake.run('UPDATE t SET id = id + 1', `UPDATE pairs SET v = 3 WHERE x = 'a'`);
    await mirror.sync();
    await lake.run('UPDATE t SET id = 3 - id WHERE id < 3');
    await mirror.sync();
    expect(await database.contents('t')).toEqual(['(1,1)', '(2,0)', '(3,2)']);
    expect(await database.contents('pairs')).toEqual(['("a,b",c,1)', '(a,"b,c",3)']);
    expect(
      await database.values(`SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'pairs'::regclass`),
    ).toEqual(['PRIMARY KEY (x, y)']);
  });

  test.for([
    ['a key that is there', 'INSERT INTO t VALUES (1, -1)', '{"id":1}'],
    ['a new key twice', 'INSERT INTO t VALUES (7, 0), (7, -1)', '{"id":7}'],
    ['an updated key twice', 'UPDATE t SET v = 5 WHERE id = 1; INSERT INTO t VALUES (1, -1)', '{"id":1}'],
    ['a NULL', 'INSERT INTO t VALUES (NULL, -1)', '{"id":null}'],
    ['a replaced table', 'CREATE OR REPLACE TABLE t AS FROM t UNION ALL SELECT 0, -1', '{"id":0}'],
    ['a new table', 'ALTER TABLE t RENAME TO old; CREATE TABLE t AS FROM old UNION ALL SELECT 0, -1', '{"id":0}'],
  ])('%s stops the mirror, names the key, and passes once the lake is mended', async ([, breaking, key]) => {
    const { lake, database, syncOnce } = await lakeAndDatabase(
      'CREATE TABLE t AS SELECT i AS id, 0 AS v FROM range(2) r(i)',
    );
    await syncOnce();
    await lake.run(breaking);
    await expect(syncOnce()).rejects.toMatchObject({
      code: 'POSTGRES_KEY_VIOLATED',
      policy: 'retry',
      message: expect.stringContaining(key),
      context: { table: 'main.t', key, snapshot: await lake.head() },
    });
    expect(await database.contents('t')).toEqual(['(0,0)', '(1,0)']);
    await lake.run('DELETE FROM t WHERE v = -1');
    await syncOnce();
    const all = 'SELECT id::text AS id, v FROM t ORDER BY id';
    expect(await database.rows(all)).toEqual(await lake.rows(all));
  });

  test('two that Postgres calls equal never merge', async () => {
    const { lake, database, syncOnce } = await lakeAndDatabase(
      `CREATE TABLE t AS SELECT '2024-01-01 00:00:00.000000001'::TIMESTAMP_NS AS id, 1 AS v`,
    );
    await syncOnce();
    await lake.run(`INSERT INTO t VALUES ('2024-01-01 00:00:00.000000002', 2)`);
    const merged = { code: 'POSTGRES_KEY_VIOLATED', message: expect.stringMatching(/equal in Postgres.*2024-01-01/) };
    await expect(syncOnce()).rejects.toMatchObject(merged);
    await expect(syncOnce({ schemas: { main: 'other' } }, { sinkName: 'other' })).rejects.toMatchObject(merged);
    expect(await database.values('SELECT v FROM t')).toEqual([1]);
  });

  test('a stray row under a key that the lake then adds is mended', async () => {
    const { lake, database, syncOnce } = await lakeAndDatabase('CREATE TABLE t AS SELECT 1 AS id, 0 AS v');
    await syncOnce();
    await database.rows('INSERT INTO t VALUES (2, 9)');
    await lake.run('INSERT INTO t VALUES (2, 0)');
    await syncOnce();
    expect(await database.contents('t')).toEqual(['(1,0)', '(2,0)']);
  });

  test('the primary key follows the setting', async () => {
    const { lake, database, syncOnce } = await lakeAndDatabase(
      'CREATE TABLE t AS SELECT i AS id, i AS v FROM range(2) r(i)',
    );
    const indexes = () =>
      database.values(`SELECT substring(indexdef FROM '\\(.*') FROM pg_indexes WHERE tablename = 't'`);
    await syncOnce({}, { tables: undefined });
    await syncOnce();
    expect(await indexes()).toEqual(['(id)']);
    await lake.run('INSERT INTO t VALUES (NULL, 2)');
    await syncOnce({}, { tables: [{ match: 't', key: ['v'] }] });
    expect(await indexes()).toEqual(['(v)']);
    await lake.run('INSERT INTO t VALUES (NULL, NULL)');
    await syncOnce({}, { tables: undefined });
    expect(await indexes()).toEqual([expect.stringContaining('hash_record_extended')]);
    expect(await database.contents('t')).toEqual(['(,)', '(,2)', '(0,0)', '(1,1)']);
  });
});
