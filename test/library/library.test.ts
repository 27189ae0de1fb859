import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import {
  changes,
  defineSettings,
  eventSink,
  run,
  withSink,
  type Change,
  type EventDestination,
} from '../../src/index.js';
import { commit } from '../read/stage.js';
import { startProcess } from '../support/cli.js';
import { dumpMirror, TestLake } from '../support/lake.js';

test('changes gives exact values, and marks where each snapshot ends', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run(
    `CREATE TABLE t ("2" VARCHAR, id BIGINT, d DECIMAL(38,9), f DOUBLE, s STRUCT(n BIGINT[], "x,:" VARCHAR), m MAP(VARCHAR, BIGINT), k MAP(BIGINT, FLOAT))`,
  );
  await commit(
    lake,
    'ann',
    'Load',
    String.raw`INSERT INTO t VALUES ('a",\', 9007199254740993, 12345678901234567890.123456789, 'nan', row([1, NULL], '}]'), map(['__proto__'], [2]), map([3], ['-inf']))`,
    'INSERT INTO t (id, m) VALUES (1, map([], []))',
  );
  await lake.run('UPDATE t SET f = 0.1 WHERE id = 1');
  const seen: Change[] = [];
  for await (const change of changes(defineSettings({ lake: lake.catalog }), { after: 0, key: ['id'] }))
    seen.push(change);

  expect(seen).toMatchObject([
    {
      op: 'c',
      schema: 'main',
      table: 't',
      key: { id: 1n },
      before: null,
      snapshotId: 2,
      endsSnapshot: false,
      author: 'ann',
    },
    { op: 'c', endsSnapshot: true, message: 'Load', time: expect.any(Date) },
    { op: 'u', before: { f: null, m: {} }, after: { f: 0.1 }, snapshotId: 3, endsSnapshot: true, author: null },
  ]);
  expect(seen[1].after).toEqual({
    2: 'a",\\',
    id: 9007199254740993n,
    d: '12345678901234567890.123456789',
    f: NaN,
    s: { n: [1n, null], 'x,:': '}]' },
    m: { ['__proto__']: 2n },
    k: [{ key: 3n, value: -Infinity }],
  });
  expect(seen[1].json).toContain('"id":9007199254740993');
});

test('changes follows until its signal, and throws an error with a code', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run('CREATE TABLE t AS SELECT 1 AS id');
  const settings = defineSettings({ lake: lake.catalog, poll_interval: '20ms' });
  const stop = new AbortController();
  const ids = [];
  for await (const { after } of changes(settings, { after: 0, follow: true, signal: stop.signal })) {
    if (ids.push(after!.id) === 3) stop.abort();
    else await lake.run(`INSERT INTO t VALUES (${ids.length + 1})`);
  }
  expect(ids).toEqual([1, 2, 3]);
  await expect(changes(settings, { after: 99 }).next()).rejects.toMatchObject({ code: 'POINT_UNKNOWN' });
  expect(() => defineSettings({ lake: lake.catalog, lease: 'long' })).toThrow(/lease: expected a duration/);
});

test('a sink of your own gets each change once, beside a built-in one, through failed commits and lost replies', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run('CREATE TABLE t AS SELECT 1 AS id');
  const stored = { cursor: undefined as string | undefined, events: [] as string[] };
  const faults = ['before', 'after'];
  const destination: EventDestination = {
    cursor: async () => stored.cursor,
    async commit(batch, cursor) {
      const events = [];
      for await (const { op, before, after } of batch) events.push(`${op}${(after ?? before)!.id}`);
      const fault = faults.shift();
      if (fault !== 'before') Object.assign(stored, { cursor, events: [...stored.events, ...events] });
      if (fault) throw new Error(`A fault ${fault} the commit`);
    },
  };
  const builtIn = defineSettings(
    { lake: lake.catalog, sinks: { mirror: { type: 'duckdb', path: 'mirror.duckdb' } } },
    lake.folder,
  );
  const settings = withSink(builtIn, 'mine', eventSink(destination));
  await run(settings, { once: true });
  await lake.run('INSERT INTO t VALUES (2)', 'DELETE FROM t WHERE id = 1');
  await run(settings, { once: true });

  expect(faults).toEqual([]);
  expect(stored.events).toEqual(['r1', 'c2', 'd1']);
  expect(await dumpMirror(join(lake.folder, 'mirror.duckdb'))).toEqual(await lake.dump());
  expect(() => withSink(settings, 'mine', eventSink(destination))).toThrow(/already/);
});

test("the manual's examples run", async () => {
  const lake = await TestLake.create('sqlite');
  await lake.run('CREATE TABLE orders AS FROM range(3) t(id)');
  const index = JSON.stringify(join(process.env.LAKEWAKE_TEST_BIN!, '../../index.js'));
  const examples = [...readFileSync('docs/library.md', 'utf8').matchAll(/```js\n(.*?)```/gs)].map(([, code]) => code);
  const outputs = [];
  for (const code of examples) {
    const args = ['--input-type=module', '-e', code.replace("'lakewake'", index)];
    const ended = await startProcess(process.execPath, args, { cwd: lake.folder, env: { FORCE_COLOR: '0' } }).exited;
    expect(ended.code, ended.stderr).toBe(0);
    outputs.push(ended.stdout);
  }
  expect(outputs[0]).toContain('1 c { id: 2n } { id: 2n }');
  expect(await dumpMirror(join(lake.folder, 'mirror.duckdb'))).toEqual(await lake.dump());
  expect(JSON.parse(readFileSync(join(lake.folder, 'counts.json'), 'utf8')).counts).toEqual({ orders: 3 });
});
