import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { query } from '../services/postgres.js';
import { lakewake, startLakewake } from '../support/cli.js';
import { dumpMirror, scratchFolder, TestLake } from '../support/lake.js';
import { scale } from '../support/scale.js';
import { until } from '../support/wait.js';

/** A folder with the team's settings file. */
function laptop(catalog: string, settings: object = {}) {
  const cwd = scratchFolder();
  const sinks = { laptop: { type: 'duckdb', path: 'mirror.duckdb' } };
  writeFileSync(join(cwd, 'lakewake.yaml'), JSON.stringify({ lake: catalog, sinks, ...settings }));
  return {
    cwd,
    start: () => startLakewake(['run'], { cwd }),
    command: (...args: string[]) => lakewake(args, { cwd }),
    status: async () => JSON.parse((await lakewake(['status', '--json'], { cwd })).stdout),
    dump: () => dumpMirror(join(cwd, 'mirror.duckdb')),
    id: () => readFileSync(join(cwd, 'mirror.duckdb.id'), 'utf8').trim(),
  };
}

async function stage(kind: 'postgres' | 'sqlite-wal') {
  const lake = await TestLake.create(kind);
  await lake.run('CREATE TABLE t AS SELECT 0 AS id');
  return lake;
}

test(`${scale(3, 20)} mirrors follow one lake at once, and its writer's commits all succeed`, async () => {
  const lake = await stage('postgres');
  const url = lake.catalog.replace('postgres:', '');
  const laptops = Array.from({ length: scale(3, 20) }, () => laptop(lake.catalog));
  const daemons = laptops.map(({ start }) => start());
  const haveReached = async (snapshot: number) =>
    (await query(url, `SELECT FROM lakewake_offsets WHERE snapshot_id >= ${snapshot}`).catch(() => [])).length ===
    laptops.length;
  await until(() => haveReached(1), 'the first copies');
  for (let id = 1; id <= scale(6, 60); id++)
    await lake.run(id % 5 ? `INSERT INTO t VALUES (${id})` : `CALL ducklake_flush_inlined_data('lake')`);
  await until(async () => haveReached(await lake.head()), 'every mirror');
  const [{ count }] = await query(
    url,
    `SELECT count(*)::int FROM pg_stat_activity WHERE datname = current_database() AND application_name ~ 'lakewake'`,
  );
  expect(count).toBeLessThanOrEqual(4 * laptops.length);

  const [mine, other] = laptops;
  await mine.command('pause');
  const { sinks } = await other.status();
  expect(sinks.map(({ replica }) => replica.id).sort()).toEqual(laptops.map(({ id }) => id()).sort());
  expect(sinks[0]).toMatchObject({ sink: 'laptop', replica: { id: other.id() }, state: 'running' });
  expect(sinks.filter(({ paused }) => paused)).toMatchObject([{ sink: `laptop@${mine.id()}` }]);
  for (const daemon of daemons) expect(await daemon.kill()).toMatchObject({ code: 0 });
  for (const { dump } of laptops) expect(await dump()).toEqual(await lake.dump());
});

test('one that stays away stops holding expiry back, reconciles when it returns, and can be forgotten by another', async () => {
  const lake = await stage('sqlite-wal');
  const [away, here] = [laptop(lake.catalog, { abandon_after: '1s' }), laptop(lake.catalog)];
  await away.command('run', '--once');
  await lake.run('INSERT INTO t VALUES (1)', 'DELETE FROM t WHERE id = 0');
  await here.command('run', '--once');
  await sleep(1000);
  expect(await here.status()).toMatchObject({
    oldest_needed_snapshot_id: 3,
    sinks: [{ abandoned: false }, { abandoned: true, snapshot_id: 1 }],
  });
  await lake.run(`CALL ducklake_expire_snapshots('lake', versions => [0, 1, 2])`);
  expect(await away.command('run', '--once')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('Reconciling'),
  });
  expect(await away.dump()).toEqual(await lake.dump());
  expect((await here.command('forget', '--sink', `laptop@${away.id()}`)).stdout).toMatch(/the mirror of \S+@/);
  expect((await here.status()).sinks).toMatchObject([{ sink: 'laptop', replica: { id: here.id() } }]);
});

test('a mirror from before there were ids keeps its record, also if a newcomer is first', async () => {
  const lake = await stage('sqlite-wal');
  const [old, newcomer] = [laptop(lake.catalog), laptop(lake.catalog)];
  await old.command('run', '--once');
  const file = join(lake.folder, 'lake.sqlite.lakewake/lakewake.laptop.json');
  const record = () => JSON.parse(readFileSync(file, 'utf8'));
  writeFileSync(file, JSON.stringify({ ...record(), replica: undefined, needed_until: undefined }));
  rmSync(join(old.cwd, 'mirror.duckdb.id'));
  await lake.run('INSERT INTO t VALUES (1)');
  await newcomer.command('run', '--once');
  expect(record().snapshot_id).toBe(1);
  await old.command('run', '--once');
  expect(record()).toMatchObject({ snapshot_id: 2, replica: { id: old.id() } });
});

test('a role that may only read runs the same command', async () => {
  const lake = await stage('postgres');
  const url = new URL(lake.catalog.replace('postgres:', ''));
  const role = `reader_${url.pathname.slice(1)}`;
  await laptop(lake.catalog).command('run', '--once');
  await query(url.href, `CREATE ROLE ${role} LOGIN PASSWORD 'only-reads' IN ROLE pg_read_all_data`);
  const reader = laptop(`postgres:${Object.assign(url, { username: role, password: 'only-reads' }).href}`);
  expect(await reader.command('check')).toMatchObject({ code: 0, stdout: expect.stringContaining('does without') });
  const { code, stderr } = await reader.command('run', '--once');
  expect([code, stderr.match(/read-only here/g)?.length, await reader.dump()]).toEqual([0, 1, await lake.dump()]);
  expect((await reader.status()).sinks).toMatchObject([
    { sink: 'laptop', snapshot_id: 1 },
    { sink: expect.stringMatching(/^laptop@/) },
  ]);
});
