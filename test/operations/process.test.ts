import { execFileSync } from 'node:child_process';
import { closeSync, existsSync, mkdirSync, openSync, readdirSync, renameSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { Liveness } from '../../src/daemon/liveness.js';
import { closeAfterTest } from '../support/cleanup.js';
import { lakewake, startLakewake } from '../support/cli.js';
import { scratchFolder } from '../support/lake.js';
import { until } from '../support/wait.js';
import { shop } from './pipeline.js';

test('/healthz fails while a DuckDB write is stuck, and passes again when it moves', async () => {
  const { lake, ok, start, sinkWhen } = await shop('sqlite-wal', {
    http: { listen: '127.0.0.1:0', stuck_after: '2s' },
  });
  await ok('run', '--once');
  const folder = join(lake.folder, 'data/main/orders');
  const known = readdirSync(folder);
  await lake.run(`INSERT INTO orders SELECT range, 'new' FROM range(100, 200)`);
  const file = join(
    folder,
    readdirSync(folder).find((name) => !known.includes(name))!,
  );
  // To open a pipe that nobody writes is to wait for ever, as on a dead mount.
  renameSync(file, `${file}.kept`);
  execFileSync('mkfifo', [file]);
  const daemon = start();
  await daemon.logged(/^Following/);
  await until(async () => (await daemon.get('/healthz')).text === 'laptop: stuck\n', '/healthz to fail');
  expect((await daemon.get('/healthz')).status).toBe(503);

  renameSync(file, `${file}.pipe`);
  renameSync(`${file}.kept`, file);
  closeSync(openSync(`${file}.pipe`, 'w'));
  await sinkWhen(({ snapshot_id }) => snapshot_id === 3);
  expect((await daemon.get('/healthz')).status).toBe(200);
});

test('work is silent from its last sign of life, and waiting is no work', async () => {
  vi.useFakeTimers();
  closeAfterTest(() => vi.useRealTimers());
  let activity = 'a';
  const liveness = new Liveness(() => activity);
  const silenceAfter = (ms: number) => (vi.advanceTimersByTime(ms), liveness.silentForMs);
  expect(silenceAfter(10)).toBe(0);
  await liveness.during(async () => {
    expect([silenceAfter(10), silenceAfter(10)]).toEqual([10, 20]);
    activity = 'b';
    expect([silenceAfter(10), silenceAfter(10)]).toEqual([0, 10]);
    liveness.sign();
    expect(silenceAfter(5)).toBe(5);
  });
  expect(silenceAfter(10)).toBe(0);
});

test("the next command removes a killed daemon's temporary folders, and no one else's", async () => {
  const { lake } = await shop();
  const options = { cwd: lake.folder, env: { TMPDIR: scratchFolder() } };
  const folders = () => readdirSync(options.env.TMPDIR).sort();
  const others = ['lakewake-backup', 'lakewake-demo-kept'];
  for (const name of others) mkdirSync(join(options.env.TMPDIR, name, 'owner'), { recursive: true });
  const daemon = startLakewake(['run'], options);
  await until(() => daemon.stderr.includes('Copied a table'));
  const inUse = folders();
  expect(inUse.length).toBeGreaterThan(others.length);
  daemon.child.kill('SIGSTOP');
  await lakewake(['status'], options);
  expect(folders()).toEqual(inUse);
  await daemon.kill('SIGKILL');
  expect(folders()).toEqual(inUse);
  await lakewake(['status'], options);
  expect(folders()).toEqual(others);
});

test('a catalog has one offset store however it is reached, and takes in one that lay beside a link', async () => {
  const { lake, ok, configure, status } = await shop();
  await ok('run', '--once');
  await ok('pause');
  const [catalog, link] = [join(lake.folder, 'lake.sqlite'), join(scratchFolder(), 'link.sqlite')];
  symlinkSync(catalog, link);
  renameSync(`${catalog}.lakewake`, `${link}.lakewake`);
  for (const path of [link, catalog]) {
    configure({ lake: `sqlite:${path}` });
    const sinks = [{ state: 'paused', snapshot_id: 2 }];
    expect(await status()).toMatchObject({ sinks, oldest_needed_snapshot_id: 2, commands: [{ command: 'pause' }] });
  }
  configure({ lake: `sqlite:${link}` });
  await ok('resume');
  expect(existsSync(`${link}.lakewake`)).toBe(false);
});
