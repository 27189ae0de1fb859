import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { query, sharedPostgres } from '../services/postgres.js';
import { Relay } from '../services/relay.js';
import { closeAfterTest } from '../support/cleanup.js';
import { withDuckdbFile } from '../support/lake.js';
import { until } from '../support/wait.js';
import { catalogUrl, shop } from './pipeline.js';

const http = { listen: '127.0.0.1:0' };
const heldBy = (daemon: { child: { pid?: number } }) => (sink: { instance: string | null; state: string }) =>
  sink.state === 'running' && sink.instance?.startsWith(`process ${daemon.child.pid} `);

/** The same database behind a relay that can be cut, with a password to look for in the output. */
async function relayed(databaseUrl: string) {
  const url = new URL(databaseUrl);
  const relay = await Relay.start(url.hostname, Number(url.port));
  closeAfterTest(() => relay.stop());
  url.host = `127.0.0.1:${relay.port}`;
  url.password ||= 'hush-hush';
  return { relay, url: url.href, password: url.password };
}

test('a clean stop hands over, and so does a death on this host, without waiting out the lease', async () => {
  const { lake, start, sinkWhen, dumpMirror } = await shop('sqlite-wal', { lease: '1h' });
  const first = start();
  await sinkWhen(heldBy(first));
  const second = start();
  await second.logged(/^Standing by/);
  expect((await first.kill()).code).toBe(0);
  await sinkWhen(heldBy(second));
  await second.kill('SIGKILL');
  await lake.run('DELETE FROM orders WHERE id < 10');
  await sinkWhen(({ state }) => state === 'down');
  expect((await start('--once').exited).code).toBe(0);
  expect(await dumpMirror()).toEqual(await lake.dump());
});

test('a frozen instance is taken over, and stands by when it wakes', async () => {
  const url = await (await sharedPostgres()).createDatabase();
  const settings = { lease: '3s', sinks: { app: { type: 'postgres', url, mode: 'changelog' } } };
  const { lake, start, sinkWhen, cli, configure } = await shop('postgres', settings);
  const frozen = start();
  await sinkWhen(({ snapshot_id }) => snapshot_id === 2, 'app');
  frozen.child.kill('SIGSTOP');
  // The heir's own lease is long, so that a slow machine cannot hand it back.
  configure({ lease: '1h' });
  const heir = start();
  await lake.run('DELETE FROM orders WHERE id < 10');
  await sinkWhen((sink) => heldBy(heir)(sink) && sink.snapshot_id === 3, 'app');
  frozen.child.kill('SIGCONT');
  await frozen.logged(/^Standing by/);
  expect(await query(url, 'SELECT count(*)::int FROM _lakewake.changelog')).toEqual([{ count: 110 }]);

  configure({ lease: '200ms' });
  expect(await cli('run', '--once')).toMatchObject({ code: 1, stderr: expect.stringContaining('LEASE_HELD') });
});

test('an idle daemon adds no snapshot and changes no table of the catalog', async () => {
  const { lake, start, sinkWhen } = await shop('postgres', { lease: '1s' });
  const url = catalogUrl(lake);
  const catalog = () =>
    query(
      url,
      `SELECT tablename, query_to_xml(format('SELECT xmin, * FROM %I', tablename), true, false, '')::text
       FROM pg_tables WHERE tablename LIKE 'ducklake%' ORDER BY 1`,
    );
  const before = await catalog();
  const daemon = start();
  await sinkWhen(({ snapshot_id }) => snapshot_id === 2);
  const renewals = new Set();
  await until(
    async () => renewals.add((await query(url, 'SELECT revision FROM lakewake_offsets'))[0].revision).size > 5,
  );
  await daemon.kill();
  expect(before.length).toBeGreaterThan(10);
  expect(await catalog()).toEqual(before);
});

