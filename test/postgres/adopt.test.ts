import { expect, test } from 'vitest';
import { check } from '../../src/admin/check.js';
import { verify } from '../../src/admin/verify.js';
import { defineSettings } from '../../src/config/library.js';
import { silentLogger } from '../../src/util/logger.js';
import { BY_ID, lakeAndDatabase } from './support/pipeline.js';

const adopt = true;
const options = { log: silentLogger };

test("an adopted table is reconciled in place, and outlives the lake's renames, drops and a prune", async () => {
  const { lake, database, open, syncOnce } = await lakeAndDatabase(
    `CREATE TABLE t AS FROM (VALUES (1, 'a'), (2, 'b'), (3, 'c')) v(id, v)`,
  );
  await database.rows(`CREATE TABLE t (note text DEFAULT 'new', v text UNIQUE, id int PRIMARY KEY);
    INSERT INTO t VALUES ('mine', 'a', 1), ('mine', 'stale', 2), ('mine', 'stray', 9); GRANT SELECT ON t TO PUBLIC`);
  const identity = `SELECT oid, relacl, ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = oid ORDER BY 1)
    FROM pg_class WHERE relname = 't'`;
  const before = await database.rows(identity);
  await expect(syncOnce()).rejects.toMatchObject({ code: 'SINK_TABLE_EXISTS' });
  // As an earlier release made it.
  await database.rows('ALTER TABLE _lakewake.tables DROP adopted');
  const sinks = { test: { type: 'postgres' as const, url: database.url, adopt } };
  const settings = defineSettings({ lake: lake.catalog, tables: BY_ID, sinks });
  expect(JSON.stringify(await check(settings, options))).toMatch(/public.t fits main.t.*passed its rehearsal/);
  expect(await database.contents('t')).toContain('(mine,stray,9)');

  await syncOnce({ adopt });
  expect(await database.contents('t')).toEqual(['(mine,a,1)', '(mine,b,2)', '(new,c,3)']);
  await expect(syncOnce({ adopt }, { sinkName: 'other' })).rejects.toMatchObject({ code: 'SINK_FOREIGN' });
  await expect(syncOnce({ adopt }, { tables: undefined })).rejects.toThrow(/has no key/);

  const mirror = await open();
  const swap = [
    `CREATE TABLE fresh AS SELECT 1 AS id, 'z' AS v`,
    'ALTER TABLE t RENAME TO backup',
    'ALTER TABLE fresh RENAME TO t',
  ];
  for (const sql of swap) await lake.run(sql).then(() => mirror.sync());
  expect(await database.contents('backup')).toEqual(['(1,a)', '(2,b)', '(3,c)']);
  expect(await database.contents('t')).toEqual(['(mine,z,1)']);
  await lake.run('DROP TABLE t', 'DROP TABLE backup');
  await mirror.sync();
  expect(await verify(settings, { ...options, repair: true, prune: true })).toMatchObject([
    { ok: true, unselected: [{ table: 'main.t', kind: 'adopted', place: 'public.t' }] },
  ]);
  expect(await database.values(`SELECT tablename FROM pg_tables WHERE schemaname = 'public'`)).toEqual(['t']);
  expect(await database.contents('t')).toEqual(['(mine,z,1)']);
  expect(await database.rows(identity)).toEqual(before);
});

test('check and run refuse what does not fit, and name the column', async () => {
  const { lake, database, open, syncOnce } = await lakeAndDatabase(`CREATE TABLE t AS SELECT 1 AS id, 1.25 AS v`);
  const [v, fitting] = ['v numeric(3,2)', 'id int PRIMARY KEY, v numeric(3,2)'];
  const misfits: [sql: string, problem: string, column?: string][] = [
    ['CREATE TABLE t (id int, v numeric(3,1))', 'v is numeric(3,1), not numeric(3,2)', 'v'],
    ['CREATE TABLE t (id int)', 'v is missing', 'v'],
    [`CREATE TABLE t (id int, ${v} GENERATED ALWAYS AS (1) STORED)`, 'v is generated', 'v'],
    [`CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, ${v})`, 'id is always an identity', 'id'],
    [`CREATE TABLE t (${fitting}, mine int NOT NULL)`, 'mine needs a value', 'mine'],
    [`CREATE TABLE t (id int, ${v}, mine int); INSERT INTO t VALUES (1, 1, 1)`, 'mine would lose values', 'mine'],
    [`CREATE TABLE t (id int, ${v} PRIMARY KEY)`, 'primary key is (v), not (id)'],
    [`CREATE TABLE t (id int UNIQUE, ${v}); CREATE TABLE c (id int REFERENCES t (id) ON DELETE CASCADE)`, 'cascade'],
    [`CREATE VIEW t AS SELECT 1 AS id, 1.25::numeric(3,2) AS v`, 'a view'],
    [`CREATE TABLE t (${fitting}) PARTITION BY HASH (id)`, 'partitioned'],
    [`CREATE UNLOGGED TABLE t (${fitting})`, 'unlogged'],
  ];
  const replace = (sql: string) => database.rows(`DROP SCHEMA public CASCADE; CREATE SCHEMA public; ${sql}`);
  const mirror = await open({ adopt });
  for (const [sql, problem, column] of misfits) {
    await replace(sql);
    const error = await mirror.sync().catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'SINK_TABLE_EXISTS', message: expect.stringContaining(problem) });
    expect(error.context.column).toBe(column);
  }

  await replace(`CREATE TABLE t (id bigint, v real); INSERT INTO t VALUES (1, 2), (1, 2)`);
  const sinks = { test: { type: 'postgres' as const, url: database.url, adopt } };
  const findings = await check(defineSettings({ lake: lake.catalog, tables: BY_ID, sinks }), options);
  const [refusal] = findings.filter(({ level }) => level === 'error');
  expect(refusal.message).toMatch(/id is bigint, not integer; its column v is real/);
  await database.rows(refusal.remedy!);
  await syncOnce({ adopt });
  expect(await database.contents('t')).toEqual(['(1,1.25)']);
});
