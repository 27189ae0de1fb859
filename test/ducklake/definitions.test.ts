import type { DuckDBConnection } from '@duckdb/node-api';
import { describe, expect, test } from 'vitest';
import { lakeAndDatabase, warnings } from '../postgres/support/pipeline.js';
import { serve } from '../services/http.js';
import { syncOnce } from '../support/follow.js';
import { TestLake, withDuckdbFile } from '../support/lake.js';
import { duckdbTarget } from '../support/targets.js';
import { lakeTarget } from './target.js';

const mirrors = {
  async duckdb() {
    const { driver, path } = duckdbTarget();
    return {
      driver,
      use: <Result>(work: (connection: DuckDBConnection) => Promise<Result>) =>
        withDuckdbFile(path, work, 'TYPE duckdb'),
    };
  },
  async ducklake() {
    const { driver, target } = await lakeTarget();
    return {
      driver,
      use: <Result>(work: (connection: DuckDBConnection) => Promise<Result>) => work(target.connection),
    };
  },
};

const COMMENTS = `SELECT comment FROM (SELECT database_name, comment FROM duckdb_tables() UNION ALL SELECT database_name, comment FROM duckdb_views()
  UNION ALL SELECT database_name, column_name || ': ' || comment FROM duckdb_columns()) WHERE comment <> '' AND database_name = current_database() ORDER BY 1`;
const VIEWS = `SELECT view_name FROM duckdb_views() WHERE NOT internal AND schema_name <> '_lakewake' ORDER BY 1`;

