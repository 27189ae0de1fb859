import { describe, expect, test } from 'vitest';
import { ident } from '../../src/engine/sql.js';
import { until } from '../support/wait.js';
import { openClient } from './support/database.js';
import { lakeAndDatabase, warnings } from './support/pipeline.js';

const ONE_ROW = 'CREATE TABLE t AS SELECT 1 AS id, 2 AS v';
const TABLES = `SELECT schemaname || '.' || tablename FROM pg_tables
  WHERE schemaname NOT IN ('pg_catalog', 'information_schema', '_lakewake') ORDER BY 1`;

describe('columns', () => {
  test('are added, renamed, swapped and dropped without a row being rewritten', async () => {
    const { lake, database, open } = await lakeAndDatabase(
      `CREATE TABLE t AS SELECT 1 AS id, 'a' AS a, 'b' AS b, 0 AS old`,
    );
    const mirror = await open();
    await mirror.sync();
    const version = await database.values('SELECT xmin::text FROM t');
    await lake.run(
      `ALTER TABLE t ADD note TEXT DEFAULT 'it''s \\ here'`,
      'ALTER TABLE t RENAME a TO spare; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME spare TO b',
      'ALTER TABLE t DROP old; ALTER TABLE t ADD old DATE; ALTER TABLE t RENAME id TO key',
    );
    await mirror.sync();
    expect(await database.rows('TABLE t')).toEqual([{ key: 1, b: 'a', a: 'b', note: "it's \\ here", old: null }]);
    expect(await database.values('SELECT xmin::text FROM t')).toEqual(version);
    await lake.run('INSERT INTO t (key, note) VALUES (2, NULL)');
    await mirror.sync();
    expect(await database.values('SELECT note FROM t WHERE key = 2')).toEqual([null]);
    expect(await database.values(`SELECT count(*)::int FROM pg_attrdef WHERE adrelid = 't'::regclass`)).toEqual([0]);
  });

  test('are widened before the first wide value, and their old rows are still found', async () => {
    const { lake, database, open } = await lakeAndDatabase(
      `CREATE TABLE t AS SELECT i::INT AS n, 0.1::FLOAT AS f, [1]::INT[] AS l, {'a': 1} AS s FROM range(3) r(i)`,
    );
    const mirror = await open();
    await mirror.sync();
    await lake.run(
      'ALTER TABLE t ALTER n TYPE BIGINT; ALTER TABLE t ALTER f TYPE DOUBLE; ALTER TABLE t ALTER l TYPE BIGINT[]',
      'UPDATE t SET n = 5000000000 WHERE n = 0',
    );
    await mirror.sync();
    await lake.run('ALTER TABLE t ADD s.b TEXT');
    await mirror.sync();
    await lake.run('ALTER TABLE t DROP l; DELETE FROM t WHERE n = 1');
    await mirror.sync();
    expect(await database.columns('t')).toEqual(['n bigint', 'f double precision', 's jsonb']);
    expect(await database.rows('SELECT * FROM t ORDER BY n')).toEqual(
      ['2', '5000000000'].map((n) => ({ n, f: Math.fround(0.1), s: { a: 1, b: null } })),
    );
    expect(warnings(mirror.logs)).toEqual([]);
  });

  test("follow a replaced table by name, and a user's own column stays", async () => {
    const { lake, database, open } = await lakeAndDatabase(
      `CREATE TABLE t AS SELECT 'x' AS id, 'text' AS v, 1 AS gone, 7 AS n`,
    );
    const mirror = await open();
    await mirror.sync();
    await database.rows('ALTER TABLE t ADD twice int GENERATED ALWAYS AS (n * 2) STORED');
    await lake.run(`CREATE OR REPLACE TABLE t AS SELECT true AS added, 1 AS id, DATE '2024-01-01' AS v, 8 AS n`);
    await mirror.sync();
    expect(await database.columns('t')).toEqual([
      'id integer',
      'v date',
      'n integer',
      'twice integer',
      'added boolean',
    ]);
    expect(await database.contents('t')).toEqual(['(1,2024-01-01,8,16,t)']);
  });

  test.for(['ALTER TABLE t ALTER v TYPE BIGINT', 'ALTER TABLE t DROP v', 'DROP TABLE t'])(
    'a view that blocks "%s" is named, and kept',
    async (change) => {
      const { lake, database, syncOnce } = await lakeAndDatabase(ONE_ROW);
      await syncOnce();
      await database.rows('CREATE VIEW report AS SELECT v FROM t');
      await lake.run(change);
      await expect(syncOnce()).rejects.toMatchObject({
        code: 'SINK_REFUSED',
        message: expect.stringMatching(/main\.t.*view report/),
      });
      await database.rows('DROP VIEW report');
      expect((await syncOnce()).position?.snapshotId).toBe(await lake.head());
    },
  );

  test('a change gives up on its lock, so that readers do not queue behind it', async () => {
    const { lake, database, syncOnce } = await lakeAndDatabase(ONE_ROW);
    await syncOnce();
    const holder = await openClient(database.url);
    await holder.query('BEGIN; TABLE t');
    await lake.run('ALTER TABLE t ADD w INT');
    const refused = syncOnce({ lock_timeout: '3s' }).catch((error) => error);
    await until(
      async () => (await database.rows(`SELECT FROM pg_locks WHERE relation = 't'::regclass AND NOT granted`)).length,
    );
    expect(await database.contents('t')).toEqual(['(1,2)']);
    expect(await refused).toMatchObject({ code: 'SINK_BUSY', policy: 'retry', context: { table: 'main.t' } });
    await holder.query('COMMIT');
    await syncOnce();
    expect(await database.contents('t')).toEqual(['(1,2,)']);
  });
});

