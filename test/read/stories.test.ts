import { expect, test } from 'vitest';
import { lakewake } from '../support/cli.js';
import { TestLake } from '../support/lake.js';
import { ask, askJson, commit, settingsFile } from './stage.js';

test('a price is wrong, and nobody knows who changed it', async () => {
  const lake = await TestLake.create('postgres');
  await commit(
    lake,
    'loader',
    'Load',
    `CREATE TABLE products AS SELECT i AS id, 'item ' || i AS name, 12.50::DECIMAL(8,2) AS price FROM range(40) t(i)`,
  );
  await commit(lake, 'dbt', 'Rebuild', 'CREATE OR REPLACE TABLE products AS FROM products');
  const culprit = await commit(lake, 'pricing-job', 'Clearance', 'UPDATE products SET price = 1.25 WHERE id = 7');
  await commit(lake, 'editor', 'Rename', `UPDATE products SET name = 'mug' WHERE id = 8`);

  const events = await askJson(lake, 'history', 'Products', '--where', 'id = 7');
  expect(events.map(({ op, before, after, source }) => [op, before?.price, after.price, source.author])).toEqual([
    ['c', undefined, '12.50', 'loader'],
    ['u', '12.50', '1.25', 'pricing-job'],
  ]);
  expect(await ask(lake, 'history', 'main.products', '--where', 'price < 2 -- cheap')).toMatch(
    new RegExp(
      `^snapshot ${culprit} .* pricing-job  Clearance\\n  ~ main.products  id=7  price: 12.50 → 1.25  name="item 7"\\n$`,
    ),
  );

  await lake.run(await ask(lake, 'undo', culprit));
  expect(await lake.rows('SELECT name, price FROM products WHERE id IN (7, 8) ORDER BY id')).toEqual([
    { name: 'item 7', price: '12.50' },
    { name: 'mug', price: '12.50' },
  ]);
  expect(await askJson(lake, 'log', '-n', 1)).toMatchObject([
    {
      author: 'lakewake undo',
      commit_message: `Undo snapshot ${culprit}: Clearance`,
      tables: [{ added: 0, changed: 1, removed: 0 }],
    },
  ]);
});

test('a job deleted 14 of 32 rows by replacing the table', async () => {
  const lake = await TestLake.create('sqlite');
  const loaded = await commit(
    lake,
    'loader',
    'Load',
    `CREATE TABLE cars AS SELECT i AS id, CASE WHEN i < 14 THEN 8 ELSE 4 END AS cyl FROM range(32) t(i)`,
  );
  const whole = await lake.dump();
  const replaced = await commit(lake, 'nightly', 'Refresh', 'CREATE OR REPLACE TABLE cars AS FROM cars WHERE cyl <> 8');

  expect(await ask(lake, 'log', 'cars', '--author', 'Nightly')).toMatch(
    /^snapshot 2 .* nightly {2}Refresh\n {2}main.cars {2}14 removed; table replaced\n$/,
  );
  const lost = await askJson(lake, 'diff', 'cars', loaded, replaced);
  expect(lost.map(({ op, before }) => `${op} ${before.id}`).sort()).toEqual(
    Array.from({ length: 14 }, (_, id) => `d ${id}`).sort(),
  );
  expect(await ask(lake, 'diff', 'cars', loaded)).toContain(
    'main.cars, from snapshot 1 to 2: 0 added, 0 changed, 14 removed',
  );

  await lake.run(await ask(lake, 'undo', replaced));
  expect(await lake.dump()).toEqual(whole);
});

test('a region was deleted by mistake, and must come back without losing later work', async () => {
  const lake = await TestLake.create('duckdb');
  const regions = `['north', 'south', 'west'][1 + i % 3]`;
  await commit(
    lake,
    'loader',
    'Load',
    `CREATE TABLE orders AS SELECT i AS id, ${regions} AS region, 'card ' || i AS card FROM range(3000) t(i)`,
  );
  const west = await lake.rows(`FROM orders WHERE region = 'west' ORDER BY id`);
  const mistake = await commit(lake, 'intern', 'Tidy up', `DELETE FROM orders WHERE region = 'west'`);
  await commit(
    lake,
    'shop',
    'Sell',
    `INSERT INTO orders VALUES (5000, 'north', 'new')`,
    `UPDATE orders SET card = 'renewed' WHERE id = 0`,
  );
  const others = await lake.rows('FROM orders ORDER BY id');

  const config = settingsFile(lake, { tables: [{ match: 'orders', key: 'id', exclude_columns: 'card' }] });
  expect(await ask(lake, 'history', 'orders', '--where', 'id = 2', '--config', config)).not.toContain('card');
  const head = await lake.head();
  const script = await ask(lake, 'undo', mistake, '--config', config);
  expect(await lake.head()).toBe(head);
  await lake.run(script);
  expect(await lake.head()).toBe(head + 1);
  expect(await lake.rows(`FROM orders WHERE region = 'west' ORDER BY id`)).toEqual(west);
  expect(await lake.rows(`FROM orders WHERE region <> 'west' ORDER BY id`)).toEqual(others);

  // Neither the old script nor a new one puts the rows back twice.
  await expect(lake.run(script)).rejects.toThrow(/has changed since/);
  await lake.run('ROLLBACK');
  const again = await lakewake(['undo', String(mistake), '--config', config]);
  expect(again).toMatchObject({ code: 1, stdout: '' });
  expect(again.stderr).toContain(`Snapshot ${head + 1} by lakewake undo touched 1,000 rows of main.orders`);
});
