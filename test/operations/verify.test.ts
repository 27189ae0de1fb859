import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { check } from '../../src/admin/check.js';
import { readStatus } from '../../src/admin/status.js';
import { verify } from '../../src/admin/verify.js';
import { findSettings } from '../../src/config/find.js';
import { run } from '../../src/daemon/run.js';
import { silentLogger } from '../../src/util/logger.js';
import { query, sharedPostgres } from '../services/postgres.js';
import { TestLake, withDuckdbFile } from '../support/lake.js';
import { scale } from '../support/scale.js';
import { expiryJob } from './busy-writer.js';
import { catalogUrl, pipelineOn, shop } from './pipeline.js';

const options = { log: silentLogger };
const settingsOf = (lake: TestLake) => findSettings({}, {}, lake.folder);
const catchUp = (lake: TestLake, until?: number) => run(settingsOf(lake), { once: true, until });
const verdictOn = async (lake: TestLake) => (await verify(settingsOf(lake), options))[0];
const tamper = (mirror: string, sql: string) => withDuckdbFile(mirror, (db) => db.run(sql), 'READ_WRITE');

test("one changed cell among many rows is shown at the sink's own snapshot, and repaired there", async () => {
  const { lake, cli, ok, mirror } = await shop();
  await lake.run(`INSERT INTO orders SELECT range, 'order ' || range FROM range(100, ${scale(200_000, 3_000_000)})`);
  await catchUp(lake);
  await lake.run('DELETE FROM orders WHERE id % 1000 = 0');
  await tamper(mirror, `UPDATE orders SET note = e'order\\x1b123456' WHERE id = 123456`);
  const { code, stdout } = await cli('verify');
  expect(code).toBe(1);
  expect(stdout).toContain('main.orders: different, 1 row only in the lake, 1 only in the sink');
  expect(stdout).toMatch(/lake .*"order 123456"[^]*sink .*"order\\u001b123456"[^]*--repair/i);
  expect(await ok('verify', '--repair')).toMatch(/repaired, at snapshot 3:\n {2}main.orders: equal/);
});

test('a repair goes through the daemon that runs the sink', async () => {
  const url = await (await sharedPostgres()).createDatabase();
  const { lake, start, sinkWhen } = await shop('sqlite-wal', { sinks: { app: { type: 'postgres', url } } });
  const daemon = start();
  await sinkWhen(({ snapshot_id }) => snapshot_id === 2, 'app');
  await query(url, `DELETE FROM orders WHERE id = 1; INSERT INTO orders VALUES (2, 'order 2')`);
  expect(await verify(settingsOf(lake), { ...options, repair: true })).toMatchObject([
    { ok: true, tables: [{ onlyInLake: { count: 1 }, onlyInSink: { count: 1 } }], afterRepair: { snapshotId: 2 } },
  ]);
  await daemon.logged(/Reconciled a table on request/);
  expect(await query(url, 'SELECT count(DISTINCT id)::int, count(*)::int AS rows FROM orders')).toEqual([
    { count: 100, rows: 100 },
  ]);
  expect(daemon.stderr).not.toContain('FENCED');
});

test("the lake's wrong time travel is no difference, and hides none", async () => {
  const lake = await TestLake.create('sqlite-wal');
  const { mirror } = pipelineOn(lake);
  await lake.run('CREATE TABLE t (id INT)', 'INSERT INTO t FROM range(100)', 'DELETE FROM t WHERE id < 20');
  await lake.run('DELETE FROM t WHERE id = 50');
  const snapshot = await lake.head();
  await catchUp(lake);
  await lake.run(
    `CALL ducklake_rewrite_data_files('lake', delete_threshold => 0)`,
    `CALL ducklake_flush_inlined_data('lake')`,
  );
  expect(await lake.rows(`FROM t AT (VERSION => ${snapshot})`)).not.toHaveLength(79);
  const { error, tables } = await verdictOn(lake);
  expect([error, tables]).toMatchObject([
    undefined,
    [{ outcome: 'equal', note: expect.stringContaining('time travel') }],
  ]);
  await tamper(mirror, 'DELETE FROM t WHERE id = 99');
  expect((await verdictOn(lake)).tables).toMatchObject([
    { outcome: 'different', onlyInLake: { rows: ['{"id":99}'] }, onlyInSink: { count: 0 } },
  ]);
});

