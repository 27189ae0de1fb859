import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { duckdbDriver } from '../../src/sinks/duckdb/index.js';
import { pipelineOn } from '../operations/pipeline.js';
import { lakewake, startLakewake, startProcess } from '../support/cli.js';
import { follow, syncOnce } from '../support/follow.js';
import { dumpMirror, TestLake, withDuckdbFile } from '../support/lake.js';
import { duckdbTarget } from '../support/targets.js';
import { until } from '../support/wait.js';

async function lakeWithRows() {
  const lake = await TestLake.create('duckdb');
  await lake.run('CREATE TABLE a AS SELECT range::INT AS id, 0 AS v FROM range(50)');
  return lake;
}

function edit(path: string, sql: string) {
  return withDuckdbFile(path, (connection) => connection.run(sql), 'TYPE duckdb');
}

/** Another program that has the file open, as a dashboard would. */
async function holdOpen(path: string) {
  const script = `const { DuckDBInstance } = require('@duckdb/node-api');
    DuckDBInstance.create(process.argv[1], { access_mode: 'READ_ONLY' }).then((held) => {
      setInterval(() => held, 1000);
      console.log('held');
    });`;
  return until(async () => {
    const holder = startProcess(process.execPath, ['-e', script, path]);
    await until(() => holder.stdout || holder.child.exitCode !== null);
    return holder.stdout ? holder : undefined;
  }, 'the file to be free');
}

test('a reader may open the file between batches, and the daemon waits for it to leave', async () => {
  const [lake, { path }] = [await lakeWithRows(), duckdbTarget()];
  const daemon = startLakewake(['run', '--lake', lake.catalog, '--to', path]);
  await until(() => daemon.stderr.includes('Copied a table'));
  const reader = await holdOpen(path);
  await lake.run('DELETE FROM a WHERE id < 20');
  await until(() => daemon.stderr.includes(`PID ${reader.child.pid}`), 'the daemon to name the reader');
  await reader.kill();
  await until(async () => (await dumpMirror(path).catch(() => undefined))?.['main.a'].rows.length === 30);
  expect((await daemon.kill()).code).toBe(0);
});

test('with `publish_every`, a reader may hold the file for ever, and the setting can come and go', async () => {
  const [lake, target] = [await lakeWithRows(), duckdbTarget()];
  await syncOnce(lake, target.driver);
  const publishing = duckdbDriver({ type: 'duckdb', path: target.path, publish_every: 3_600_000 }, { baseFolder: '/' });
  const reader = await holdOpen(target.path);
  const following = await follow(lake, publishing);
  await lake.run('DELETE FROM a WHERE id < 10');
  await following.sync();
  const published = await lake.dump();
  await lake.run('DELETE FROM a WHERE id < 20');
  await following.sync();
  expect(await dumpMirror(target.path)).toEqual(published);
  await following.follower.flush();
  await target.expectEqualTo(lake);

  await following.close();
  await reader.kill();
  await lake.run('DELETE FROM a WHERE id < 30');
  await syncOnce(lake, target.driver);
  await target.expectEqualTo(lake);
  expect(existsSync(`${target.path}.working`)).toBe(false);
});

test('a working copy stays attached between batches, and still lets a rival take over', async () => {
  const [lake, { driver, path, expectEqualTo }] = [await lakeWithRows(), duckdbTarget({ publish_every: 3_600_000 })];
  const following = await follow(lake, driver);
  await following.sync();
  await lake.run('DELETE FROM a WHERE id < 10');
  await following.sync();
  expect(existsSync(`${path}.working.wal`)).toBe(true);

  await lake.run('DELETE FROM a WHERE id < 20');
  const sinks = { test: { type: 'duckdb', path, publish_every: '1h' } };
  await pipelineOn(lake, { name: 'lakewake', offsets: 'none', sinks }).ok('run', '--once');
  await expectEqualTo(lake);
  await expect(following.sync()).rejects.toMatchObject({ code: 'FENCED' });
});

test('`on_drop: keep` keeps a table until the lake has one of that name again', async () => {
  const [lake, target] = [await lakeWithRows(), duckdbTarget({ on_drop: 'keep' })];
  await syncOnce(lake, target.driver);
  const before = await lake.dump();
  await lake.run('DROP TABLE a');
  await syncOnce(lake, target.driver);
  expect(await dumpMirror(target.path)).toEqual(before);
  await lake.run(`CREATE TABLE a AS SELECT 'new' AS word`);
  await syncOnce(lake, target.driver);
  await target.expectEqualTo(lake);
});

