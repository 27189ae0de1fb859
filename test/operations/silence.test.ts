import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { hungCalls } from '../../src/engine/hung-calls.js';
import { openStore } from '../../src/offsets/open-store.js';
import { Lake } from '../../src/source/lake.js';
import { QUACK_TOKEN } from '../services/quack.js';
import { Relay, type Relayed } from '../services/relay.js';
import { closeAfterTest } from '../support/cleanup.js';
import { TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';
import { ORDERS, pipelineOn } from './pipeline.js';

const never = new Promise(() => {});

type Way = 'postgres' | 'libpq' | 'quack';

/** A lake whose catalog lakewake reaches through a relay. With `libpq`, DuckDB makes the connections to Postgres. */
async function relayedLake(kind: Way) {
  const lake = await TestLake.create(kind === 'libpq' ? 'postgres' : kind);
  await lake.run(...ORDERS);
  const [address, host, port] = /([\w.]+):(\d+)(?=\/|$)/.exec(lake.catalog)!;
  const relay = await Relay.start(host, Number(port));
  closeAfterTest(() => relay.stop());
  const catalog =
    lake.catalog.replace(address, `127.0.0.1:${relay.port}`) + (kind === 'libpq' ? '?target_session_attrs=any' : '');
  const open = async () => {
    const opened = await Lake.open({ catalog, timeoutMs: 1000, quack: { token: QUACK_TOKEN } }, {});
    closeAfterTest(() => opened.close());
    return opened;
  };
  return { lake, relay, catalog, open };
}

/** Lets clients log in to Postgres, and holds their statements for ever, as a stuck pooler does. */
function holdStatements(relay: Relay) {
  const held = new Set<Relayed['client']>();
  relay.onRequest = (chunk, { client }) => /^[QP]/.test(chunk.toString('latin1')) && held.add(client) && never;
  return held;
}

test('a stuck pooler is reported, and left behind', async () => {
  const { lake, relay, catalog } = await relayedLake('postgres');
  const settings = { lake: { catalog, timeout: '1s' }, http: { listen: '127.0.0.1:0' } };
  const { start, sinkWhen, dumpMirror } = pipelineOn(lake, settings);
  const daemon = start();
  await daemon.logged(/^Copied/);

  const held = holdStatements(relay);
  expect(await daemon.logged(/did not answer.*Retrying/)).toMatchObject({ code: 'CATALOG_UNAVAILABLE' });
  expect(held.size).toBeGreaterThan(0);
  expect(await daemon.get('/readyz')).toEqual({ status: 503, text: 'laptop: retrying (CATALOG_UNAVAILABLE)\n' });

  // The old connections stay dead.
  relay.onRequest = undefined;
  await lake.run('DELETE FROM orders WHERE id < 10');
  await sinkWhen(({ snapshot_id }) => snapshot_id === 3);
  await until(async () => (await daemon.get('/readyz')).status === 200, 'readiness');
  expect(await dumpMirror()).toEqual(await lake.dump());
});

test('SIGTERM does not wait for a silent catalog', async () => {
  const { lake, relay, catalog } = await relayedLake('postgres');
  const daemon = pipelineOn(lake, { lake: { catalog, timeout: '1h' } }).start();
  await daemon.logged(/^Copied/);
  let isReadHeld = false;
  relay.onRequest = (chunk) => (isReadHeld ||= chunk.includes('REPEATABLE READ')) && never;
  await lake.run('DELETE FROM orders WHERE id = 1');
  await until(() => isReadHeld, 'a read to hang');
  expect(await daemon.kill()).toMatchObject({ code: 0 });
});

test('SIGTERM does not wait for a call that hangs in DuckDB', async () => {
  const { lake, relay, catalog } = await relayedLake('libpq');
  const daemon = pipelineOn(lake, { lake: { catalog, timeout: '1h' } }).start();
  await daemon.logged(/^Copied/);
  let isDuckdbHeld = false;
  relay.onRequest = (chunk) => {
    isDuckdbHeld ||= /BEGIN TRANSACTION|SELECT 1\0|COPY/.test(chunk.toString('latin1'));
    return isDuckdbHeld && never;
  };
  await lake.run('DELETE FROM orders WHERE id = 1');
  await until(() => isDuckdbHeld, "a call of DuckDB's to hang");
  const { code, signal } = await daemon.kill();
  expect(signal ?? code).toBe('execve' in process ? 0 : 'SIGTERM');
});

test.for(['libpq', 'quack'] as const)('retries add no hung calls, and those that end are freed (%s)', async (kind) => {
  const { relay, open } = await relayedLake(kind);
  const [lake, idle] = [await open(), await open()];
  const store = await openStore(lake);
  closeAfterTest(() => store.close());
  await store.list();
  vi.stubEnv('UV_THREADPOOL_SIZE', '16');
  onTestFinished(() => void vi.unstubAllEnvs());

  if (kind === 'libpq') holdStatements(relay);
  else relay.onRequest = () => never;
  const silence = { code: 'CATALOG_UNAVAILABLE', message: expect.stringMatching(/did not answer|read timeout/) };
  await Promise.all([lake.oldest(), store.list()].map((call) => expect(call).rejects.toMatchObject(silence)));
  const hung = hungCalls();
  expect(hung).toBe(kind === 'libpq' ? 1 : 2);
  await Promise.all([open(), store.list()].map((call) => expect(call).rejects.toMatchObject(silence)));
  expect(hungCalls()).toBe(hung);
  await Promise.all([lake.close(), idle.close()]);

  relay.onRequest = undefined;
  await store.list();
  vi.stubEnv('UV_THREADPOOL_SIZE', '1');
  await expect(open()).rejects.toMatchObject({ remedy: expect.stringContaining('Restart lakewake') });

  await relay.stop();
  await until(() => hungCalls() === 0, 'the hung calls to end');
  await relay.listen();
  expect(await (await open()).head()).toMatchObject({ id: 2 });
});

test('a slow read that brings rows is not cut off', async () => {
  const read = async (kind: Way, rows: number, query: string) => {
    const { relay, open } = await relayedLake(kind);
    const lake = await open();
    if (kind === 'quack') relay.onRequest = (chunk) => chunk.includes('POST') && sleep(100);
    const startedMs = performance.now();
    const count = lake.catalog.read(async (view) =>
      view.session.count(`SELECT count(i) FROM (${await view.relation(query)})`),
    );
    expect(await count).toBe(rows);
    expect(performance.now() - startedMs, 'the read must outlast the time-out').toBeGreaterThan(1500);
  };
  const napping = 'CASE WHEN i % 2000 = 0 THEN pg_sleep(0.1)::text END AS nap';
  await Promise.all([
    read('postgres', 36_000, `SELECT i, ${napping} FROM generate_series(1, 36000) i`),
    read('libpq', 36_000, `SELECT i, ${napping} FROM generate_series(1, 36000) i`),
    read('quack', 400_000, 'SELECT i FROM range(400000) r(i)'),
  ]);
});
