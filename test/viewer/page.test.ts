import { expect, test } from 'vitest';
import { run } from '../../src/daemon/run.js';
import { literal } from '../../src/engine/sql.js';
import { commit } from '../read/stage.js';
import { TestLake } from '../support/lake.js';
import { open, textsOf, useBrowser } from './browser.js';
// Their tests run here, so that the browser starts only once.
import './finding.js';
import './troubles.js';

useBrowser();

test('from the keyboard: a commit, its changed cells, the history of a row, a shared link and a live update', async () => {
  const lake = await TestLake.create('duckdb');
  await commit(lake, 'loader', 'Load', 'CREATE TABLE products AS SELECT i AS id, 12.50 AS price FROM range(1, 4) t(i)');
  await commit(
    lake,
    'pricing-job',
    'Clearance',
    'UPDATE products SET price = 1.25 WHERE id = 2',
    'DELETE FROM products WHERE id = 3',
  );
  await commit(lake, 'loader', 'Restock', 'INSERT INTO products VALUES (4, NULL)');
  const { page, troubles, settings } = await open(lake, {
    sinks: { laptop: { type: 'duckdb', path: 'mirror.duckdb' } },
  });
  await textsOf(page.locator('.grid tbody tr')).toEqual(['+ 4 NULL History']);
  await textsOf(page.locator('.commits .counts')).toEqual(['+1', '±1 −1', 'created +3', '']);
  expect(await page.locator('.bars a').count()).toBe(4);

  await page.keyboard.press('j');
  await textsOf(page.locator('.kinds a')).toEqual(['2 in all', '0 added', '1 changed', '1 removed']);
  await textsOf(page.locator('h1, .commit .author bdi')).toEqual(['Clearance', 'pricing-job']);
  await textsOf(page.locator('td.differs del, td.differs ins')).toEqual(['12.50', '1.25']);

  await page.keyboard.press('r');
  await page.keyboard.press('Enter');
  await textsOf(page.locator('.history h2, .timeline h3')).toEqual(['id = 2', 'Load', 'Clearance']);
  await page.reload();
  await textsOf(page.locator('h1, .timeline h3')).toEqual(['Clearance', 'Load', 'Clearance']);
  await page.keyboard.press('Escape');
  await page.waitForURL((url) => !url.hash.includes('row='));

  await run(settings, { once: true });
  await textsOf(page.locator('.sinks li')).toEqual(['laptop idle, caught up']);
  await commit(lake, 'editor', 'Just now', 'DELETE FROM products');
  await textsOf(page.locator('.commits .title').first()).toEqual(['Just now']);
  await textsOf(page.locator('.sinks li')).toEqual([expect.stringContaining('1 behind')]);
  await textsOf(page.locator('h1')).toEqual(['Clearance']);

  await page.keyboard.press('/');
  await page.keyboard.type('loader\n');
  await textsOf(page.locator('.commits .title')).toEqual(['Restock', 'Load']);

  const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
  const light = await background();
  await page.getByRole('button', { name: 'Dark theme' }).click();
  expect(await background()).not.toBe(light);
  expect(troubles).toEqual([]);
});

test('markup in the lake stays text, a commit of a million rows pages, and an unknown one gives the range', async () => {
  const lake = await TestLake.create('duckdb');
  const markup = '<img src=x onerror=alert(1)><b>';
  await lake.run('CREATE TABLE big AS SELECT i AS id FROM range(1000000) t(i)');
  await commit(
    lake,
    markup,
    markup,
    `CREATE TABLE "<b>" AS SELECT 9007199254740993 AS id, ${literal(markup)} AS "${markup}"`,
  );
  const { page, troubles, url } = await open(lake);
  await textsOf(page.locator('h1, .tabs bdi, .grid bdi')).toEqual([
    markup,
    'main.<b>',
    'id',
    markup,
    '9007199254740993',
    markup,
  ]);
  await page.locator('.grid tbody tr').click();
  await textsOf(page.locator('.timeline dd')).toEqual(['9007199254740993', markup]);
  expect(await page.locator('img[src=x], bdi b').count()).toBe(0);

  await page.goto(`${url}#commit=1`);
  await textsOf(page.locator('.pager .quiet')).toEqual(['Rows 1–50 of 1,000,000']);
  await page.keyboard.press(']');
  await textsOf(page.locator('td.naming').first()).toEqual(['50']);
  await page.getByRole('link', { name: 'Last' }).click();
  await textsOf(page.locator('td.naming').last()).toEqual(['999999']);
  expect(await page.locator('.grid tbody tr').count()).toBe(50);

  await page.goto(`${url}#commit=77`);
  await textsOf(page.getByRole('alert')).toEqual([expect.stringContaining('The retained snapshots are 0 to 2')]);
  expect(troubles).toEqual([]);
});
