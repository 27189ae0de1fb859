import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ducklakeDriver } from '../../src/sinks/ducklake/index.js';
import { lakewake } from '../support/cli.js';
import { follow, syncOnce } from '../support/follow.js';
import { CATALOG_KINDS, dumpDatabase, TestLake, withDuckdbFile } from '../support/lake.js';
import { lakeTarget } from './target.js';

async function stage(...statements: string[]) {
  const [lake, { target, driver, expectEqualTo }] = [await TestLake.create(), await lakeTarget()];
  await lake.run(...statements);
  return {
    lake,
    target,
    driver,
    expectEqual: () => expectEqualTo(lake),
    sync: (options = {}) => syncOnce(lake, driver, options),
  };
}

const filesOf = async (lake: TestLake) =>
  (
    await lake.rows(
      `SELECT DISTINCT regexp_extract(data_file, '/t/(.*)/', 1) AS folder FROM ducklake_list_files('lake', 't') ORDER BY 1`,
    )
  ).map(({ folder }) => folder);

test('--to makes a lake, which verify and check accept, and encrypts it if the source is', async () => {
  const lake = await TestLake.create('sqlite', { attach: 'ENCRYPTED' });
  await lake.run('CREATE TABLE t AS FROM range(100)');
  const command = (...args: string[]) =>
    lakewake([...args, '--lake', lake.catalog, '--to', 'ducklake:eu/copy.ducklake'], { cwd: lake.folder });
  expect((await command('check')).stdout).toContain('will be created');
  expect(existsSync(join(lake.folder, 'eu'))).toBe(false);
  for (const args of [['run', '--once'], ['verify'], ['check']])
    expect(await command(...args)).toMatchObject({ code: 0 });
  await lake.run(`ATTACH 'ducklake:${lake.folder}/eu/copy.ducklake' AS copy (READ_ONLY)`);
  expect(await dumpDatabase(lake.connection, 'copy')).toEqual(await lake.dump());
  expect(await lake.rows(`SELECT value FROM copy.options() WHERE option_name = 'encrypted'`)).toEqual([
    { value: 'true' },
  ]);
});

test.each(CATALOG_KINDS)('on %s, only a change makes a snapshot, with its author and message', async (kind) => {
  const [lake, { driver, read }] = [await TestLake.create(), await lakeTarget(kind)];
  await lake.run(
    'CREATE TABLE t AS SELECT 1 AS id',
    'CREATE TABLE other (id INT)',
    'CREATE VIEW v AS FROM t',
    `COMMENT ON TABLE t IS 'c'`,
  );
  const sync = () => syncOnce(lake, driver, { tables: [{ match: 't' }] });
  await sync();
  await lake.run(
    `BEGIN; INSERT INTO t VALUES (2); CALL lake.set_commit_message('it''s me', 'Two', extra_info => 'job'); COMMIT`,
  );
  await sync();
  await lake.run('INSERT INTO other VALUES (1)', `CALL ducklake_flush_inlined_data('lake')`);
  await sync();
  expect(await sync()).toMatchObject({ position: { snapshotId: 7 } });
  await lake.run('INSERT INTO t VALUES (3)', 'DELETE FROM t WHERE id = 1');
  await sync();
  const commits = await read((target) =>
    target.rows(
      'SELECT author, commit_message, commit_extra_info FROM lake.snapshots() WHERE snapshot_id > 0 ORDER BY snapshot_id',
    ),
  );
  expect(commits.map(Object.values)).toEqual([
    ['lakewake', 'As of snapshot 4 of lakewake', null],
    ["it's me", 'Two', 'job'],
    ['lakewake', 'Snapshots 8 to 9 of lakewake', null],
  ]);
});

test('partitioning carries over, through renames and drops, but not by a masked column', async () => {
  const insert = `INSERT INTO t BY NAME SELECT i AS id, DATE '2020-01-01' AS day, 'x' AS secret FROM range(20) r(i)`;
  const { lake, target, sync } = await stage(
    'CREATE TABLE t (id INT, day DATE, secret TEXT)',
    'ALTER TABLE t SET PARTITIONED BY (secret, year(day))',
    insert,
  );
  const options = { tables: [{ match: 't', mask: { secret: 'redact' } }] };
  await sync(options);
  expect(await filesOf(target)).toEqual(['year=2020']);
  await lake.run(
    'ALTER TABLE t SET PARTITIONED BY (bucket(1, id))',
    'ALTER TABLE t DROP day',
    'ALTER TABLE t RENAME id TO n',
    `INSERT INTO t VALUES (1, 'y')`,
  );
  await sync(options);
  await lake.run('ALTER TABLE t RESET PARTITIONED BY', `INSERT INTO t VALUES (2, 'y')`);
  await sync(options);
  await lake.run(`INSERT INTO t VALUES (3, 'y')`);
  await sync(options);
  expect(await filesOf(target)).toEqual(['', 'bucket=0', 'year=2020']);
});