test('a sink that is down shows in lag and readiness, leaves the rest going, and recovers', async () => {
  const { relay, url, password } = await relayed(await (await sharedPostgres()).createDatabase());
  const sinks = { laptop: { type: 'duckdb', path: 'mirror.duckdb' }, app: { type: 'postgres', url } };
  const { lake, start, ok } = await shop('sqlite-wal', { http, sinks });
  await lake.run(`CALL lake.set_option('expire_older_than', '2 seconds')`);
  const daemon = start();
  const when = (test: (metrics: Record<string, number>) => unknown) =>
    until(() => daemon.metrics().then((metrics) => (test(metrics) ? metrics : undefined)), String(test));
  const caughtUp = (metrics: Record<string, number>) =>
    Object.keys(sinks).every((sink) => metrics[`lakewake_lag_seconds{sink="${sink}"}`] === 0);
  await when(caughtUp);
  await until(async () => (await daemon.get('/readyz')).status === 200);

  await relay.stop();
  await lake.run(`INSERT INTO orders VALUES (1000, 'private cell')`);
  const down = await when(
    (metrics) =>
      metrics['lakewake_lag_seconds{sink="app"}'] > 1 &&
      metrics['lakewake_retries_total{sink="app",code="SINK_UNAVAILABLE"}'] > 2 &&
      metrics['lakewake_lag_seconds{sink="laptop"}'] === 0,
  );
  expect(down).toMatchObject({
    'lakewake_lag_snapshots{sink="app"}': 1,
    'lakewake_sink_state{sink="app",state="retrying"}': 1,
    'lakewake_events_total{sink="laptop",table="main.orders",op="c"}': 1,
    'lakewake_events_total{sink="laptop",table="main.orders",op="r"}': 100,
    // Nothing has counted these yet.
    'lakewake_events_total{sink="laptop",table="main.orders",op="d"}': 0,
    'lakewake_retries_total{sink="laptop",code="SINK_BUSY"}': 0,
    'lakewake_reconciles_total{sink="laptop",reason="diverged"}': 0,
    lakewake_oldest_needed_snapshot_id: 2,
  });
  expect((await daemon.get('/healthz')).status).toBe(200);
  expect(await daemon.get('/readyz')).toEqual({ status: 503, text: 'app: retrying (SINK_UNAVAILABLE)\n' });
  await daemon.logged(/nears the lake's expire_older_than/);
  const shown = await until(() => ok('status').then((text) => /app: failing since/.test(text) && text));
  expect(shown).toMatch(/SINK_UNAVAILABLE[^]*expire_older_than[^]*may remove: 1/);
  const served = (await daemon.get('/status')).text + (await daemon.get('/metrics')).text;
  expect(daemon.logs().filter(({ code }) => code === 'SINK_UNAVAILABLE').length).toBeLessThan(3);

  await relay.listen();
  await when(caughtUp);
  for (const secret of [password, 'private cell']) expect(served + shown + daemon.stderr).not.toContain(secret);
  expect([(await daemon.get('/nothing')).status, (await daemon.get('/status', { method: 'POST' })).status]).toEqual([
    404, 405,
  ]);

  // Every metric that the alerts, the dashboard and the manual name is real, and the manual names them all.
  const namesIn = (text: string) =>
    new Set(text.match(/\blakewake_[a-z_]+/g)?.map((name) => name.replace(/_(bucket|sum|count)$/, '')));
  const real = namesIn(served.slice(served.indexOf('# HELP')));
  expect(namesIn(readFileSync('docs/monitoring.md', 'utf8'))).toEqual(real);
  for (const file of ['deploy/prometheus/alerts.yaml', 'deploy/grafana/lakewake.json']) {
    expect([...real]).toEqual(expect.arrayContaining([...namesIn(readFileSync(file, 'utf8'))]));
  }
});

test('a catalog that is away, at the start or later, is waited for', async () => {
  const { lake, start, configure, dumpMirror } = await shop('postgres', { http, lease: '1s' });
  const { relay, url } = await relayed(catalogUrl(lake));
  configure({ lake: { catalog: `postgres:${url}` } });
  await relay.stop();
  const daemon = start();
  for (const snapshot of [3, 4]) {
    await until(async () => (await daemon.get('/readyz')).text.includes('retrying'));
    expect([(await daemon.metrics()).lakewake_catalog_up, (await daemon.get('/healthz')).status]).toEqual([0, 200]);
    await lake.run(`DELETE FROM orders WHERE id = ${snapshot}`);
    await relay.listen();
    await until(async () => (await daemon.metrics())['lakewake_sink_snapshot_id{sink="laptop"}'] === snapshot);
    await relay.stop();
  }
  expect((await daemon.kill()).code).toBe(0);
  expect(await dumpMirror()).toEqual(await lake.dump());
});

test('with `http` a daemon outlives its stopped sink, and `resume` makes it try again', async () => {
  const { lake, start, cli, ok, mirror, sinkWhen, configure, dumpMirror } = await shop();
  const edit = (sql: string) => withDuckdbFile(mirror, (db) => db.run(sql), 'READ_WRITE');
  await edit('CREATE TABLE orders (mine INT)');
  expect(await cli('run')).toMatchObject({ code: 1, stderr: expect.stringContaining('SINK_TABLE_EXISTS') });
  const { last_error } = await sinkWhen(({ state }) => state === 'stopped');

  configure({ http });
  const daemon = start();
  await daemon.logged(/has stopped/);
  expect(await sinkWhen(({ state }) => state === 'stopped')).toMatchObject({ last_error });
  configure({ http: { listen: (await daemon.logged(/^Serving/)).address } });
  expect(await cli('run')).toMatchObject({ code: 1, stderr: expect.stringContaining('LISTEN_FAILED') });

  await edit('DROP TABLE orders');
  await ok('resume');
  await sinkWhen(({ state, last_error }) => state === 'running' && !last_error);
  expect((await daemon.kill()).code).toBe(0);
  expect(await dumpMirror()).toEqual(await lake.dump());
});

test('a missing catalog ends the daemon with 2, even with `http`, and creates nothing', async () => {
  const { lake, cli } = await shop('sqlite', { http, lake: { catalog: 'sqlite:typo.sqlite' } });
  const before = readdirSync(lake.folder);
  expect(await cli('run')).toMatchObject({ code: 2, stderr: expect.stringContaining('CATALOG_MISSING') });
  expect(readdirSync(lake.folder)).toEqual(before);
});

test('an interrupted `run --once` does not exit 0', async () => {
  const { relay, url } = await relayed(await (await sharedPostgres()).createDatabase());
  const { start } = await shop('sqlite-wal', { sinks: { app: { type: 'postgres', url } } });
  relay.onRequest = () => new Promise(() => {});
  const once = start('--once');
  await until(() => relay.accepted > 0);
  expect(await once.kill()).toMatchObject({ code: 130, stderr: expect.stringContaining('Interrupted before') });
});

test("a sink that is behind the lake's copy of its offset says why, unless it was rewound", async () => {
  const { lake, cli, ok, mirror, dumpMirror } = await shop();
  await ok('run', '--once');
  copyFileSync(mirror, `${mirror}.backup`);
  await lake.run('DELETE FROM orders WHERE id < 10');
  await ok('run', '--once');
  copyFileSync(`${mirror}.backup`, mirror);
  expect((await cli('run', '--once')).stderr).toMatch(
    /at snapshot 2, and the lake records that it had reached 3.*backup/,
  );
  await ok('rewind', '2', '--wait');
  expect((await cli('run', '--once')).stderr).not.toContain('the lake records');
  expect(await dumpMirror()).toEqual(await lake.dump());
});

test('the connections to a Postgres catalog are one for each sink and three more, through errors too', async () => {
  const sinks = Object.fromEntries(['a', 'b'].map((name) => [name, { type: 'duckdb', path: `${name}.duckdb` }]));
  const { lake, start, configure } = await shop('postgres', { http, sinks, lease: '1s' });
  const { relay, url } = await relayed(catalogUrl(lake));
  configure({ lake: `postgres:${url}` });
  const daemon = start();
  for (let snapshot = 3; snapshot < 9; snapshot++) {
    await lake.run(`DELETE FROM orders WHERE id = ${snapshot}`);
    await until(async () => (await daemon.metrics())['lakewake_sink_snapshot_id{sink="b"}'] === snapshot);
    await until(() => relay.open <= 5, 'at most five connections');
    // Each of these makes a query fail on a connection that stays open.
    await query(
      catalogUrl(lake),
      'ALTER TABLE ducklake_snapshot_changes RENAME TO away; ALTER TABLE lakewake_offsets RENAME record TO away',
    );
    const accepted = relay.accepted;
    await until(() => relay.accepted > accepted + 2);
    await query(
      catalogUrl(lake),
      'ALTER TABLE away RENAME TO ducklake_snapshot_changes; ALTER TABLE lakewake_offsets RENAME away TO record',
    );
  }
  expect(relay.accepted).toBeGreaterThan(20);
});
