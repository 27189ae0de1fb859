import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createProgram } from '../../src/cli/main.js';
import { parsePoint } from '../../src/cli/point.js';
import { describeWork } from '../../src/cli/terminal/progress.js';
import { jsonLines, lakewake, startLakewake, startProcess } from '../support/cli.js';
import { dumpMirror, scratchFolder, TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';

test.each([
  ['42', 42],
  ['90s', '2024-02-29T11:58:30.000Z'],
  ['1h30m', '2024-02-29T10:30:00.000Z'],
  ['2024-02-29', '2024-02-29T00:00:00.000Z'],
  ['2024-02-29 01:02:03 UTC', '2024-02-29T01:02:03.000Z'],
  ['2024-02-29 01:02:03.456789+02', '2024-02-28T23:02:03.456Z'],
  ['2024-02-29T01:02-0530', '2024-02-29T06:32:00.000Z'],
])('the point %s', (text, expected) => {
  const point = parsePoint(text, Date.parse('2024-02-29T12:00:00Z'));
  expect(point instanceof Date ? point.toISOString() : point).toBe(expected);
});

test.each(['', '-1', '1.5', '2 fortnights', '01/02/2024', '2023-02-29', '2024-01-01T25:00', '9'.repeat(20)])(
  '%j is no point',
  (text) => {
    expect(() => parsePoint(text)).toThrow(/no point/);
  },
);

test('progress tells the share done and the time left', () => {
  const work = { verb: 'copying', rows: 2_000_000, rowsDone: 500_000, startedMs: 0, reportedMs: 30_000 } as const;
  expect(describeWork('app', work, 35_000)).toBe('app: copying 2,000,000 rows ████░░░░░░░░░░░░ 25%, about 1m 25s left');
  expect(describeWork('app', { ...work, rowsDone: 0 }, 3000)).toBe('app: copying 2,000,000 rows, 3s so far');
});

test('the manual names every command and flag', () => {
  const manual = readFileSync('docs/commands.md', 'utf8');
  const names = createProgram().commands.flatMap((command) => [
    command.name(),
    ...command.options.map(({ long }) => long!),
  ]);
  expect(names).toContain('--force');
  expect(names.filter((name) => !new RegExp(`[\`\\s[]${name}\\b`).test(manual))).toEqual([]);
});

test('wrong usage exits 2 with a message and no stack trace, secret or new file', async () => {
  const cwd = scratchFolder();
  const typo = await lakewake(['tial'], { cwd });
  expect(typo).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('Did you mean tail?') });

  const missing = await lakewake(['run', '--lake', 'sqlite:absent.sqlite', '--to', 'm.duckdb'], { cwd });
  expect(missing).toMatchObject({ code: 2, stdout: '' });
  expect(jsonLines(missing.stderr).at(-1)).toMatchObject({
    level: 50,
    code: 'CATALOG_MISSING',
    remedy: expect.any(String),
  });

  const readable = await lakewake(['log', '--log-format', 'text', '--config', 'postgres://me:hunter22@db/x'], { cwd });
  expect(readable.stderr).toMatch(
    /^Error \[USAGE\] The settings file postgres:\/\/me:\*\*\*@db\/x does not exist\.\n {2}Check .*\n$/,
  );
  expect(readdirSync(cwd)).toEqual([]);
});

test('run --to follows until SIGTERM, exits 0, and goes on under another spelling of the path', async () => {
  const lake = await TestLake.create('sqlite');
  await lake.run('CREATE TABLE t AS SELECT 1 AS id');
  const daemon = startLakewake(['run', '--lake', 'sqlite:lake.sqlite', '--to', 'mirror.duckdb'], { cwd: lake.folder });
  await until(() => daemon.stderr.includes('Copied a table'), 'the first copy');
  expect(await daemon.kill('SIGTERM')).toMatchObject({ code: 0, stdout: '' });

  await lake.run('INSERT INTO t VALUES (2)');
  const path = join(lake.folder, 'mirror.duckdb');
  const env = { LAKEWAKE_LAKE: lake.catalog, LAKEWAKE_TO: path, LAKEWAKE_LOG_LEVEL: 'debug' };
  const again = await lakewake(['run', '--once'], { cwd: scratchFolder(), env });
  expect(again.code, again.stderr).toBe(0);
  expect(await dumpMirror(path)).toEqual(await lake.dump());
  const sinks = jsonLines(daemon.stderr + again.stderr).flatMap(({ sink }) => sink ?? []);
  expect([...new Set(sinks)]).toEqual([expect.stringMatching(/^mirror-/)]);
  expect(again.stderr).toContain('Delivered a batch');
});

test('a second signal ends a command that does not stop', async () => {
  const signals = join(process.env.LAKEWAKE_TEST_BIN!, '../signals.js');
  const script = `const { stopSignal } = await import(${JSON.stringify(signals)});
    stopSignal().onabort = () => console.log('stopping');
    setInterval(() => console.log('alive'), 50);`;
  const stuck = startProcess(process.execPath, ['--input-type=module', '-e', script]);
  await until(() => stuck.stdout, 'it to start');
  stuck.child.kill('SIGINT');
  await until(() => /stopping\n(alive\n){6}/.test(stuck.stdout), 'it to outlive the first signal');
  expect(await stuck.kill('SIGTERM')).toMatchObject({ signal: 'SIGTERM' });
});
