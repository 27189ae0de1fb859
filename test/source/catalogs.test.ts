import { copyFileSync, cpSync, readdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findScanFaults } from '../../src/source/diagnosis.js';
import { query, sharedPostgres } from '../services/postgres.js';
import { lakewake, startProcess } from '../support/cli.js';
import { follow, syncOnce } from '../support/follow.js';
import { dumpMirror, scratchFolder, TestLake, withDuckdbFile } from '../support/lake.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';

const ROWS = 'CREATE TABLE a AS SELECT range::INT AS id, 0 AS v FROM range(50)';

test('a missing catalog, or one that is no DuckLake, is named, and nothing is created', async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'notes.txt'), 'Not a database.');
  await withDuckdbFile(join(folder, 'plain.duckdb'), (db) => db.run('CREATE TABLE t (i INT)'), 'TYPE duckdb');
  const postgres = await sharedPostgres();
  const codes = {
    [`sqlite:${folder}/missing.sqlite`]: 'CATALOG_MISSING',
    [`${folder}/no/such.ducklake`]: 'CATALOG_MISSING',
    [`postgres:${postgres.url}_missing`]: 'CATALOG_MISSING',
    [folder]: 'NOT_A_DUCKLAKE',
    [`${folder}/notes.txt`]: 'NOT_A_DUCKLAKE',
    [`${folder}/plain.duckdb`]: 'NOT_A_DUCKLAKE',
    [`postgres:${await postgres.createDatabase()}`]: 'NOT_A_DUCKLAKE',
    'mysql:db=lake': 'CATALOG_UNSUPPORTED',
    'md:lake': 'CATALOG_UNSUPPORTED',
  };
  const target = duckdbTarget();
  for (const [catalog, code] of Object.entries(codes))
    await expect(syncOnce({ catalog }, target.driver), catalog).rejects.toMatchObject({ code });
  expect(readdirSync(folder).sort()).toEqual(['notes.txt', 'plain.duckdb']);
  expect(readdirSync(join(target.path, '..'))).toEqual([]);
});

test('a lake that is migrated to an unknown format is refused, while running and at the start', async () => {
  const [lake, target] = [await TestLake.create('postgres'), duckdbTarget()];
  const following = await follow(lake, target.driver);
  await following.sync();
  await query(
    lake.catalog.slice('postgres:'.length),
    `UPDATE ducklake_metadata SET value = '2.0' WHERE key = 'version'`,
  );
  const refusal = { code: 'LAKE_FORMAT_UNSUPPORTED', message: expect.stringContaining('2.0') };
  await expect(following.sync()).rejects.toMatchObject(refusal);
  await expect(syncOnce(lake, duckdbTarget().driver)).rejects.toMatchObject(refusal);
});

test('a long idle reader of Postgres sees each change of the head at its next poll', async () => {
  const lake = await TestLake.create('postgres');
  const url = lake.catalog.slice('postgres:'.length);
  const reader = (await follow(lake, memoryTarget().driver)).follower.lake;
  const headAfter = async (change: () => Promise<unknown>) => {
    for (let poll = 0; poll < 10; poll++) await reader.head();
    await change();
    return reader.head();
  };
  const sql = (text: string) => () => query(url, text);
  expect(await headAfter(() => lake.run(ROWS))).toMatchObject({ id: 1 });
  expect(await headAfter(sql(`UPDATE ducklake_snapshot SET snapshot_time = 'epoch'`))).toMatchObject({ timeUs: 0 });
  const setFormat = (format: string) => sql(`UPDATE ducklake_metadata SET value = '${format}' WHERE key = 'version'`);
  await expect(headAfter(setFormat('2.0'))).rejects.toMatchObject({ code: 'LAKE_FORMAT_UNSUPPORTED' });
  await setFormat('1.0')();
  const cutConnection = sql(`SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'lakewake'`);
  const commitAfterCut = async () => {
    expect(await cutConnection()).toHaveLength(1);
    await lake.run('DELETE FROM a');
  };
  expect(await headAfter(commitAfterCut)).toMatchObject({ id: 2 });
});

