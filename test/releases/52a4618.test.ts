import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Command } from 'commander';
import { expect, test } from 'vitest';
import { createProgram } from '../../src/cli/main.js';
import { errorCodes } from '../../src/errors/error.js';
import * as library from '../../src/index.js';
import { replay, rowsOf, TestSink } from '../kafka/support.js';
import { pipelineOn, shop } from '../operations/pipeline.js';
import { readSettled } from '../services/kcat.js';
import { query, sharedPostgres } from '../services/postgres.js';
import { startLakewake, startProcess } from '../support/cli.js';
import { TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';
import { buildRelease } from './release.js';

// What the first release stored must go on, and what it offered must still be there.

const release = await buildRelease('52a4618');
const released = (module: string) => import(pathToFileURL(join(release, 'dist', module)).href);
const startReleased = (args: string[], cwd: string) => startLakewake(args, { cwd }, join(release, 'dist/cli/bin.cjs'));

test.for(['sqlite-wal', 'postgres'] as const)(
  'its sinks go on, also from the middle of a snapshot (%s)',
  async (kind) => {
    const [lake, kafka, postgres] = [await TestLake.create(kind), await TestSink.create(), await sharedPostgres()];
    const url = await postgres.createDatabase();
    await lake.run(
      `CREATE TABLE t AS SELECT range::INT AS id, 'a' AS v, 'hidden' AS card FROM range(300)`,
      'CREATE TABLE keyless AS SELECT range::INT % 5 AS n FROM range(40)',
      'DELETE FROM t WHERE id < 20',
    );
    const { cli, ok, configure, status } = pipelineOn(lake, {
      tables: ['keyless', { match: 't', key: 'id', exclude_columns: 'card' }],
    });
    const sinksWith = (limit: object) => ({
      file: { type: 'duckdb', path: 'mirror.duckdb' },
      app: { type: 'postgres', url },
      log: { type: 'postgres', url, mode: 'changelog' },
      test: { type: 'kafka', brokers: kafka.brokers, topic_prefix: kafka.prefix, transaction_rows: 100, ...limit },
    });
    const old = (...args: string[]) => startReleased(args, lake.folder).exited;
    configure({ sinks: sinksWith({ max_message_bytes: 2000 }) });
    expect(await old('run', '--once')).toMatchObject({ code: 0 });
    // One event that is too large stops the topic inside this snapshot.
    await lake.run(`UPDATE t SET v = if(id = 250, repeat('x', 3000), 'b') WHERE id >= 40`);
    expect(await old('run', '--once')).toMatchObject({ code: 1, stderr: expect.stringContaining('EVENT_TOO_LARGE') });
    const offsets = async () =>
      (await readSettled(kafka.brokers, kafka.offsetTopic)).filter(({ key }) => key === 'offset');
    expect(JSON.parse((await offsets()).at(-1)!.value!).cursor).toMatchObject({ format: 1, split: { events: 200 } });
    expect(await old('pause', '--sink', 'file')).toMatchObject({ code: 0 });

    await lake.run('DELETE FROM t WHERE id < 60', 'DELETE FROM keyless WHERE n = 1');
    configure({ sinks: sinksWith({}) });
    expect((await status()).sinks.map(({ state, snapshot_id }) => `${state} ${snapshot_id}`)).toEqual([
      'paused 4',
      'idle 4',
      'idle 4',
      'stopped 3',
    ]);
    await ok('check');
    await ok('resume');
    const { code, stderr } = await cli('run', '--once');
    expect([code, stderr]).toEqual([0, expect.not.stringMatching(/Copied|Reconcil|"level":[45]0/)]);
    expect(await ok('verify')).toMatch(/^file at snapshot 6[^]*^app at snapshot 6[^]*^test at snapshot 6/m);
    expect(replay(await kafka.read('t'))).toEqual(await rowsOf(lake, '(SELECT id, v FROM t)'));
    expect(replay(await kafka.read('keyless'))).toEqual(await rowsOf(lake, 'keyless'));
    expect(await query(url, 'SELECT op, count(*)::int FROM _lakewake.changelog GROUP BY op ORDER BY op')).toEqual([
      { op: 'd', count: 48 },
      { op: 'r', count: 320 },
      { op: 'u', count: 260 },
    ]);
    expect(JSON.parse((await offsets()).at(-1)!.value!).cursor).toMatchObject({ format: 2, snapshotId: 6 });
    expect((await old('run', '--once')).stderr.match(/The sink has stopped.*format 2/g)).toHaveLength(4);
  },
);

test("a program's own sink goes on from the cursor that it stored", async () => {
  const lake = await TestLake.create();
  const stored = { cursor: undefined as string | undefined, seen: [] as string[] };
  await lake.run('CREATE TABLE t (id INT)');
  for (const [id, { defineSettings, eventSink, run, withSink }] of [await released('index.js'), library].entries()) {
    await lake.run(`INSERT INTO t VALUES (${id})`);
    const sink = eventSink({
      cursor: async () => stored.cursor,
      async commit(changes: AsyncIterable<library.Change>, cursor: string) {
        for await (const { op, after } of changes) stored.seen.push(`${op}${after!.id}`);
        stored.cursor = cursor;
      },
    });
    await run(withSink(defineSettings({ lake: lake.catalog }), 'mine', sink), { once: true });
  }
  expect(stored.seen).toEqual(['r0', 'c1']);
});

const missingFrom = (now: string[], then: string[]) => (
  expect(then.length).toBeGreaterThan(5),
  then.filter((name) => !now.includes(name))
);

/** Every path of names in some JSON, without the places in lists. */
function pathsIn(value: unknown, path = ''): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => pathsIn(item, path));
  if (typeof value !== 'object' || value === null) return [path];
  return Object.entries(value).flatMap(([name, item]) => pathsIn(item, `${path}/${name}`));
}