describe.each(['duckdb', 'ducklake'] as const)('a %s mirror', (type) => {
  async function stage(...statements: string[]) {
    const [lake, { driver, use }] = [
      await TestLake.create(type === 'duckdb' ? 'postgres' : 'sqlite-wal'),
      await mirrors[type](),
    ];
    await lake.run(`CREATE TABLE t AS SELECT 1 AS id, 'x' AS note`, ...statements);
    const values = (sql: string) =>
      use(async (connection) => (await connection.runAndReadAll(sql)).getRowsJson().flat());
    return { lake, values, sync: async (options = {}) => warnings((await syncOnce(lake, driver, options)).logs) };
  }

  test("has the lake's views and macros as of its snapshot", async () => {
    const { lake, values, sync } = await stage(
      'CREATE SCHEMA s',
      `CREATE MACRO twice(a, b := 2, c := 'it''s') AS a * b || c, (a, b, c, d) AS 0`,
      'CREATE MACRO first_of(n INT) AS TABLE FROM t LIMIT n',
      `CREATE VIEW s.z("a ""b") AS WITH w AS (FROM lake.t) SELECT twice(id), 'lake.t' AS text FROM w`,
      'CREATE VIEW a AS FROM lake.s.z, first_of(1), range(1)',
    );
    expect(await sync()).toEqual([]);
    expect(await values('FROM a')).toEqual(["2it's", 'lake.t', 1, 'x', '0']);
    const until = await lake.head();
    await lake.run(
      'DROP VIEW a',
      'CREATE TABLE a AS SELECT 7 AS n',
      'CREATE OR REPLACE MACRO twice(a) AS a + a',
      'DROP MACRO TABLE first_of',
    );
    await sync({ until });
    expect(await values(VIEWS)).toEqual(['a', 'z']);
    expect(await sync()).toEqual([]);
    expect(await values('SELECT "a ""b", n FROM s.z, a')).toEqual([2, 7]);
    await expect(values('FROM first_of(1)')).rejects.toThrow('does not exist');
  });

  test('skips what cannot work with one warning, reads nothing for it, and takes it up later', async () => {
    let requests = 0;
    const url = await serve((_, __, response) => response.end(`a\n${++requests}\n`));
    const { lake, values, sync } = await stage(
      ...[
        'CREATE SCHEMA s',
        'CREATE TABLE s.t (id INT)',
        'CREATE VIEW s.shadowed AS FROM t',
        'CREATE VIEW above AS FROM s.shadowed',
      ],
      ...['CREATE VIEW noted AS SELECT note FROM t', 'CREATE VIEW fine AS FROM t'],
      ...['file', 'bare', 'two', 'setting', 'aborts'].map((name) => `CREATE VIEW ${name} AS SELECT 1`),
    );
    const texts = {
      file: `FROM read_csv('${url}/a.csv')`,
      bare: `FROM '${url}/a.csv'`,
      two: 'SELECT 1); DROP TABLE t; (SELECT 1',
      setting: `SELECT current_setting('threads')`,
      aborts: `FROM range('x'::INT)`,
    };
    for (const [name, sql] of Object.entries(texts))
      await lake.run(
        `UPDATE __ducklake_metadata_lake.ducklake_view SET sql = '${sql.replaceAll("'", "''")}' WHERE view_name = '${name}'`,
      );
    const tables = [{ match: 'main.t', excludeColumns: ['note'] }];
    const skipped = (await sync({ tables })).map((text) => /^Skipping the view \w+\.(\w+), since/.exec(text)?.[1]);
    expect(skipped.sort()).toEqual(['aborts', 'above', 'bare', 'file', 'noted', 'setting', 'shadowed', 'two']);
    await lake.run('CREATE TABLE unrelated (id INT)');
    expect([await sync({ tables }), await values(VIEWS), requests]).toEqual([[], ['fine'], 0]);
    await sync();
    expect(await values(VIEWS)).toEqual(['above', 'fine', 'noted', 'shadowed']);
    await lake.run('ALTER TABLE t DROP note');
    expect(await sync()).toEqual([expect.stringMatching(/main\.noted, since DuckDB refuses it/)]);
    expect(await values(VIEWS)).toEqual(['above', 'fine', 'shadowed']);
  });

  test('stores no view that would bind, and mean something else', async () => {
    const wrong = {
      outer_column: 'SELECT id FROM t WHERE id IN (SELECT id FROM b)',
      through_star: 'SELECT id FROM t WHERE id IN (SELECT id FROM star)',
      joined: 'FROM t NATURAL JOIN b',
      'aliased(x)': 'FROM b',
      by_place: 'SELECT #1 FROM b',
      own_table: 'WITH other AS (FROM other) FROM other',
      's.by_macro': 'FROM m()',
      waits: 'FROM range(coalesce(sleep_ms(1)::INT, 1))',
    };
    const { lake, values, sync } = await stage(
      ...[
        'CREATE TABLE b AS SELECT 7 AS id, 8 AS n',
        'CREATE TABLE other (id INT)',
        'CREATE SCHEMA s',
        'CREATE TABLE s.t (id INT)',
      ],
      ...[
        'CREATE TABLE s.b AS SELECT 9 AS n',
        'CREATE VIEW s.near AS FROM lake.b',
        'CREATE VIEW star AS FROM b',
        'CREATE MACRO m() AS TABLE FROM t',
      ],
      'CREATE VIEW a_cte AS WITH star AS (SELECT n FROM star) FROM star',
    );
    const tables = [{ match: '*.b' }, { match: 'main.b', excludeColumns: ['id'] }, { match: 'main.t' }];
    await sync({ tables });
    await values('CREATE TABLE other (id INT)');
    await lake.run(...Object.entries(wrong).map(([name, sql]) => `CREATE VIEW ${name} AS ${sql}`));
    expect(await sync({ tables })).toHaveLength(Object.keys(wrong).length);
    expect([await values(VIEWS), await values('FROM s.near, a_cte')]).toEqual([
      ['a_cte', 'near', 'star'],
      [9, 8],
    ]);
  });

  test("never replaces or drops a user's own", async () => {
    const { lake, values, sync } = await stage('CREATE VIEW changed AS SELECT 1', 'CREATE MACRO edited() AS 1');
    await sync();
    for (const sql of [
      'CREATE VIEW mine AS SELECT 5',
      'CREATE OR REPLACE VIEW changed AS SELECT 6',
      'CREATE OR REPLACE MACRO edited() AS 7',
    ])
      await values(sql);
    await lake.run(
      'CREATE VIEW mine AS SELECT 1',
      'CREATE VIEW over_mine AS FROM mine',
      'DROP VIEW changed',
      'CREATE OR REPLACE MACRO edited() AS 2',
    );
    expect(await sync()).toHaveLength(3);
    expect(await values('SELECT *, edited() FROM mine, changed')).toEqual([5, 6, 7]);
  });

  test('has its comments, through renames and a replaced table', async () => {
    const { lake, values, sync } = await stage(
      'CREATE VIEW v AS FROM t',
      `COMMENT ON VIEW v IS 'view'`,
      `COMMENT ON TABLE t IS 'it''s a table'`,
      `COMMENT ON COLUMN t.note IS 'words'`,
    );
    await sync();
    expect(await values(COMMENTS)).toEqual(["it's a table", 'note: words', 'view']);
    await values(`COMMENT ON COLUMN t.id IS 'mine'`);
    await lake.run('ALTER TABLE t RENAME note TO text', 'COMMENT ON TABLE t IS NULL', `COMMENT ON VIEW v IS 'other'`);
    await sync();
    expect(await values(COMMENTS)).toEqual(['id: mine', 'other', 'text: words']);
    await lake.run('CREATE OR REPLACE TABLE t AS FROM t');
    await sync();
    expect(await values(COMMENTS)).toEqual(['id: mine', 'other']);
  });
});

test('Postgres gets the comments of what it is shown', async () => {
  const { lake, database, syncOnce } = await lakeAndDatabase(
    `CREATE TABLE t AS SELECT 1 AS id, 2 AS a, 3 AS b`,
    ...['TABLE t', 'COLUMN t.a', 'COLUMN t.b'].map((place) => `COMMENT ON ${place} IS 'it''s \\ ${place}'`),
  );
  const tables = [{ match: 't', excludeColumns: ['b'], renameColumns: { a: 'A b' } }];
  const comments = () =>
    database.values(`SELECT objsubid || description FROM pg_description WHERE objoid = 't'::regclass ORDER BY 1`);
  await syncOnce({}, { tables });
  expect(await comments()).toEqual(["0it's \\ TABLE t", "2it's \\ COLUMN t.a"]);
  await database.rows(`COMMENT ON COLUMN t.id IS 'mine'`);
  await lake.run('COMMENT ON TABLE t IS NULL', `COMMENT ON COLUMN t.a IS 'new'`);
  await syncOnce({}, { tables });
  expect(await comments()).toEqual(['1mine', '2new']);
});