describe('tables', () => {
  test('a renamed one keeps its views; a dropped one goes, or stays if the user says so', async () => {
    const { lake, database, syncOnce } = await lakeAndDatabase(
      ONE_ROW,
      'CREATE TABLE a AS FROM t; CREATE TABLE b AS FROM t',
    );
    await syncOnce();
    await database.rows('CREATE VIEW report AS TABLE t');
    await lake.run('ALTER TABLE t RENAME TO u; UPDATE u SET v = 3; DROP TABLE a');
    await syncOnce();
    await lake.run('DROP TABLE b');
    await syncOnce({ on_drop: 'keep' });
    expect(await database.values(TABLES)).toEqual(['public.b', 'public.u']);
    await lake.run('ALTER TABLE u RENAME TO b');
    await syncOnce({ on_drop: 'keep' });
    expect(await database.values(TABLES)).toEqual(['public.b']);
    expect(await database.contents('report')).toEqual(['(1,3)']);
  });

  test('one that was there before is refused before anything is copied, and never dropped', async () => {
    const { lake, database, syncOnce } = await lakeAndDatabase('CREATE TABLE a AS SELECT 1 AS id', ONE_ROW);
    const refused = { code: 'SINK_TABLE_EXISTS', message: expect.stringContaining('public.t') };
    await database.rows('CREATE TABLE t AS SELECT 9 AS id, 9 AS v');
    await expect(syncOnce()).rejects.toMatchObject(refused);
    expect(await database.rows('TABLE _lakewake.first_copies')).toEqual([]);
    await database.rows('DROP TABLE t');
    await syncOnce();
    await database.rows('DROP TABLE t; CREATE TABLE t AS SELECT 9 AS id, 9 AS v');
    await lake.run('INSERT INTO t VALUES (2, 2)');
    await expect(syncOnce()).rejects.toMatchObject(refused);
    await lake.run('DROP TABLE t');
    await syncOnce();
    await lake.run('ALTER TABLE a RENAME TO t');
    await expect(syncOnce()).rejects.toMatchObject(refused);
    expect(await database.contents('t')).toEqual(['(9,9)']);
  });

  test.for(['DROP TABLE t', 'ALTER TABLE t DROP v', 'ALTER TABLE t ALTER v TYPE text'])(
    'one that someone damaged with "%s" is mended at its next change',
    async (damage) => {
      const { lake, database, syncOnce } = await lakeAndDatabase(ONE_ROW);
      await syncOnce();
      await database.rows(damage);
      await lake.run('INSERT INTO t VALUES (2, 3)');
      await syncOnce();
      expect(await database.rows('TABLE t ORDER BY id')).toEqual([
        { id: 1, v: 2 },
        { id: 2, v: 3 },
      ]);
    },
  );

  test('schemas are mapped, and tables move when the mapping changes', async () => {
    const { lake, database, syncOnce } = await lakeAndDatabase(
      ONE_ROW,
      'CREATE SCHEMA sales; CREATE TABLE sales.t AS FROM t',
    );
    await syncOnce();
    expect(await database.values(TABLES)).toEqual(['public.t', 'sales.t']);
    await lake.run('UPDATE t SET v = 3');
    const { logs } = await syncOnce({ schemas: { main: 'Lake' } });
    expect(await database.values(TABLES)).toEqual(['Lake.t', 'sales.t']);
    expect(await database.contents('"Lake".t')).toEqual(['(1,3)']);
    expect(warnings(logs)).toEqual([]);
  });

  test('two pipelines share a database, but not a table', async () => {
    const { database, syncOnce } = await lakeAndDatabase(ONE_ROW);
    await syncOnce();
    await expect(syncOnce({}, { pipeline: 'other' })).rejects.toMatchObject({ code: 'SINK_FOREIGN' });
    await expect(syncOnce({}, { sinkName: 'second' })).rejects.toMatchObject({ code: 'SINK_FOREIGN' });
    await expect(syncOnce({ mode: 'changelog' })).rejects.toMatchObject({ code: 'SINK_FOREIGN' });
    await syncOnce({ schemas: { main: 'other' } }, { pipeline: 'other' });
    expect(await database.values(TABLES)).toEqual(['other.t', 'public.t']);
  });

  test('a store of a newer format is refused', async () => {
    const { database, syncOnce } = await lakeAndDatabase(ONE_ROW);
    await syncOnce();
    await database.rows('UPDATE _lakewake.sinks SET format = 2');
    await expect(syncOnce()).rejects.toMatchObject({ code: 'OFFSET_FORMAT_NEWER' });
  });
});

