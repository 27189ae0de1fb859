import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { literal } from '../../src/engine/sql.js';
import { pipelineOn } from '../operations/pipeline.js';
import { QUACK_SECRET, QUACK_TOKEN, startQuack } from '../services/quack.js';
import { lakewake } from '../support/cli.js';
import { syncOnce } from '../support/follow.js';
import { loadHistories } from '../support/history.js';
import { scratchFolder, TestLake, withDuckdbFile } from '../support/lake.js';
import { play } from '../support/play.js';
import { scale } from '../support/scale.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';

// The extension cannot commit a VARIANT table through Quack.
const histories = loadHistories().filter(({ text }, index) => index % scale(6, 1) === 0 && !text.includes('VARIANT'));

test.for(histories)('$name, on a Quack catalog', async (history) => {
  await play(history, 'quack', { live: [memoryTarget, duckdbTarget], late: [memoryTarget] });
});

/** A lake of 100 orders in a file that a server then serves. */
async function servedLake(options?: Parameters<typeof startQuack>[1]) {
  const file = await TestLake.create('duckdb');
  await file.run('CREATE TABLE orders AS SELECT range AS id FROM range(100)', 'DELETE FROM orders WHERE id = 1');
  file.close();
  const server = await startQuack(file.catalog, options);
  return { server, folder: file.folder, catalog: server.uri };
}

test('a daemon keeps its offsets and takes commands there, and outlasts a restart of the server', async () => {
  const { server, ...lake } = await servedLake();
  const secrets = { type: 'quack', token: QUACK_TOKEN };
  const { start, ok, sinkWhen, dumpMirror } = pipelineOn(lake, { lake: { catalog: lake.catalog, secrets } });
  const insert = (id: number) =>
    withDuckdbFile(
      ':memory:',
      (writer) =>
        writer.run(`LOAD httpfs; LOAD quack; ${QUACK_SECRET}; ATTACH 'ducklake:${lake.catalog}' AS lake;
          INSERT INTO lake.orders VALUES (${id})`),
      'READ_WRITE',
    );
  expect(await ok('check')).toContain('Offsets can be kept in the table main.lakewake_offsets');
  const daemon = start();
  await sinkWhen(({ snapshot_id }) => snapshot_id === 2);
  await server.stop();
  await daemon.logged(/Cannot reach the catalog quack:/);
  await server.start();
  await insert(100);
  await sinkWhen(({ snapshot_id }) => snapshot_id === 3);
  await ok('pause');
  await sinkWhen(({ state }) => state === 'paused');
  await ok('resume');
  expect((await dumpMirror())['main.orders'].rows).toHaveLength(100);
  expect(await ok('verify')).toContain('main.orders: equal');
  const { code, stderr } = await daemon.kill();
  expect(code).toBe(0);
  expect(stderr).not.toContain(QUACK_TOKEN);
  expect(await server.rows('SELECT sink, snapshot_id FROM lakewake_offsets')).toEqual([
    { sink: 'laptop', snapshot_id: '3' },
  ]);
  // A transaction that was left open would keep the server from folding its log.
  await server.rows('CHECKPOINT');
});

test('a missing or wrong token, and a server without TLS, each say what to set', async () => {
  const { catalog } = await servedLake({ host: '127.0.0.2' });
  const cwd = scratchFolder();
  const cli = (env: Record<string, string>, ...args: string[]) => lakewake([...args, '--lake', catalog], { cwd, env });
  const good = { LAKEWAKE_QUACK_TOKEN: QUACK_TOKEN, LAKEWAKE_QUACK_DISABLE_SSL: 'true' };
  expect((await cli({}, 'log')).stderr).toMatch(/CATALOG_DENIED[^]*LAKEWAKE_QUACK_TOKEN/);
  const wrong = await cli({ ...good, LAKEWAKE_QUACK_TOKEN: 'not-the-token' }, 'log');
  expect(wrong.stderr).toContain('CATALOG_DENIED');
  expect(wrong.stderr).not.toContain('not-the-token');
  expect((await cli({ LAKEWAKE_QUACK_TOKEN: QUACK_TOKEN }, 'log')).stderr).toContain('lake.quack.disable_ssl');
  expect(await cli(good, 'init', '--to', 'mirror.duckdb')).toMatchObject({ code: 0 });
  expect(readFileSync(join(cwd, 'lakewake.yaml'), 'utf8')).not.toContain(QUACK_TOKEN);
  expect(await lakewake(['run', '--once'], { cwd, env: { LAKEWAKE_QUACK_TOKEN: QUACK_TOKEN } })).toMatchObject({
    code: 0,
  });
});

test('a read-only server is followed with `offsets: none`, or by a DuckDB mirror after a warning', async () => {
  const lake = await servedLake({ readOnly: true });
  const { cli, ok, configure } = pipelineOn(lake, { lake: { catalog: lake.catalog, quack: { token: QUACK_TOKEN } } });
  expect((await cli('check')).stdout).toContain('`offsets: none`');
  expect(await cli('run', '--once')).toMatchObject({ code: 0, stderr: expect.stringContaining('read-only here') });
  configure({ sinks: { hook: { type: 'webhook', url: 'http://127.0.0.1:1' } } });
  expect((await cli('run', '--once')).stderr).toContain('OFFSETS_DENIED');
  configure({ offsets: 'none' });
  await ok('run', '--once');
  await ok('verify');
});

/** A stream and a mirror that have 100 rows, and a way to take rows out of the catalog for a while. */
async function followedLake() {
  const lake = await TestLake.create('quack');
  await lake.run('CREATE TABLE t AS SELECT range::INT AS id FROM range(100)');
  const [mirror, stream] = [duckdbTarget(), memoryTarget()];
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver);
  const onServer = (sql: string) => lake.run(`FROM quack_query(${literal(lake.catalog)}, ${literal(sql)})`);
  const withhold = async (table: string, where: string) => {
    await onServer(`CREATE TABLE ${table}_aside AS FROM ${table} WHERE ${where}; DELETE FROM ${table} WHERE ${where}`);
    return () => onServer(`INSERT INTO ${table} FROM ${table}_aside`);
  };
  return { lake, mirror, stream, withhold };
}

// Over Quack, each statement of a writer's commit is a transaction of its own.
test('a commit is not read until its last statement is there', async () => {
  const { lake, mirror, stream, withhold } = await followedLake();
  await lake.run('INSERT INTO t VALUES (100)', 'CREATE TABLE later (id INT)');
  const rest = [
    await withhold('ducklake_inlined_data_1_1', 'true'),
    await withhold('ducklake_snapshot_changes', 'snapshot_id = 2'),
  ];
  for (const write of rest) {
    await expect(syncOnce(lake, mirror.driver)).rejects.toThrow('Snapshot 2 is only partly written');
    await write();
  }
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver);
  await mirror.expectEqualTo(lake);
  expect(stream.store.events).toHaveLength(101);
});

test('a read in the gap of a flush, where the rows are nowhere, is repaired in a mirror and stops a stream', async () => {
  const { lake, mirror, stream, withhold } = await followedLake();
  await lake.run('INSERT INTO t VALUES (100)');
  const putBack = await withhold('ducklake_inlined_data_1_1', 'true');
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver);
  await putBack();
  await lake.run(`CALL ducklake_flush_inlined_data('lake')`);
  await syncOnce(lake, mirror.driver);
  await mirror.expectEqualTo(lake);
  await expect(syncOnce(lake, stream.driver)).rejects.toMatchObject({ code: 'CHANGES_MISSING' });
});