test("someone else's table or file is refused, and left as it was", async () => {
  const [lake, target, text] = [await lakeWithRows(), duckdbTarget(), duckdbTarget()];
  await edit(target.path, `CREATE TABLE "A" AS SELECT 'mine' AS word`);
  const before = await dumpMirror(target.path);
  await expect(syncOnce(lake, target.driver)).rejects.toMatchObject({ code: 'SINK_TABLE_EXISTS' });
  expect(await dumpMirror(target.path)).toEqual(before);

  writeFileSync(text.path, 'My notes.');
  await expect(syncOnce(lake, text.driver)).rejects.toMatchObject({ code: 'SINK_FOREIGN' });
  expect(readFileSync(text.path, 'utf8')).toBe('My notes.');

  const intoCatalog = duckdbDriver({ type: 'duckdb', path: lake.catalog }, { baseFolder: '/' });
  await expect(syncOnce(lake, intoCatalog)).rejects.toThrow("the lake's own catalog");
});

test('an offset of a newer format is refused', async () => {
  const [lake, target] = [await lakeWithRows(), duckdbTarget()];
  await syncOnce(lake, target.driver);
  await edit(target.path, `UPDATE _lakewake.offsets SET cursor = replace(cursor, '"format":2', '"format":99')`);
  await expect(syncOnce(lake, target.driver)).rejects.toMatchObject({ code: 'OFFSET_FORMAT_NEWER' });
});

test.each(['DELETE FROM a WHERE id < 5', 'DROP TABLE a', 'ALTER TABLE a DROP v'])(
  'after %s in the mirror, a change that does not fit reconciles the table',
  async (damage) => {
    const [lake, target] = [await lakeWithRows(), duckdbTarget()];
    await syncOnce(lake, target.driver);
    await edit(target.path, damage);
    await lake.run('UPDATE a SET v = 1 WHERE id = 3');
    const { logs } = await syncOnce(lake, target.driver);
    expect(logs).toContainEqual(expect.objectContaining({ level: 'warn', table: 'main.a' }));
    await target.expectEqualTo(lake);
  },
);

test('a full disk is named, and leaves the last snapshot whole', async () => {
  const [lake, { path }] = [await lakeWithRows(), duckdbTarget()];
  const args = ['run', '--once', '--lake', lake.catalog, '--to', path];
  expect((await lakewake(args)).code).toBe(0);
  const before = await lake.dump();
  await lake.run(`CREATE TABLE big AS SELECT md5(range::TEXT) || sha256(range::TEXT) AS word FROM range(400000)`);
  // A limit on the size of files stands in for the disk.
  const limited = ['-c', `ulimit -f 20000; exec "$@"`, 'sh', process.execPath, process.env.LAKEWAKE_TEST_BIN!, ...args];
  const running = startProcess('sh', limited);
  await until(() => running.stderr.includes('DISK_FULL') || running.child.exitCode !== null);
  expect((await running.kill()).stderr).toContain('DISK_FULL');
  expect(await dumpMirror(path)).toEqual(before);
  expect((await lakewake(args)).code).toBe(0);
  const count = await withDuckdbFile(path, (connection) => connection.runAndReadAll('SELECT count(*) FROM big'));
  expect(count.getRowsJS()).toEqual([[400_000n]]);
});

test('a delete takes just its own rows, among equal ones and ones that only compare equal', async () => {
  const [lake, target] = [await TestLake.create('duckdb'), duckdbTarget()];
  const values = [`('30 days')`, `('1 month')`, `('720 hours')`];
  await lake.run(
    'CREATE TABLE t (span INTERVAL)',
    ...values.map((row) => `INSERT INTO t VALUES ${Array(3).fill(row)}`),
  );
  const following = await follow(lake, target.driver);
  for (const test of ['false', 'rowid IN (3, 4, 5)', 'rowid IN (0, 1)', 'rowid = 8']) {
    await lake.run(`DELETE FROM t WHERE ${test}`);
    await following.sync();
    await target.expectEqualTo(lake);
  }
  expect(following.logs.filter(({ level }) => level === 'warn')).toEqual([]);
});
