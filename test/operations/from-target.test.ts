import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { check } from '../../src/admin/check.js';
import { findSettings, type Choices } from '../../src/config/find.js';
import { run } from '../../src/daemon/run.js';
import { silentLogger } from '../../src/util/logger.js';
import { newDatabase } from '../postgres/support/database.js';
import { shop } from './pipeline.js';

test.each(['duckdb', 'postgres'])('a %s sink of a settings file goes on from what --to made', async (type) => {
  const { url } = await newDatabase();
  const [to, own] = type === 'duckdb' ? ['mirror.duckdb', { path: 'mirror.duckdb' }] : [url, { url }];
  const { lake, configure } = await shop('sqlite-wal', { sinks: { app: { type, ...own } } });
  const settings = (choices: Choices) => findSettings(choices, {}, lake.folder);
  const events: unknown[] = [];
  const once = (choices: Choices) =>
    run(settings(choices), { once: true, onDelivered: (it) => events.push(...it.events) });
  await once({ lake: lake.catalog, to });
  await lake.run('DELETE FROM orders WHERE id < 10');

  expect((await check(settings({}), { log: silentLogger })).filter(({ level }) => level === 'error')).toEqual([]);
  await once({});
  expect(events).toMatchObject([
    { op: 'r', count: 100 },
    { op: 'd', count: 10 },
  ]);
  const refusal = { code: 'SINK_FOREIGN', remedy: expect.stringContaining('set `name: shop` and call the sink app') };
  await expect(once({ lake: lake.catalog, to })).rejects.toMatchObject(refusal);
  configure({ name: 'other' });
  await expect(once({})).rejects.toMatchObject(refusal);
});

test('init keeps the name of a sink that --to has fed', async () => {
  const { lake, ok } = await shop();
  const file = join(lake.folder, 'lakewake.yaml');
  rmSync(file);
  await run(findSettings({ lake: lake.catalog, to: 'copy.duckdb' }, {}, lake.folder), { once: true });
  await ok('init', '--lake', lake.catalog, '--to', 'copy.duckdb');
  expect(readFileSync(file, 'utf8')).toMatch(/^ {2}copy-[\da-f]{6}: \{ type: duckdb/m);
});