describe('names', () => {
  test('awkward ones work, and never run as SQL', async () => {
    const names = [
      'select',
      'a"b',
      "x'); DROP TABLE t; --",
      'a.b, c',
      'Ünï 表',
      '$1 %s \\',
      't',
      's',
      'digest',
      'copies',
      'cells',
    ];
    const [schema, table] = [ident('my "schema"'), ident("a.b'; $1 %I")];
    const { lake, database, open } = await lakeAndDatabase(
      `CREATE SCHEMA ${schema}; CREATE TABLE ${schema}.${table} AS SELECT ${names.map((name) => `1 AS ${ident(name)}`)}`,
    );
    for (const [index, key] of [[], ['a"b', 't']].entries()) {
      const options = { sinkName: `sink'${index}`, tables: [{ match: '*.*', ...(index && { key }) }] };
      const mirror = await open({ schemas: { 'my "schema"': `to "${index}"` } }, options);
      await mirror.sync();
      await lake.run(`UPDATE ${schema}.${table} SET "select" = ${index + 2}`);
      await mirror.sync();
      await lake.run(
        `CREATE OR REPLACE TABLE ${schema}.${table} AS SELECT * REPLACE (${index + 2} AS s) FROM ${schema}.${table}`,
      );
      await mirror.sync();
      expect(await database.rows(`TABLE ${ident(`to "${index}"`)}.${table}`)).toEqual(
        await lake.rows(`FROM ${schema}.${table}`),
      );
    }
  });

  test('two that share their first 63 bytes are shortened apart, the same way each time', async () => {
    const [a, b] = ['a', 'b'].map((end) => 'é'.repeat(40) + end);
    const { lake, database, syncOnce } = await lakeAndDatabase(
      `CREATE TABLE ${a} AS SELECT 1 AS ${a}, 2 AS ${b}; CREATE TABLE ${b} AS SELECT 3 AS id`,
    );
    await syncOnce();
    await lake.run(`UPDATE ${a} SET ${b} = 4`);
    await syncOnce();
    const [shortA, shortB] = ['829709cc780f', 'd329eaee09d3'].map((hash) => `${'é'.repeat(25)}_${hash}`);
    expect(await database.rows(`TABLE ${shortA}`)).toEqual([{ [shortA]: 1, [shortB]: 4 }]);
    expect(await database.rows(`TABLE ${shortB}`)).toEqual([{ id: 3 }]);
  });

  test.for([
    ['CREATE TABLE u (xmin DOUBLE, id INT)', /column xmin/],
    ['CREATE SCHEMA pg_x; CREATE TABLE pg_x.u (id INT)', /reserved schema pg_x/],
    ['CREATE SCHEMA public; CREATE TABLE public.t (id INT)', /main\.t and public\.t/],
  ] as const)('"%s" is refused by name', async ([sql, message]) => {
    const { lake, database, syncOnce } = await lakeAndDatabase(ONE_ROW);
    await syncOnce();
    await lake.run(sql);
    const refused = { code: 'POSTGRES_NAME_REFUSED', message: expect.stringMatching(message) };
    await expect(syncOnce()).rejects.toMatchObject(refused);
    await database.rows('DROP SCHEMA _lakewake CASCADE; DROP TABLE t');
    await expect(syncOnce()).rejects.toMatchObject(refused);
    expect(await database.values(TABLES)).toEqual([]);
  });
});

