import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { readStatus } from '../../src/admin/status.js';
import { verify } from '../../src/admin/verify.js';
import { defineSettings } from '../../src/config/library.js';
import { run } from '../../src/daemon/run.js';
import { silentLogger } from '../../src/util/logger.js';
import { lakeAndDatabase } from '../postgres/support/pipeline.js';
import { dumpMirror, TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';

const options = { log: silentLogger };
const pruning = { ...options, repair: true, prune: true };
const create = (...names: string[]) => names.map((name) => `CREATE TABLE ${name} AS SELECT 1 AS id`);

test('a running instance prunes only what it does not follow, and goes on past a refusal', async () => {
  const { lake, database } = await lakeAndDatabase(...create('a', 'b', 'kept', 'viewed'));
  const sinks = { app: { type: 'postgres' as const, url: database.url, on_drop: 'keep' } };
  const selecting = (...tables: string[]) =>
    defineSettings({ lake: lake.catalog, poll_interval: '20ms', tables, sinks });
  await run(selecting('*'), { once: true });
  await database.rows('CREATE VIEW mine AS TABLE viewed');
  const [settings, stop] = [selecting('a', 'b', 'kept'), new AbortController()];
  const running = run(settings, { signal: stop.signal });
  onTestFinished(() => (stop.abort(), running));
  await lake.run('DROP TABLE kept');
  const named = async () => (await readStatus(settings, options)).sinks[0].unselected.map(({ table }) => table).join();
  await until(async () => (await named()) === 'main.kept,main.viewed', 'status to name them');

  expect(await verify(selecting('a'), pruning)).toMatchObject([
    {
      ok: false,
      pruned: ['main.kept'],
      unselected: [
        { table: 'main.b', refusal: expect.stringContaining('other settings') },
        { table: 'main.viewed', refusal: expect.stringContaining('view mine depends') },
      ],
    },
  ]);
  expect(await named()).toBe('main.viewed');
  await lake.run('INSERT INTO b VALUES (2)');
  await until(async () => (await database.contents('b')).length === 2, 'the sink to go on');
});

test('a DuckDB mirror keeps a held table, and one whose name changed case', async () => {
  const lake = await TestLake.create();
  await lake.run(...create('Big', 'gone', 'held'), 'CREATE TABLE empty (id INT)');
  const sinks = { laptop: { type: 'duckdb' as const, path: 'm.duckdb', on_drop: 'keep', on_table_error: 'hold' } };
  const selecting = (...tables: (string | { match: string; key: string })[]) =>
    defineSettings({ lake: lake.catalog, offsets: 'none', tables, sinks }, lake.folder);
  await run(selecting('*'), { once: true });
  await lake.run('DROP TABLE Big', ...create('big'));
  const misfit = { match: 'held', key: 'missing' };
  await expect(run(selecting('big', misfit), { once: true })).rejects.toMatchObject({ code: 'TABLE_HELD' });
  const settings = selecting('big', misfit);
  expect((await readStatus(settings, options)).sinks[0].unselected).toMatchObject([{ table: 'main.gone' }]);
  expect(await verify(settings, pruning)).toMatchObject([
    { ok: true, pruned: ['main.empty', 'main.gone'], unselected: [] },
  ]);
  const left = Object.keys(await dumpMirror(join(lake.folder, 'm.duckdb')));
  expect(left.map((name) => name.toLowerCase())).toEqual(['main.big', 'main.held']);
});