test.each([false, true])(
  'a delete that meets a merge of the target is not lost (the target asks for inlining: %s)',
  async (inlines) => {
    const { lake, target, driver, expectEqual } = await stage('CREATE TABLE t AS SELECT range AS id FROM range(100)');
    if (inlines) await target.run(`CALL lake.set_option('data_inlining_row_limit', 50)`);
    const following = await follow(lake, driver);
    await following.sync();
    await lake.run('INSERT INTO t FROM range(100, 200)');
    await following.sync();
    await target.run('BEGIN', `CALL ducklake_merge_adjacent_files('lake')`);
    await lake.run('DELETE FROM t WHERE id = 5');
    await following.sync();
    await expect(target.run('COMMIT')).rejects.toThrow();
    await expectEqual();
  },
);

test('of two instances that both got past the fence, only one commits', async () => {
  const { lake, target, driver, sync, expectEqual } = await stage('CREATE TABLE t AS SELECT 1 AS id');
  await sync();
  await lake.run('INSERT INTO t VALUES (2)');
  const frozen = await follow(lake, driver);
  const writer = '__ducklake_metadata_lake.lakewake_writer';
  const [{ epoch }] = await target.rows(`SELECT epoch FROM ${writer}`);
  await sync();
  await target.run(`UPDATE ${writer} SET epoch = '${epoch}'`);
  await expect(frozen.sync()).rejects.toMatchObject({ code: 'FENCED' });
  await expectEqual();
});

test('values that a file would round stay exact, or stop the table', async () => {
  const values = `170141183460469231731687303715884105727::HUGEINT AS h, [INTERVAL 1 MICROSECOND] AS i, {t: TIMETZ '01:00:00+02'} AS z`;
  const { lake, target, sync, expectEqual } = await stage(
    `CREATE TABLE t AS SELECT ${values} LIMIT 0`,
    'INSERT INTO t (h) FROM range(50)',
  );
  await lake.run(
    'INSERT INTO t (h) VALUES (170141183460469231731687303715884105727)',
    `INSERT INTO t (i) VALUES ([INTERVAL 1 MICROSECOND])`,
  );
  await sync();
  await expectEqual();
  await target.run(`CALL lake.set_option('data_inlining_row_limit', 0)`);
  await lake.run('INSERT INTO t (h) VALUES (9007199254740993)');
  await expect(sync()).rejects.toMatchObject({ code: 'VALUE_UNSUPPORTED', context: { table: 'main.t', column: 'h' } });
});

test("refuses its own lake, the source's folder, a table of others, another database and format 1.1", async () => {
  const { lake, target, sync } = await stage('CREATE TABLE t AS SELECT 1 AS id');
  const into = (settings: object) =>
    syncOnce(lake, ducklakeDriver({ type: 'ducklake', catalog: 'new.ducklake', baseFolder: lake.folder, ...settings }));
  await expect(into({ catalog: lake.catalog })).rejects.toThrow('is the lake that it reads');
  await expect(into({ data_path: 'data/eu' })).rejects.toThrow('overlap');
  await withDuckdbFile(join(lake.folder, 'mine.duckdb'), (mine) => mine.run('CREATE TABLE a (b INT)'), 'TYPE duckdb');
  writeFileSync(join(lake.folder, 'notes'), 'text');
  for (const catalog of ['mine.duckdb', 'notes'])
    await expect(into({ catalog })).rejects.toMatchObject({ code: 'SINK_FOREIGN' });
  await target.run('CREATE TABLE t (mine INT)');
  await expect(sync()).rejects.toMatchObject({ code: 'SINK_TABLE_EXISTS' });
  await target.run(`UPDATE __ducklake_metadata_lake.ducklake_metadata SET value = '1.2' WHERE key = 'version'`);
  await expect(sync()).rejects.toMatchObject({ code: 'TARGET_FORMAT_UNSUPPORTED' });
  expect([await lake.head(), existsSync(join(lake.folder, 'new.ducklake'))]).toEqual([1, false]);
});
