// From what a person knows to the commit, on one shared lake. page.test.ts runs these.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { commit } from '../read/stage.js';
import { TestLake } from '../support/lake.js';
import { eventually, follow, isInView, rowsOf, serve, textsOf, visit } from './browser.js';

let lake: TestLake;
let viewer: Awaited<ReturnType<typeof serve>>;
/** By message. */
const ids: Record<string, number> = {};

const METRICS = Array.from({ length: 149 }, (_, index) => `i::INT AS m${index + 1}`);
const STORY = [
  [
    'loader',
    'Open the shop',
    `CREATE TABLE products AS SELECT i AS id, 'item ' || i AS name, 12.50 AS price, 7 AS stock FROM range(1, 61) t(i)`,
    `CREATE TABLE staff AS SELECT 'sales' AS dept, unnest(['Ann', 'Bob', 'Cy', 'Di', 'Di']) AS name, 100 AS salary`,
    `CREATE TABLE notes AS SELECT i AS id, 'a b' AS title, repeat('x', 3000) AS body, 'hi'::BLOB AS file, 'secret' AS pin FROM range(3) t(i)`,
  ],
  [
    'pricing-job',
    'Spring prices',
    'UPDATE products SET price = 1.25 WHERE id IN (7, 8)',
    'DELETE FROM products WHERE id = 9',
  ],
  ['warehouse', 'Restock', 'UPDATE products SET stock = 9 WHERE id = 8'],
  ['hr', 'Raise Ann', `UPDATE staff SET salary = 110 WHERE name = 'Ann'`],
  ['hr', 'Move Bob', `UPDATE staff SET dept = 'ops' WHERE name = 'Bob'`],
  ['hr', 'Raise Bob', `UPDATE staff SET salary = 120 WHERE name = 'Bob'`],
  ['hr', 'Raise one Di', `UPDATE staff SET salary = 130 WHERE rowid = 4`],
  ['dbt', 'Rebuild', 'CREATE OR REPLACE TABLE staff AS FROM staff ORDER BY name DESC'],
  ['hr', 'Raise Bob again', `UPDATE staff SET salary = 140 WHERE name = 'Bob'`],
  [
    'editor',
    'Edit',
    `UPDATE notes SET title = if(id = 0, 'a  b', title), file = if(id = 2, 'ho!'::BLOB, file),
       body = if(id = 1, left(body, 2500) || 'NEW' || right(body, 500), body)`,
  ],
  ['editor', 'New pin', `UPDATE notes SET pin = 'other secret' WHERE id = 1`],
  ['editor', 'Call them memos', 'ALTER TABLE notes RENAME TO memos'],
];
/** More than a page of commits comes before these. */
const LATER_STORY = [
  [
    'loader',
    'Big tables',
    `CREATE TABLE wide AS SELECT i AS id, ${METRICS} FROM range(60) t(i)`,
    `CREATE TABLE orders AS SELECT i::INT AS id, 0 AS state, 5 AS total FROM range(300000) t(i)`,
  ],
  ['model', 'One cell', 'UPDATE wide SET m140 = -1 WHERE id = 33'],
  ['warehouse', 'Ship all', 'UPDATE orders SET state = 1, total = if(id = 211777, 0, total)'],
];

beforeAll(async () => {
  lake = await TestLake.create('duckdb');
  const tell = async (story: string[][]) => {
    for (const [author, message, ...statements] of story)
      ids[message] = await commit(lake, author, message, ...statements);
  };
  await tell(STORY);
  await lake.run('CREATE TABLE scratch (n INT)', ...Array(60).fill('INSERT INTO scratch VALUES (1)'));
  await tell(LATER_STORY);
  const tables = [
    '*.*',
    { match: 'orders', key: 'id' },
    { match: 'notes', exclude_columns: 'pin' },
    { match: 'scratch', skip: true },
  ];
  viewer = await serve(lake, { tables });
});
afterAll(async () => {
  await viewer?.close();
  lake?.close();
});