test.each(['postgres', 'duckdb'] as const)('%s: a catalog in another schema is read', async (kind) => {
  const [lake, target] = [await TestLake.create(kind, { attach: `METADATA_SCHEMA 'My "lake"'` }), duckdbTarget()];
  const options = { lake: { metadataSchema: 'My "lake"' } };
  await lake.run(ROWS);
  await expect(syncOnce(lake, target.driver)).rejects.toMatchObject({ code: 'NOT_A_DUCKLAKE' });
  await syncOnce(lake, target.driver, options);
  await lake.run('INSERT INTO a VALUES (50, 1)', 'DELETE FROM a WHERE id = 3');
  await syncOnce(lake, target.driver, options);
  await target.expectEqualTo(lake);
});

test('data files that have moved are named as missing, and found with `data_path`', async () => {
  const [lake, target] = [await TestLake.create('duckdb'), duckdbTarget()];
  await lake.run(ROWS, 'DELETE FROM a WHERE id < 20');
  const [truth, dataPath] = [await lake.dump(), join(lake.folder, 'moved [1]')];
  renameSync(join(lake.folder, 'data'), dataPath);
  await expect(syncOnce(lake, target.driver)).rejects.toThrow(join(lake.folder, 'data/main/a'));
  await syncOnce(lake, target.driver, { lake: { dataPath } });
  expect(await dumpMirror(target.path)).toEqual(truth);
});

test("a data path relative to the writer's folder is found beside the catalog", async () => {
  const [folder, elsewhere] = [scratchFolder(), scratchFolder()];
  const attach = `ATTACH 'ducklake:sqlite:lake.sqlite' AS lake (DATA_PATH 'files/');
    CREATE TABLE IF NOT EXISTS lake.orders (id INT, v INT)`;
  const script = join(import.meta.dirname, '../support/outside-writer.js');
  expect((await startProcess(process.execPath, [script, attach, '1'], { cwd: folder }).exited).code).toBe(0);
  const args = ['run', '--once', '--lake', `sqlite:${folder}/lake.sqlite`, '--to', 'mirror.duckdb'];
  expect(await lakewake(args, { cwd: elsewhere })).toMatchObject({ code: 0 });
  expect((await dumpMirror(join(elsewhere, 'mirror.duckdb')))['main.orders'].rows).toHaveLength(20);
});

test('a catalog restored from a backup stops every sink, behind them or past them, until a resync', async () => {
  const [lake, mirror, stream] = [await TestLake.create('duckdb'), duckdbTarget(), memoryTarget()];
  const backup = scratchFolder();
  await lake.run(ROWS);
  lake.close();
  cpSync(lake.catalog, join(backup, 'catalog'));
  await lake.reopen();
  await lake.run('UPDATE a SET v = 1 WHERE id < 20');
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver);
  lake.close();
  copyFileSync(join(backup, 'catalog'), lake.catalog);
  await lake.reopen();
  for (const commit of ['SELECT 1', 'DELETE FROM a WHERE id = 40', 'DELETE FROM a WHERE id = 41']) {
    await lake.run(commit);
    for (const { driver } of [mirror, stream])
      await expect(syncOnce(lake, driver)).rejects.toMatchObject({ code: 'LAKE_REWOUND' });
  }
  const before = stream.store.events.length;
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver, { command: { id: 'x', kind: 'resync' } });
  await mirror.expectEqualTo(lake);
  expect(stream.store.events.slice(before).map(({ op }) => op)).toEqual(Array(48).fill('r'));
});

test('where two writers leave a file two live delete files, both deletes are delivered and the fault is named', async () => {
  const [lake, target] = [await TestLake.create('duckdb', { attach: 'DATA_INLINING_ROW_LIMIT 0' }), duckdbTarget()];
  await lake.run(ROWS, 'DELETE FROM a WHERE id < 10');
  const following = await follow(lake, target.driver);
  await following.sync();
  await lake.run('BEGIN', 'DELETE FROM a WHERE id < 20');
  await (await lake.connect()).run('DELETE FROM a WHERE id >= 30');
  await lake.run('COMMIT');
  await following.sync();
  expect((await dumpMirror(target.path))['main.a'].rows).toEqual([...Array(10).keys()].map((i) => `["${20 + i}","0"]`));
  const reader = following.follower.lake;
  const [table] = await reader.tablesAt(await reader.head());
  expect(await findScanFaults(reader, table)).toEqual([expect.stringContaining('two live delete files')]);
});