test("a catalog fault that spoils the extension's scan of the head is named, and is no difference", async () => {
  const { lake } = await shop('postgres');
  const url = catalogUrl(lake);
  await lake.run('DELETE FROM orders WHERE id = 5');
  // A flush that races a writer leaves its inlined deletes behind like this.
  await query(url, 'CREATE TABLE kept AS SELECT * FROM ducklake_inlined_delete_1');
  await lake.run(`CALL ducklake_flush_inlined_data('lake')`);
  await query(url, 'INSERT INTO ducklake_inlined_delete_1 SELECT * FROM kept');
  await catchUp(lake);
  expect(await verdictOn(lake)).toMatchObject({
    ok: true,
    tables: [{ rows: 99, note: expect.stringMatching(/inlined/i) }],
  });
});

test('a sink that cannot be compared does not pass', async () => {
  const { lake } = await shop();
  expect(await verdictOn(lake)).toMatchObject({ ok: false, error: { code: 'SINK_EMPTY' } });
  await catchUp(lake);
  await lake.run('DELETE FROM orders', `CALL ducklake_expire_snapshots('lake', versions => [2])`);
  expect(await verdictOn(lake)).toMatchObject({ ok: false, error: { code: 'SNAPSHOT_EXPIRED' } });
  expect((await readStatus(settingsOf(lake), options)).sinks).toMatchObject([{ expiry: 'expired' }]);
});

test.each(['postgres', 'sqlite'] as const)(
  "the runbook's expiry job removes just what `status` allows, on %s",
  async (kind) => {
    const { lake } = await shop(kind);
    await lake.run('DELETE FROM orders WHERE id < 30', 'DELETE FROM orders WHERE id < 60');
    await catchUp(lake, 3);
    expect(await readStatus(settingsOf(lake), options)).toMatchObject({ newest_removable_snapshot_id: 2 });
    const { job, forFiles } = expiryJob();
    const sql = kind === 'postgres' ? job : forFiles.replace("'lake.sqlite", `'${lake.folder}/lake.sqlite`);
    // The second run has nothing to remove.
    await lake.run(sql, sql);
    expect(await lake.rows('SELECT snapshot_id::INT AS id FROM lake.snapshots()')).toEqual([{ id: 3 }, { id: 4 }]);
  },
);

test('check passes a sound pipeline and changes nothing, then finds each fault', async () => {
  const tables = [{ match: 'orders', key: ['id'] }];
  const { lake, ok, cli, configure } = await shop('sqlite', { tables });
  const before = readdirSync(lake.folder);
  expect(await ok('check')).toMatch(/data file can be read[^]*key of main.orders is unique[^]*Ready to run/);
  expect(readdirSync(lake.folder)).toEqual(before);

  await lake.run(`INSERT INTO orders VALUES (7, 'again')`);
  expect(await cli('check')).toMatchObject({ code: 1, stdout: expect.stringMatching(/KEY_VIOLATED.*\{"id":7\}/) });

  const codes = async () => (await check(settingsOf(lake), options)).flatMap(({ code }) => code ?? []);
  await lake.run(`UPDATE orders SET id = NULL WHERE note = 'again'`);
  expect(await codes()).toEqual(['KEY_VIOLATED']);
  configure({ tables: [{ match: 'orders', key: ['nothing'] }] });
  expect(await codes()).toEqual(['SETTINGS_INVALID']);
  configure({ tables: undefined });
  rmSync(join(lake.folder, 'data'), { recursive: true });
  expect(await codes()).toEqual(['FILE_UNREADABLE']);
});
