import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { FileStore } from '../../src/offsets/file-store.js';
import { webhookDriver } from '../../src/sinks/webhook/index.js';
import { freePort } from '../services/ports.js';
import { lakewake, startProcess } from '../support/cli.js';
import { follow, syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';
import { SECRET, TestReceiver } from './receiver.js';

const options = { tables: [{ match: '*.*', key: ['id'] }] };

async function stage(rows: number, settings: object = {}) {
  const [lake, receiver] = [await TestLake.create('sqlite'), await TestReceiver.start()];
  await lake.run(`CREATE TABLE t AS SELECT i::INT AS id, 'a' AS note FROM range(${rows}) r(i)`);
  const command = (...args: string[]) => lakewake([...args, ...receiver.config(lake, settings)]);
  return { lake, receiver, command, sync: () => syncOnce(lake, receiver.driver(settings), options) };
}

const idsOf = (receiver: TestReceiver) => receiver.taken.flatMap(({ events }) => events.map(({ after }) => after?.id));
const upTo = (length: number) => Array.from({ length }, (_, id) => id);

test('posts signed batches in order, with the headers that are set, and keeps its offset in the lake', async () => {
  const { lake, receiver, command } = await stage(25, {
    batch_size: 10,
    headers: { Authorization: 'Bearer abc', 'X-Tenant': 7 },
  });
  expect((await command('check')).stdout).toContain('took a batch without events');
  expect(await command('run', '--once')).toMatchObject({ code: 0 });
  await lake.run(`UPDATE t SET note = 'b' WHERE id = 3`);
  expect(await command('run', '--once')).toMatchObject({ code: 0 });
  expect(receiver.taken.map(({ events }) => events.length)).toEqual([0, 10, 10, 5, 1]);
  expect(idsOf(receiver)).toEqual([...upTo(25), 3]);
  expect(receiver.taken[4]).toMatchObject({
    headers: { authorization: 'Bearer abc', 'x-tenant': '7', 'content-type': 'application/json' },
    events: [{ key: { id: 3 }, op: 'u', before: { note: 'a' }, after: { note: 'b' }, source: { snapshot_id: 2 } }],
  });
  expect(JSON.parse((await command('status', '--json')).stdout).sinks).toMatchObject([{ snapshot_id: 2 }]);
  const { code, stderr } = await lakewake(['run', ...receiver.config(lake, {}, { offsets: 'none' })]);
  expect([code, stderr]).toEqual([2, expect.stringContaining('needs offsets: lake')]);
});

test('--to takes a URL, whose path and query reach no log', async () => {
  const { lake, receiver } = await stage(1);
  const to = `${receiver.url}/T0001/a-long-secret-in-the-path?token=hunter22`;
  const { code, stderr } = await lakewake(['run', '--once', '--lake', lake.catalog, '--to', to]);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/WEBHOOK_REFUSED.*answered 401: Wrong signature/)]);
  expect(stderr).not.toMatch(/hunter22|long-secret/);
});

test('tries the same request again after 408, 429, 5xx, a lost connection and a time-out, no sooner than asked', async () => {
  const { receiver, command } = await stage(30, { batch_size: 10, timeout: '1s' });
  const arrivals: number[] = [];
  const answers: TestReceiver['intercept'][] = [
    () => undefined,
    (_, response) => response.writeHead(429, { 'retry-after': '2' }).end(),
    ...[408, 500].map(
      (status): TestReceiver['intercept'] =>
        (_, response) =>
          response.writeHead(status).end(),
    ),
    (_, response) => response.destroy(),
    () => 'never answered',
  ];
  receiver.intercept = (request, response) => (arrivals.push(Date.now()), answers.shift()?.(request, response));
  expect(await command('run', '--once')).toMatchObject({ code: 0 });
  expect(idsOf(receiver)).toEqual(upTo(30));
  expect(receiver.requests).toHaveLength(8);
  expect(new Set(receiver.requests.map(({ headers }) => headers['webhook-id'])).size).toBe(3);
  expect(arrivals[2] - arrivals[1]).toBeGreaterThanOrEqual(2000);
});

