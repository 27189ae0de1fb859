import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ensureProgram } from '../services/packages.js';
import { query } from '../services/postgres.js';
import { startProcess } from '../support/cli.js';
import { withDuckdbFile } from '../support/lake.js';
import { until } from '../support/wait.js';
import { catalogUrl, shop } from './pipeline.js';

const tamper = (mirror: string, sql: string) => withDuckdbFile(mirror, (db) => db.run(sql), 'READ_WRITE');

test('a running daemon is paused, resynced, resumed and forgotten, and each command leaves a record', async () => {
  const { lake, start, ok, status, sinkWhen, mirror, dumpMirror } = await shop('postgres');
  const daemon = start();
  await sinkWhen(({ snapshot_id }) => snapshot_id === 2);
  expect(await ok('pause')).toContain('paused at snapshot 2');
  await lake.run('DELETE FROM orders WHERE id < 10');
  await tamper(mirror, `UPDATE orders SET note = 'edited' WHERE id = 50`);
  expect(await ok('resync', 'ORDERS')).toContain('waits for `lakewake resume`');
  expect(await ok('status')).toMatch(/laptop +paused +2 +1 snapshot[^]*lakewake resume[^]*resync main.orders/);

  await ok('resume');
  await sinkWhen(({ pending, lag_snapshots }) => !pending && !lag_snapshots);
  expect(await dumpMirror()).toEqual(await lake.dump());

  await ok('forget');
  expect(await daemon.exited).toMatchObject({ code: 0, stderr: expect.stringContaining('forgotten') });
  expect(await query(catalogUrl(lake), 'SELECT FROM lakewake_offsets')).toEqual([]);
  const { commands, oldest_needed_snapshot_id } = await status();
  expect(commands.map(({ command }) => command)).toEqual(['forget', 'resume', 'resync', 'pause']);
  expect([oldest_needed_snapshot_id, await lake.head()]).toEqual([null, 3]);
});

test('with no daemon, a pause lasts and a rewind waits for the next run', async () => {
  const { lake, ok, cli, status, dumpMirror } = await shop('duckdb');
  const atFirst = await lake.dump();
  await ok('run', '--once');
  await lake.run('DELETE FROM orders WHERE id < 10');
  await ok('pause');
  await ok('run', '--once');
  expect(await cli('rewind', '3')).toMatchObject({ code: 2, stderr: expect.stringContaining('is at snapshot 2') });
  await ok('resume');
  await ok('run', '--once');

  for (const command of [['rewind', '2'], ['resync'], ['forget']]) {
    expect(await ok(...command, '--dry-run')).toContain('would');
  }
  expect(await status()).toMatchObject({ sinks: [{ snapshot_id: 3, pending: null }], commands: { length: 2 } });

  await ok('rewind', '2');
  expect(await status()).toMatchObject({ oldest_needed_snapshot_id: 2, newest_removable_snapshot_id: 1 });
  await ok('run', '--until', '2');
  expect(await dumpMirror()).toEqual(atFirst);
  await ok('run', '--once');
  expect(await dumpMirror()).toEqual(await lake.dump());
});

test('a sink that left the settings holds expiry back until it is forgotten', async () => {
  const { lake, ok, cli, status, configure } = await shop();
  await ok('run', '--once');
  await lake.run('DELETE FROM orders WHERE id < 10');
  configure({ sinks: { other: { type: 'duckdb', path: 'other.duckdb' } } });
  await ok('run', '--once');
  expect(await status()).toMatchObject({ oldest_needed_snapshot_id: 2, needed_by: [{ sink: 'laptop' }] });

  const refusals = await Promise.all([
    cli('forget', '--sink', 'laptp'),
    cli('forget', '--lake', lake.catalog),
    cli('resync', 'oders'),
    cli('rewind', '99'),
  ]);
  expect(refusals.map(({ code }) => code)).toEqual([2, 2, 2, 2]);
  expect(refusals.map(({ stderr }) => stderr).join()).toMatch(/mean laptop[^]*several[^]*mean orders[^]*0 to 3/);

  await ok('forget', '--sink', 'laptop');
  expect(await status()).toMatchObject({ oldest_needed_snapshot_id: 3, sinks: [{ sink: 'other' }] });
});

test('with `offsets: none` nothing is kept beside the lake, and commands say what they can do', async () => {
  const { lake, ok, cli, status, mirror, dumpMirror } = await shop('sqlite', { offsets: 'none' });
  await ok('run', '--once');
  expect(await cli('pause')).toMatchObject({ code: 2, stderr: expect.stringContaining('OFFSETS_DISABLED') });
  await tamper(mirror, 'DELETE FROM orders');
  expect(await ok('resync')).toContain('the resync is done');
  expect(await dumpMirror()).toEqual(await lake.dump());
  await ok('rewind', '1');
  expect((await status()).sinks).toMatchObject([{ state: 'unknown', snapshot_id: 1, lag_snapshots: 1 }]);
  expect(existsSync(`${lake.folder}/lake.sqlite.lakewake`)).toBe(false);
});

test('on a terminal, resync asks before it acts on several sinks', async () => {
  const sinks = Object.fromEntries(['a', 'b'].map((name) => [name, { type: 'duckdb', path: `${name}.duckdb` }]));
  const { lake, status } = await shop('sqlite-wal', { sinks });
  const python = await ensureProgram('python3');
  const onTerminal = (...args: string[]) => {
    const withPty = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';
    return startProcess(python, ['-c', withPty, process.execPath, process.env.LAKEWAKE_TEST_BIN!, ...args], {
      cwd: lake.folder,
    });
  };
  for (const [answer, code, commands] of [
    ['', 2, 0],
    ['y', 0, 2],
  ] as const) {
    const asking = onTerminal('resync');
    await until(() => asking.stdout.includes('every one of a, b. Go on?'));
    asking.child.stdin.write(`${answer}\n`);
    expect((await asking.exited).code).toBe(code);
    expect((await status()).commands).toHaveLength(commands);
  }
  for (const flags of [['--yes'], ['--sink', 'a']]) expect((await onTerminal('resync', ...flags).exited).code).toBe(0);
});