test('from a wrong price to the commit that set it, with every step in the address', async () => {
  const { page, troubles } = await visit(viewer.url, '#commit=2&side=tables');
  await textsOf(page.locator('.hits bdi')).toEqual(['memos', 'orders', 'products', 'staff', 'wide']);
  await follow(page.locator('.hits'), 'products');
  await textsOf(page.locator('.pager .quiet')).toEqual(['Rows 1–50 of 59']);

  const find = async (text: string) => {
    await page.getByLabel('Find a value').fill(text);
    await page.keyboard.press('Enter');
  };
  await find('7');
  await rowsOf(page).toEqual(['7 item 7 1.25 7']);
  await follow(page, 'Look in every column');
  await textsOf(page.locator('.pager .quiet')).toEqual(['Rows 1–50 of 58']);
  await find('ITEM 9');
  await follow(page, 'Look among the removed rows');
  await rowsOf(page).toEqual([expect.stringMatching(/^− 9 Spring prices pricing-job, .* item 9 12.50 7$/)]);

  await page.goto(`${viewer.url}#table=main.products`);
  const filter = async (column: string, operator: string, text: string) => {
    await page.getByLabel('Column', { exact: true }).selectOption(column);
    await page.getByLabel('Comparison').selectOption(operator);
    await page.getByLabel('Value to compare with').fill(text);
    await page.keyboard.press('Enter');
  };
  await textsOf(page.locator('.pager .quiet')).toEqual(['Rows 1–50 of 59']);
  await filter('price', '<', `2' OR true --`);
  await textsOf(page.getByRole('alert')).toEqual([expect.stringContaining('price is of the type DECIMAL(4,2)')]);
  await page.locator('.filters .chip').click();
  await textsOf(page.locator('.pager .quiet')).toEqual(['Rows 1–50 of 59']);
  await filter('price', '<', '1.251');
  await rowsOf(page).toEqual(['7 item 7 1.25 7', '8 item 8 1.25 9']);
  await filter('stock', '!=', '7');
  await rowsOf(page).toEqual(['8 item 8 1.25 9']);

  await page.locator('tbody tr').click();
  await textsOf(page.locator('.timeline h3')).toEqual(['Open the shop', 'Spring prices', 'Restock']);
  await follow(page, 'price 1 time');
  await page.reload();
  await textsOf(page.locator('.filters .chip')).toEqual(['price < 1.251', 'stock ≠ 7']);
  await textsOf(page.locator('.timeline .author bdi, .timeline dd')).toEqual([
    'loader',
    '12.50',
    'pricing-job',
    '12.50→1.25',
  ]);

  await follow(page.locator('.timeline'), 'Spring prices');
  await rowsOf(page).toEqual(['± 8 item 8 12.50→1.25 7']);
  await textsOf(page.locator('h1, .filters .chip')).toEqual(['Spring prices', 'Only id = 8']);
  expect(troubles).toEqual([]);
});

test('one box finds tables, columns, authors, messages and ids, and a link to an old commit selects it', async () => {
  const { page, troubles } = await visit(viewer.url, `#commit=${ids.Restock}`);
  const selected = page.locator('.commits [aria-current]');
  await textsOf(selected.locator('.title, .touched')).toEqual(['Restock', 'products']);
  expect(await isInView(selected)).toBe(true);
  for (const key of 'kkj') await page.keyboard.press(key);
  await textsOf(page.locator('h1, .commits [aria-current] .title')).toEqual(['Raise Ann', 'Raise Ann']);
  await page.getByRole('button', { name: 'Show newer commits' }).click();
  await textsOf(page.locator('.commits .title').first()).toEqual(['Ship all']);
  await textsOf(page.locator('.commits .touched').nth(-2)).toEqual(['notes, products, staff']);

  const search = (text: string) => page.locator('#query').fill(text);
  await search('PRIC');
  await textsOf(page.locator('.hits li, .commits .title')).toEqual([
    'price products',
    'pricing-job 1 commit',
    'Spring prices',
  ]);
  await search('notes');
  await textsOf(page.locator('.hits li, .commits .title')).toEqual([
    'memos 4 columns',
    'Call them memos',
    'New pin',
    'Edit',
    'Open the shop',
  ]);
  await search('pin');
  await textsOf(page.locator('.hits li, .commits .title')).toEqual(['New pin']);
  await search('wareh');
  await follow(page.locator('.hits'), 'warehouse');
  await textsOf(page.locator('.side-filters .chip, .commits .title')).toEqual(['By warehouse', 'Ship all', 'Restock']);
  expect(page.url()).toContain('&author=warehouse');
  await search(`#${ids.Edit}`);
  await page.keyboard.press('Enter');
  await textsOf(page.locator('h1, .commits [aria-current] .title')).toEqual(['Edit', 'Edit']);
  await page.goto(`${viewer.url}#table=main.wide`);
  await follow(page, 'List its commits');
  await textsOf(page.locator('.commits .title')).toEqual(['One cell', 'Big tables']);
  expect(troubles).toEqual([]);
});

