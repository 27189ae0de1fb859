// Hidden columns, undo, expiry and outages, in a browser. page.test.ts runs these.
import { existsSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { defineSettings } from '../../src/config/library.js';
import { run } from '../../src/daemon/run.js';
import { planUndo } from '../../src/read/undo/undo.js';
import { commit, readerOf, settingsFile } from '../read/stage.js';
import { Relay } from '../services/relay.js';
import { closeAfterTest } from '../support/cleanup.js';
import { paste, startLakewake } from '../support/cli.js';
import { TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';
import { open, rowsOf, serve, textsOf, visit } from './browser.js';

const MIRROR = { laptop: { type: 'duckdb', path: 'mirror.duckdb' } } as const;

function expire(lake: TestLake, ...ids: number[]) {
  return lake.run(`CALL ducklake_expire_snapshots('lake', versions => [${ids}])`);
}

test('a column stays hidden through renames, a rebuild and expiry, and so does one that every sink hides', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run(
    `CREATE TABLE customers AS SELECT 1 AS id, 'secret' AS card_number, 'secret' AS phone, 'a@b' AS email, 0 AS n`,
  );
  const settings = {
    mask_key: 'a key',
    tables: ['*.*', { match: 'customers', exclude_columns: 'card_number' }],
    sinks: {
      one: {
        type: 'duckdb',
        path: 'one.duckdb',
        tables: ['*.*', { match: 'customers', exclude_columns: ['phone', 'email'] }],
      },
      two: { type: 'duckdb', path: 'two.duckdb', tables: ['*.*', { match: 'customers', mask: { phone: 'hash' } }] },
    },
  } satisfies Parameters<typeof serve>[1];
  await lake.run('ALTER TABLE customers RENAME card_number TO pan', 'ALTER TABLE customers RENAME TO clients');
  await lake.run('CREATE OR REPLACE TABLE clients AS FROM clients', 'UPDATE clients SET n = 1');
  const { url, settings: built } = await serve(lake, settings);
  await run(built, { once: true });
  await expire(lake, 0, 1, 2, 3);
  expect(JSON.stringify(await lake.rows('FROM __ducklake_metadata_lake.ducklake_table'))).not.toContain('customers');

  const { page, troubles } = await visit(url);
  await rowsOf(page).toEqual(['± 1 a@b 0→1']);
  await page.goto(`${url}#table=main.clients`);
  await rowsOf(page).toEqual(['1 a@b 1']);
  await textsOf(page.locator('.banner p')).toEqual([]);
  const answerTo = async (route: string, query: Record<string, string>) =>
    (
      await fetch(
        `${url}api/${route}?${new URLSearchParams({ schema: 'main', table: 'clients', id: '5', part: '0', ...query })}`,
      )
    ).json();
  for (const route of ['find', 'changes']) {
    expect(await answerTo(route, { value: 'secret' })).toMatchObject({ count: 0 });
    expect(await answerTo(route, { value: 'a@b' })).toMatchObject({ count: 1 });
    for (const column of ['pan', 'phone']) {
      const refusal = await answerTo(route, { filters: JSON.stringify([[column, '=', 'secret']]) });
      expect(refusal).toMatchObject({ message: `main.clients has no column ${column}.` });
    }
  }
  expect(await answerTo('search', { q: 'p' })).toMatchObject({ columns: [] });
  expect(troubles).toEqual([]);
});

test('the undo command works as pasted anywhere and holds no secret, and its script refuses another lake', async () => {
  const [lake, other] = [await TestLake.create('postgres'), await TestLake.create('duckdb')];
  for (const one of [lake, other]) await one.run('CREATE TABLE t AS SELECT 1 AS id, 5 AS n', 'UPDATE t SET n = 6');
  settingsFile(other, {});

  const url = new URL(lake.catalog.replace('postgres:', ''));
  url.password ||= 'hunter2-pw';
  writeFileSync(join(lake.folder, 'lakewake.yaml'), 'lake: postgres:${CATALOG}');
  const ui = startLakewake(['ui', '--port', '0'], { cwd: lake.folder, env: { CATALOG: url.href } });
  const { page } = await visit((await until(() => /http:\/\/127\.0\.0\.1:\d+\//.exec(ui.stdout), 'the page'))[0]);
  await page.getByRole('button', { name: 'Copy undo command' }).click();
  const command = await until(() => page.evaluate<string>('navigator.clipboard.readText()'), 'the command');
  const {
    stdout: script,
    stderr,
    code,
  } = await paste(command, { cwd: other.folder, env: { LAKEWAKE_LAKE: other.catalog } });
  expect(code, stderr).toBe(0);
  expect(command + script).not.toContain(`:${url.password}@`);
  expect(command).not.toContain(url.host);
  expect(script).toContain(`-- Made for the lake postgres://${url.host}${url.pathname}, schema public`);
  const [, handover] = /--from-ui (\S+)/.exec(command)!;
  expect(statSync(handover).mode & 0o077).toBe(0);
  await ui.kill();
  expect(existsSync(handover)).toBe(false);

  await expect(other.run(script)).rejects.toThrow(/This script is for the lake postgres.*This is another/);
  await other.run('ROLLBACK', 'USE memory', 'CREATE TABLE t AS FROM lake.t');
  await expect(other.run(script)).rejects.toThrow(/USE it first/);
  await other.run('ROLLBACK', 'USE lake');
  await lake.run(script);
  expect([await lake.rows('SELECT n FROM t'), await other.rows('SELECT n FROM t')]).toEqual([[{ n: 5 }], [{ n: 6 }]]);
  const lakeId = /--lake-id (\S+)/.exec(command)![1];
  await expect(planUndo(readerOf(other), { snapshot: 2, lakeId })).rejects.toThrow('which is not the lake');
});

test('after an expiry no author gets the blame for another, and nothing stale stays on the page', async () => {
  const lake = await TestLake.create('duckdb');
  await commit(lake, 'loader', 'Load', 'CREATE TABLE t AS SELECT i AS id, 0 AS n FROM range(3) t(i)');
  await commit(lake, 'culprit', 'Break it', 'UPDATE t SET n = 1 WHERE id = 0');
  const settings = defineSettings({ lake: lake.catalog, sinks: MIRROR }, lake.folder);
  await run(settings, { once: true });
  await commit(lake, 'bystander', 'Other work', 'UPDATE t SET n = 2 WHERE id = 1');
  await commit(lake, 'bystander', 'More work', 'UPDATE t SET n = 3 WHERE id = 2');
  const undoCommand = async (id: number) => `undo ${id}`;
  const { url } = await serve(lake, { sinks: MIRROR }, { undoCommand });
  const { page, troubles } = await visit(url, '#commit=2');
  const undoButton = page.getByRole('button', { name: 'Copy undo command' });
  await undoButton.waitFor();
  await textsOf(page.locator('.commits .counts')).toEqual(['±1', '±1', '±1', 'created +3', '']);

  await expire(lake, 2);
  await textsOf(page.locator('.commit')).toEqual([expect.stringMatching(/^Snapshot 2 has expired\./)]);
  await textsOf(page.locator('.commits .counts')).toEqual(['±1', 'with expired ±2', 'created +3', '']);
  await textsOf(page.locator('.sinks li.removed')).toEqual([expect.stringContaining('snapshot expired')]);
  await textsOf(page.locator('.banner p')).toEqual([
    expect.stringContaining('laptop stands at snapshot 2, which has expired'),
  ]);

  await page.keyboard.press('k');
  await rowsOf(page).toEqual(['± 0 0→1', '± 1 0→2']);
  expect(await undoButton.count()).toBe(0);
  await page.locator('tbody tr').first().click();
  const entries = page.locator('.timeline h3, .timeline .author bdi, .history .caution');
  const unknown = [
    'Between snapshots 1 and 3',
    expect.stringContaining('Snapshot 2 has expired, so who did this is unknown'),
  ];
  await textsOf(entries).toEqual(['Load', 'loader', ...unknown]);
  await expire(lake, 0);
  await textsOf(entries).toEqual([expect.stringContaining('older than snapshot 1'), ...unknown]);
  expect(troubles).toEqual([]);
});

test('an outage and a silent catalog are told in plain sight, and the page mends itself afterwards', async () => {
  const lake = await TestLake.create('postgres');
  await commit(lake, 'loader', 'Load', 'CREATE TABLE t AS SELECT 1 AS id');
  const [address, host, port] = /([\w.]+):(\d+)(?=\/|$)/.exec(lake.catalog)!;
  const relay = await Relay.start(host, Number(port));
  closeAfterTest(() => relay.stop());
  const catalog = lake.catalog.replace(address, `127.0.0.1:${relay.port}`);
  const { page, troubles, url, settings } = await open(lake, { lake: { catalog, timeout: '1h' }, sinks: MIRROR });
  const topOf = (tab: Page) => textsOf(tab.locator('.sinks li, #live, .banner b'));
  await run(settings, { once: true });
  await topOf(page).toEqual(['laptop idle, caught up', 'Live']);
  await textsOf(page.locator('.commits .counts')).toEqual(['created +1', '']);

  // The catalog goes just as a new commit is to be counted.
  await page.route('**/api/summaries*', (route) => relay.stop().then(() => route.continue()), { times: 1 });
  await commit(lake, 'loader', 'More', 'INSERT INTO t VALUES (2)');
  await topOf(page).toEqual(['laptop unknown', 'Reconnecting', expect.stringMatching(/catalog/i)]);
  const late = await visit(url);
  await textsOf(late.page.getByRole('alert')).toEqual([expect.stringMatching(/catalog/i)]);
  await textsOf(page.locator('.commits .counts').first()).toEqual(['not counted']);
  await relay.listen();
  await topOf(page).toEqual([expect.stringContaining('1 behind'), 'Live']);
  await textsOf(page.locator('.commits .counts').first()).toEqual(['+1']);
  await rowsOf(late.page).toEqual(['+ 2']);
  await late.page.close();

  let answer = () => {};
  const silence = new Promise<void>((resolve) => (answer = resolve));
  relay.onRequest = () => silence;
  await topOf(page).toEqual([
    'laptop unknown',
    'Reconnecting',
    expect.stringMatching(/^The catalog has not answered for \d+ s/),
  ]);
  answer();
  await topOf(page).toEqual([expect.stringContaining('1 behind'), 'Live']);
  expect([...troubles, ...late.troubles]).toEqual([]);
});