describe("a table that has used up Postgres's 1,600 columns", () => {
  const columns = (prefix: string) => Array.from({ length: 450 }, (_, n) => `${n} AS ${prefix}${n}`);
  const replace = (prefix: string) => `CREATE OR REPLACE TABLE t AS SELECT 1 AS id, 2 AS kept, ${columns(prefix)}`;

  async function nearlyFull(additions: string) {
    const pipeline = await lakeAndDatabase();
    for (const prefix of ['a', 'b', 'c']) await pipeline.lake.run(replace(prefix)).then(() => pipeline.syncOnce());
    await pipeline.database.rows(additions);
    return pipeline;
  }

  test.for([
    ['replaced', replace('d')],
    [
      'altered',
      `BEGIN; ${Array.from({ length: 250 }, (_, n) => `ALTER TABLE t ADD d${n} INT DEFAULT ${n}`).join(';')}; COMMIT`,
    ],
  ])('is made anew when it is %s, with its grants and indexes', async ([, change]) => {
    const { lake, database, syncOnce } = await nearlyFull(
      `GRANT SELECT ON t TO PUBLIC; CREATE INDEX mine ON t (kept); ALTER DEFAULT PRIVILEGES GRANT DELETE ON TABLES TO PUBLIC`,
    );
    await lake.run(change);
    await syncOnce();
    await lake.run('UPDATE t SET kept = 3');
    expect(warnings((await syncOnce()).logs)).toEqual([]);
    const facts = `SELECT kept, d249, has_table_privilege('public', 't', 'SELECT') AS reads,
      has_table_privilege('public', 't', 'DELETE') AS deletes, to_regclass('mine')::text AS index FROM t`;
    expect(await database.rows(facts)).toEqual([{ kept: 3, d249: 249, reads: true, deletes: false, index: 'mine' }]);
  });

  test("stops the sink if that would lose something of a user's", async () => {
    const { lake, syncOnce } = await nearlyFull(
      'ALTER TABLE t ADD note text, ADD CONSTRAINT sane CHECK (id > 0), SET (fillfactor = 50)',
    );
    await lake.run(replace('d'));
    await expect(syncOnce()).rejects.toThrow(/would lose: column note, constraint sane on table t, storage options\./);
  });
});
