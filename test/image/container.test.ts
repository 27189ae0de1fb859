import { execFileSync } from 'node:child_process';
import { chownSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { replay, rowsOf } from '../kafka/support.js';
import { newDatabase } from '../postgres/support/database.js';
import { sharedKafka, uniquePrefix } from '../services/kafka.js';
import { readSettled } from '../services/kcat.js';
import { freePort } from '../services/ports.js';
import { closeAfterTest } from '../support/cleanup.js';
import { dumpMirror, scratchFolder, TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';
import { buildImage } from './buildah.js';
import { startPrometheus } from './prometheus.js';

/** The legends that each panel of the dashboard would show. */
async function legendsOf(query: Awaited<ReturnType<typeof startPrometheus>>) {
  const variables: Record<string, string> = { job: 'lakewake', sink: '.*', __rate_interval: '10s', __range: '1m' };
  const legends: Record<string, string[]> = {};
  for (const { title, targets } of JSON.parse(readFileSync('deploy/grafana/lakewake.json', 'utf8')).panels) {
    legends[title] = [];
    for (const { expr, instant, legendFormat } of targets) {
      const filled = expr.replace(/\$(\w+)/g, (_: string, name: string) => variables[name]);
      for (const { metric } of await query(filled, !!instant))
        legends[title].push(legendFormat.replace(/{{(\w+)}}/g, (_: string, label: string) => metric[label]));
    }
    legends[title].sort();
  }
  return legends;
}

test('the image feeds three sinks as its own user, is healthy, and stops cleanly', { timeout: 1_200_000 }, async () => {
  const image = await buildImage();
  const [lake, database, brokers] = await Promise.all([TestLake.create('postgres'), newDatabase(), sharedKafka()]);
  await lake.run(`CREATE TABLE orders AS SELECT i::INT AS id, 'new' AS status FROM range(100) r(i)`);
  execFileSync('chmod', ['-R', 'a+rX', lake.folder]);
  const [data, name, address] = [scratchFolder(), uniquePrefix(), `127.0.0.1:${await freePort()}`];
  chownSync(data, 1000, 0);
  const sinks = {
    app: { type: 'postgres', url: database.url },
    events: { type: 'kafka', brokers },
    laptop: { type: 'duckdb', path: 'mirror.duckdb' },
  };
  const tables = [{ match: '*.*', key: ['id'] }];
  writeFileSync(join(data, 'lakewake.yaml'), JSON.stringify({ name, lake: { catalog: lake.catalog }, tables, sinks }));
  const options = [
    ...['--volume', `${data}:/data`, '--volume', `${lake.folder}:${lake.folder}:ro`],
    // The extensions must be inside the image.
    ...['--env', `LAKEWAKE_HTTP_LISTEN=${address}`, '--env', 'LAKEWAKE_EXTENSIONS=/nowhere'],
  ];
  const { Entrypoint, Cmd, Healthcheck } = image.config;
  const inside = (...command: string[]) => image.start(options, command).exited;
  const isHealthy = async () => (await inside(...Healthcheck.Test.slice(1))).code === 0;

  expect(await inside('id', '-u')).toMatchObject({ stdout: '1000\n' });
  expect((await inside('touch', '/opt/lakewake/dist/index.js')).stderr).toContain('Permission denied');
  expect(await inside(...Entrypoint, 'check')).toMatchObject({ code: 0, stdout: expect.stringContaining('Ready') });
  expect(await isHealthy()).toBe(false);

  // buildah does not pass a signal on, so the process says who it is.
  const daemon = image.start(options, ['sh', '-c', 'echo $$; exec "$@"', 'sh', ...Entrypoint, ...Cmd]);
  const isOver = () => daemon.child.exitCode !== null;
  await until(() => daemon.stdout.includes('\n') || isOver(), 'the container to start');
  expect(daemon.stdout, daemon.stderr).toMatch(/^[1-9]\d*\n/);
  const pid = parseInt(daemon.stdout);
  closeAfterTest(() => isOver() || process.kill(pid, 'SIGKILL'));
  const caughtUp = async () => {
    const atHead = new RegExp(`^lakewake_sink_snapshot_id{.*} ${await lake.head()}$`, 'gm');
    await until(async () => {
      expect(isOver(), daemon.stderr).toBe(false);
      const reply = await fetch(`http://${address}/metrics`).catch(() => undefined);
      return (await reply?.text())?.match(atHead)?.length === 3;
    }, 'three sinks to catch up');
  };
  await caughtUp();
  expect(await isHealthy()).toBe(true);

  const query = await startPrometheus(address);
  await until(async () => (await query('rate(lakewake_events_total[10s])', true)).length, 'two scrapes');
  await lake.run(`UPDATE orders SET status = 'paid' WHERE id < 50`, 'DELETE FROM orders WHERE id = 99');
  await lake.run('CREATE TABLE later AS SELECT 1 AS id');
  await caughtUp();
  await until(async () => (await legendsOf(query))['Reconciled tables'].length >= 2, 'the next scrape');
  const legends = await legendsOf(query);
  expect(legends).toMatchObject({
    State: ['app: running', 'events: running', 'laptop: running'],
    Lag: Object.keys(sinks),
    'Reconciled tables': ['app new-table', 'laptop new-table'],
  });
  expect(Object.values(legends).flat().join()).not.toContain('undefined');
  const empty = Object.keys(legends).filter((title) => !legends[title].length);
  expect(empty).toEqual(['Errors', 'Held tables', 'Lag of held tables', 'Retries']);

  process.kill(pid, 'SIGTERM');
  expect(await daemon.exited).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/"level":[45]0/) });
  expect(await isHealthy()).toBe(false);
  const mirror = join(data, 'mirror.duckdb');
  expect([statSync(mirror).uid, await dumpMirror(mirror)]).toEqual([1000, await lake.dump()]);
  const rows = await rowsOf(lake, 'orders');
  expect((await database.rows('TABLE orders')).map((row) => JSON.stringify(row)).sort()).toEqual(rows);
  expect(replay(await readSettled(brokers, `${name}.main.orders`))).toEqual(rows);
  const { code, stdout } = await inside(...Entrypoint, 'verify');
  expect([code, stdout.match(/main.orders: equal/g)?.length]).toEqual([0, 3]);
});