test('413 halves the batch, and names the row that is too large alone', async () => {
  const { lake, receiver, command } = await stage(100);
  receiver.intercept = ({ bytes }, response) => bytes > 15_000 && response.writeHead(413).end();
  expect(await command('run', '--once')).toMatchObject({ code: 0 });
  expect(receiver.requests.map(({ events }) => events.length)).toEqual([100, 50, 25, 25, 25, 25]);
  expect(receiver.events(receiver.requests)).toHaveLength(100);
  await lake.run(`INSERT INTO t VALUES (100, 'a'), (101, repeat('x', 20000))`);
  expect((await command('run', '--once')).stderr).toMatch(/EVENT_TOO_LARGE.*the row \{\\"id\\":101\} of main\.t/);
  expect(idsOf(receiver)).toEqual(upTo(101));
});

test.each([
  [400, /answered 400: No such tenant x{200,300}…$/],
  [307, /answered 307/],
])('%i stops the sink with the start of the reply, which may never end', async (status, message) => {
  const { receiver, sync } = await stage(1);
  receiver.intercept = (_, response) =>
    response.writeHead(status, { location: receiver.url }).write(`No such\ntenant\u001b ${'x'.repeat(1e6)}`) || true;
  await expect(sync()).rejects.toMatchObject({ code: 'WEBHOOK_REFUSED', message: expect.stringMatching(message) });
  expect(receiver.requests).toHaveLength(1);
});

test('an event keeps its id in whatever batch it comes again, a first copy and equal rows without a key too', async () => {
  const { lake, receiver } = await stage(3);
  const attempt = (batch_size: number, isTaken: boolean) => {
    receiver.intercept = (_, response) => !isTaken && response.writeHead(400).end();
    return syncOnce(lake, receiver.driver({ batch_size })).catch(() => undefined);
  };
  await attempt(100, false);
  await lake.run(`INSERT INTO t VALUES (7, 'same'), (7, 'same'), (7, 'same')`);
  await attempt(2, true);
  await lake.run(`UPDATE t SET note = 'b' WHERE id < 2`, 'DELETE FROM t WHERE id = 7');
  await attempt(100, false);
  await lake.run(`CALL ducklake_flush_inlined_data('lake')`);
  await attempt(1, true);
  expect(receiver.requests.length - receiver.taken.length).toBe(2);
  expect([receiver.events(receiver.requests).length, idsOf(receiver).length]).toEqual([13, 13]);
});

test('a resync is marked at both ends, of an empty table too, and it and a rewind have new ids', async () => {
  const { lake, receiver, sync } = await stage(3, { batch_size: 2 });
  await lake.run('CREATE TABLE u (id INT)');
  await sync();
  await lake.run('DELETE FROM t WHERE id = 0');
  const following = await follow(lake, receiver.driver({ batch_size: 2 }), options);
  for (const command of [{ kind: 'rewind', snapshotId: 2 }, { kind: 'resync' }, { kind: 'resync' }] as const) {
    await following.sync();
    await following.follower.step({ command: { ...command, id: String(receiver.requests.length) } });
  }
  await following.sync();
  const resync = ['t resync_start', 't r', 't r', 't resync_end', 'u resync_start', 'u resync_end'];
  const events = receiver.events().map(({ source, op }) => `${source.table} ${op}`);
  expect(events.slice(3)).toEqual(['t d', 't d', ...resync, ...resync]);
});

test("the manual's receiver keeps a table's rows through changes, repeats and a resync", async () => {
  const { lake, receiver, command } = await stage(3);
  const [, code] = /```js\n(.*?)```/s.exec(readFileSync('docs/webhook.md', 'utf8'))!;
  const [file, port] = [join(lake.folder, 'receiver.mjs'), await freePort()];
  const library = resolve('node_modules/standardwebhooks/dist/index.mjs');
  writeFileSync(file, code.replace('standardwebhooks', library).replace('8080', `${port}, '127.0.0.1'`));
  const server = startProcess(process.execPath, [file], { env: { HOOK_SECRET: SECRET } });
  receiver.url = `http://127.0.0.1:${port}`;
  await until(() => fetch(receiver.url).catch(() => undefined), 'the receiver');
  const rowsAfter = async (...args: string[]) => {
    const before = server.stdout;
    if (args.length) await command(...args);
    expect(await command('run', '--once')).toMatchObject({ code: 0 });
    await until(() => server.stdout !== before, 'its count');
    return server.stdout.trim().split('\n').at(-1);
  };
  expect(await rowsAfter()).toBe('3 rows');
  await lake.run('DELETE FROM t WHERE id = 0', `UPDATE t SET note = 'b'`);
  expect(await rowsAfter()).toBe('2 rows');
  await lake.run('DELETE FROM t WHERE id = 1');
  expect(await rowsAfter('resync')).toBe('1 rows');
});