test('one odd row among 300,000 and one cell among 150 columns are in view, and the key stays there', async () => {
  const { page, troubles } = await visit(viewer.url, `#commit=${ids['Ship all']}`);
  await textsOf(page.locator('.columns a')).toEqual(['total 1 row', 'state 300,000 rows']);
  await rowsOf(page).toEqual(['± 211777 0→1 5→0', ...Array.from({ length: 49 }, (_, id) => `± ${id} 0→1 5`)]);
  await follow(page, 'total 1 row');
  await rowsOf(page).toEqual(['± 211777 0→1 5→0']);
  expect(page.url()).toContain('&column=total');
  await page.locator('tbody tr').click();
  await textsOf(page.locator('.timeline h3')).toEqual(['Big tables', 'Ship all']);

  await page.goto(`${viewer.url}#commit=${ids['Spring prices']}`);
  await follow(page, '1 removed');
  await rowsOf(page).toEqual(['− 9 item 9 12.50 7']);

  await page.goto(`${viewer.url}#commit=${ids['One cell']}`);
  await textsOf(page.locator('.columns a, td.differs')).toEqual(['m140 1 row', '33→-1']);
  expect(await isInView(page.locator('td.differs'))).toBe(true);

  await page.goto(`${viewer.url}#commit=${ids['Big tables']}&table=main.wide`);
  await textsOf(page.locator('.pager .quiet')).toEqual(['Rows 1–50 of 60']);
  await page.locator('.grid').evaluate((grid) => (grid.scrollLeft = 3000));
  await page.keyboard.press(']');
  await textsOf(page.locator('td.naming').first()).toEqual(['50']);
  expect(await page.locator('.grid').evaluate((grid) => grid.scrollLeft)).toBe(3000);
  await eventually(() => isInView(page.locator('td.naming').first())).toBe(true);
  expect(troubles).toEqual([]);
});

test('without a key, a history is of the row itself, and says where it is uncertain', async () => {
  const { page, troubles } = await visit(viewer.url, `#commit=${ids['Raise Ann']}`);
  const entries = page.locator('.timeline h3, .history .caution');
  await page.locator('tbody tr').click();
  await textsOf(entries).toEqual(['Open the shop', 'Raise Ann']);
  await textsOf(page.locator('.history h2, .history .end')).toEqual([
    'dept = "sales", name = "Ann", salary = 110',
    expect.stringContaining('has no key'),
  ]);

  await page.goto(`${viewer.url}#commit=${ids['Move Bob']}`);
  await page.locator('tbody tr', { hasText: 'Bob' }).click();
  const rewritten = expect.stringMatching(/^Uncertain: .*values alone/);
  await textsOf(entries).toEqual(['Open the shop', 'Move Bob', 'Raise Bob', 'Raise Bob again', rewritten]);

  await page.goto(`${viewer.url}#commit=${ids['Raise one Di']}`);
  await page.locator('tbody tr', { hasText: 'Di' }).click();
  await textsOf(entries).toEqual(['Open the shop', 'Raise one Di']);
  await page.goto(`${viewer.url}#table=main.staff`);
  await page.locator('tbody tr', { hasText: /Di\s*100\s*History/ }).click();
  await textsOf(entries).toEqual(['Open the shop', expect.stringMatching(/^Uncertain: /)]);
  expect(troubles).toEqual([]);
});

test('a rename, a change of hidden columns, of whitespace or far into a text, and bytes are shown as what they are', async () => {
  const { page, troubles } = await visit(viewer.url, `#commit=${ids['Call them memos']}`);
  await textsOf(page.locator('.commits [aria-current] .tag')).toEqual(['renamed']);
  await textsOf(page.locator('.shapes li')).toEqual([
    'main.memos: table renamed from main.notes',
    'main.notes: table renamed to main.memos',
  ]);
  await page.locator('tbody tr').nth(1).click();
  await textsOf(page.locator('.timeline h3, .timeline .quiet')).toEqual([
    ...['Open the shop', 'Edit', 'Call them memos'],
    'The table was renamed to main.memos.',
  ]);

  await page.goto(`${viewer.url}#commit=${ids['New pin']}`);
  await textsOf(page.locator('.commit .notice strong')).toEqual(['Any change is in what the settings hide']);
  await textsOf(page.locator('.commits [aria-current]').locator('.tag, .touched')).toEqual(['hidden', 'notes']);

  await page.keyboard.press('j');
  await textsOf(page.locator('td.differs ins').locator('mark, small')).toEqual([
    ...['␣', 'whitespace only'],
    ...['NEW', 'from character 2,501'],
    ...['6f21', '3 bytes, hex'],
  ]);
  await textsOf(page.locator('tbody tr').first().locator('td').nth(-2)).toEqual(['6869 2 bytes, hex']);
  expect(troubles).toEqual([]);
});
