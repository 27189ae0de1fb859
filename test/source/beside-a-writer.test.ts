import { join } from 'node:path';
import { expect, test } from 'vitest';
import { jsonLines, lakewake, startLakewake, startProcess } from '../support/cli.js';
import { CATALOG_KINDS, dumpMirror, TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';

const COMMITS = 500;

test.each(CATALOG_KINDS)('%s: no commit of a writer fails, and a daemon killed on the way ends equal', async (kind) => {
  const lake = await TestLake.create(kind);
  await lake.run('CREATE TABLE orders (id INTEGER, v INTEGER)');
  lake.close();
  const options = { cwd: lake.folder };
  const catalog = lake.catalog.replace(`${lake.folder}/`, '');
  const start = () => startLakewake(['run', '--lake', catalog, '--to', 'mirror.duckdb'], options);
  const reached = async () =>
    JSON.parse((await lakewake(['status', '--lake', catalog, '--json'], options)).stdout).sinks[0].snapshot_id;

  const first = start();
  await until(() => first.stderr.includes('Copied a table'), 'the first copy');
  const writer = startProcess(process.execPath, ['test/support/outside-writer.js', lake.attachSql, String(COMMITS)]);
  const committed = () => writer.stdout.split('\n').length - 1;
  await until(() => committed() >= COMMITS / 3 || writer.child.exitCode !== null, 'a third of the commits');
  await until(async () => (await reached()) > 1, 'the daemon to follow');
  await first.kill('SIGKILL');
  const second = start();
  expect(await writer.exited).toMatchObject({ code: 0, stderr: '' });
  expect(committed()).toBe(COMMITS);

  await lake.reopen();
  const head = await lake.head();
  await until(async () => (await reached()) === head, 'the daemon to catch up');
  expect((await second.kill()).code).toBe(0);
  expect(await dumpMirror(join(lake.folder, 'mirror.duckdb'))).toEqual(await lake.dump());
  expect(jsonLines(second.stderr).filter(({ msg }) => /Reconcil/.test(msg))).toEqual([]);
});