test('a key whose JSON changes with its type stops the table', async () => {
  const { lake, sync } = await stage(1);
  await sync();
  await lake.run('ALTER TABLE t ALTER id TYPE BIGINT');
  await sync();
  await lake.run('ALTER TABLE t ALTER id TYPE DECIMAL(30, 2)', 'DELETE FROM t');
  await expect(sync()).rejects.toMatchObject({ code: 'KEY_CHANGED', context: { table: 'main.t', snapshot: 3 } });
});

test('an offset that is damaged or gone stops the sink until a resync', async () => {
  const { lake, receiver, command } = await stage(1);
  await command('run', '--once');
  const file = join(lake.folder, 'lake.sqlite.lakewake/lakewake.hook.json');
  for (const text of [JSON.stringify({ ...JSON.parse(readFileSync(file, 'utf8')), kept: undefined }), '']) {
    writeFileSync(file, text);
    expect((await command('run', '--once')).stderr).toMatch(/OFFSET_DAMAGED.*resync/);
  }
  await command('resync');
  expect(await command('run', '--once')).toMatchObject({ code: 0 });
  expect(receiver.events().map(({ op }) => op)).toEqual(['r', 'resync_start', 'r', 'resync_end']);
});

test('a process that saw the offset further on takes that for a restored catalog', async () => {
  const { lake, receiver } = await stage(1);
  const [driver, offsetStore] = [webhookDriver(receiver.settings()), new FileStore(join(lake.folder, 'own'))];
  const sync = () => syncOnce(lake, driver, { ...options, offsetStore, snapshotInLake: 1 });
  await sync();
  const [backup] = (await offsetStore.list()).records;
  await lake.run('INSERT INTO t (id) VALUES (1)');
  await sync();
  await offsetStore.update(backup, () => backup);
  await expect(sync()).rejects.toMatchObject({ code: 'LAKE_REWOUND' });
});

test('an instance that is fenced while it waits to try again sends no more', async () => {
  const { lake, receiver, sync } = await stage(1);
  receiver.intercept = (_, response) =>
    follow(lake, receiver.driver(), options).then(() => response.writeHead(503).end());
  await expect(sync()).rejects.toMatchObject({ code: 'FENCED' });
  expect(receiver.requests).toHaveLength(1);
});

test('a row that is too large costs the other tables no requests', async () => {
  const { lake, receiver, command } = await stage(300, { on_table_error: 'hold' });
  await lake.run(`CREATE TABLE b AS SELECT i AS id, repeat('x', i * 200000) AS note FROM range(2) r(i)`);
  receiver.intercept = ({ bytes }, response) => bytes > 150_000 && response.writeHead(413).end();
  expect(await command('run', '--once')).toMatchObject({ code: 1 });
  expect(receiver.events().filter(({ source }) => source.table === 't')).toHaveLength(300);
  expect(receiver.taken.length).toBeLessThan(10);
});

test("a held table's first copy comes between marks, since an earlier try may have arrived", async () => {
  const { lake, receiver, command } = await stage(0, { on_table_error: 'hold' });
  await lake.run('CREATE TABLE b AS SELECT NULL::INT AS id');
  expect(await command('run', '--once')).toMatchObject({ code: 1 });
  await lake.run('UPDATE b SET id = 1');
  expect(await command('run', '--once')).toMatchObject({ code: 0 });
  expect(receiver.events().map(({ op }) => op)).toEqual(['resync_start', 'r', 'resync_end']);
});

test('a reply that quotes the path does not give it away', async () => {
  const { receiver, sync } = await stage(1);
  receiver.url += '/Zx81kQ0p';
  receiver.intercept = (_, response) => response.writeHead(404).end('Cannot POST /hook/Zx81kQ0p');
  await expect(sync()).rejects.toThrow(/Cannot POST \/\*\*\*$/);
});