test('its exports, error codes, flags and settings are all still there', async () => {
  const exported = (file: string) =>
    [...readFileSync(file, 'utf8').matchAll(/^export .*?\{(.*?)\}/gms)].flatMap(([, list]) => list.match(/\w+/g)!);
  expect(missingFrom(exported('src/index.ts'), exported(join(release, 'src/index.ts')))).toEqual([]);
  expect(missingFrom(Object.keys(library), Object.keys(await released('index.js')))).toEqual([]);
  const policies = (codes: object) => Object.entries(codes).map(([code, { policy }]) => `${code} ${policy}`);
  expect(missingFrom(policies(errorCodes), policies((await released('errors/error.js')).errorCodes))).toEqual([]);
  const flags = (command: Command): string[] => [
    ...[command.usage(), ...command.options.map((option) => option.flags)].map((text) => `${command.name()} ${text}`),
    ...command.commands.flatMap(flags),
  ];
  expect(missingFrom(flags(createProgram()), flags((await released('cli/program.js')).createProgram()))).toEqual([]);
  // A setting may become one form of several.
  const settings = (folder: string) =>
    pathsIn(JSON.parse(readFileSync(join(folder, 'config/lakewake.schema.json'), 'utf8'))).map((path) =>
      path.replaceAll('/oneOf', ''),
    );
  expect(missingFrom(settings('.'), settings(release))).toEqual([]);
});

test('its routes give all the fields and metrics that they gave', async () => {
  const routesOf = async (start: (args: string[], cwd: string) => ReturnType<typeof startProcess>) => {
    const { lake, sinkWhen } = await shop('sqlite-wal', { http: { listen: '127.0.0.1:0' } });
    const [daemon, page] = [start(['run'], lake.folder), start(['ui', '--port', '0'], lake.folder)];
    const [, address] = await until(() => /"address":"(.*?)"/.exec(daemon.stderr));
    const [pageUrl] = await until(() => /http:\S+/.exec(page.stdout));
    await sinkWhen(({ snapshot_id, state }) => snapshot_id === 2 && state === 'running');
    const history = `history?id=2&schema=main&table=orders&cells={"id":"1"}`;
    const api = ['lake', 'sinks', 'commits', 'summaries?ids=2', 'commit?id=2', 'rows?id=2&part=0', history];
    const urls = [
      ...['status', 'metrics', 'healthz', 'readyz'].map((path) => `http://${address}/${path}`),
      ...api.map((path) => `${pageUrl}api/${path}`),
    ];
    const answers = urls.map(async (url) => {
      const response = await fetch(url);
      const text = await response.text();
      const names = /^[[{]/.test(text) ? pathsIn(JSON.parse(text)) : (text.match(/^lakewake_\S+|^ok$/gm) ?? []);
      return names.map((name) => `${new URL(url).pathname} ${response.status} ${name}`);
    });
    return (await Promise.all(answers)).flat();
  };
  const [now, then] = await Promise.all([
    routesOf((args, cwd) => startLakewake(args, { cwd })),
    routesOf(startReleased),
  ]);
  expect(missingFrom(now, then)).toEqual([]);
});

test('its topics for names beyond ASCII keep those names, and new ones get names of their own', async () => {
  const [lake, kafka] = [await TestLake.create(), await TestSink.create()];
  const flags = kafka.config(lake);
  await lake.run('CREATE TABLE заказы AS SELECT 1 AS id', 'CREATE TABLE 顧客 (id INT)');
  expect(await startReleased(['run', '--once', ...flags], lake.folder).exited).toMatchObject({ code: 0 });
  await lake.run('CREATE TABLE товары AS SELECT 1 AS id', 'CREATE TABLE 注文 AS SELECT 1 AS id');
  for (const id of [2, 3]) {
    await lake.run(...['заказы', '顧客', 'товары', '注文'].map((table) => `INSERT INTO ${table} VALUES (${id})`));
    expect(await startLakewake(['run', '--once', ...flags]).exited).toMatchObject({ code: 0 });
  }
  const hashed = (name: string) => createHash('sha256').update(`main.${name}`).digest('hex').slice(0, 12);
  const topics = { заказы: '______', 顧客: '__', товары: `______-${hashed('товары')}`, 注文: `__-${hashed('注文')}` };
  for (const [table, topic] of Object.entries(topics))
    expect(replay(await kafka.read(topic))).toEqual(await rowsOf(lake, table));
  expect(await startLakewake(['verify', ...flags]).exited).toMatchObject({ code: 0 });
});
