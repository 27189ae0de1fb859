import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { freePort } from '../services/ports.js';
import { until } from '../support/wait.js';
import { shop } from './pipeline.js';

const mirror = (name: string) => ({ type: 'duckdb', path: `${name}.duckdb` });

test('SIGHUP takes up new settings, and keeps the old ones if the new are wrong', async () => {
  const { lake, start, configure, sinkWhen, dumpMirror } = await shop();
  const daemon = start();
  await sinkWhen(({ snapshot_id }) => snapshot_id === 2);
  const refusals = () => daemon.logs().filter(({ msg }) => msg.startsWith('Keeping the old settings'));
  const port = await freePort();
  const squatter = createServer().listen(port, '127.0.0.1');
  onTestFinished(() => void squatter.close());

  for (const [code, spoil] of [
    ['SETTINGS_INVALID', () => writeFileSync(join(lake.folder, 'lakewake.yaml'), 'sinks: [')],
    ['SETTINGS_INVALID', () => configure({ tables: [{ match: 'orders', exclude_columns: 'typo' }] })],
    ['CATALOG_MISSING', () => configure({ lake: 'sqlite:typo.sqlite' })],
    [
      'SETTINGS_INVALID',
      () => configure({ sinks: { laptop: mirror('mirror'), app: { type: 'postgres', url: 'sslmod=require' } } }),
    ],
    ['LISTEN_FAILED', () => configure({ http: { listen: `127.0.0.1:${port}` } })],
  ] as const) {
    const before = refusals().length;
    spoil();
    daemon.child.kill('SIGHUP');
    expect(await until(() => refusals()[before], code)).toMatchObject({ code });
  }
  configure({ sinks: { laptop: mirror('mirror'), second: mirror('second') } });
  await lake.run('DELETE FROM orders WHERE id < 10');
  await sinkWhen(({ snapshot_id }) => snapshot_id === 3);

  daemon.child.kill('SIGHUP');
  await sinkWhen(({ snapshot_id }) => snapshot_id === 3, 'second');
  await lake.run('DELETE FROM orders WHERE id < 20');
  await sinkWhen(({ snapshot_id }) => snapshot_id === 4);
  expect((await daemon.kill()).code).toBe(0);
  expect(await dumpMirror()).toEqual(await lake.dump());
});

test('a sink that stops after a reload does not bring back settings that exclude less', async () => {
  const { lake, start, configure, dumpMirror } = await shop();
  const daemon = start();
  await daemon.logged(/^Copied/);
  configure({ tables: [{ match: '*.*', exclude_columns: 'note' }] });
  daemon.child.kill('SIGHUP');
  await daemon.logged(/excluded columns changed/);
  await lake.run('CREATE TABLE blocked (note VARCHAR)');
  expect((await daemon.exited).code).toBe(2);
  expect((await dumpMirror())['main.orders'].columns).toEqual(['id BIGINT']);
});
