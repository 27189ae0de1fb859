import { createHmac } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { check } from '../../src/admin/check.js';
import { verify } from '../../src/admin/verify.js';
import { defineSettings, type SettingsInput } from '../../src/config/library.js';
import { findSettings } from '../../src/config/find.js';
import { run } from '../../src/daemon/run.js';
import { changes } from '../../src/read/changes.js';
import { checkRules } from '../../src/shape/check-rules.js';
import type { TableRule } from '../../src/shape/rules.js';
import { silentLogger } from '../../src/util/logger.js';
import { briefly, TestSink } from '../kafka/support.js';
import { newDatabase } from '../postgres/support/database.js';
import { syncOnce } from '../support/follow.js';
import { TestLake, withDuckdbFile } from '../support/lake.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';

const options = { log: silentLogger };
const hash = (text: string, key = 'k') => createHmac('sha256', key).update(text).digest('hex');

async function customers() {
  const lake = await TestLake.create('duckdb');
  await lake.run(`CREATE TABLE customers AS FROM (VALUES
    (1, 'a@x.de', '1', 'DE', TIMESTAMPTZ '2020-12-31 23:30:00+00'), (2, 'b@x.fr', 'two', 'FR', NULL), (3, NULL, NULL, 'DE', NULL))
    v(id, email, phone, country, created_at)`);
  return lake;
}

function mirrorRows(path: string, table = 'customers') {
  return withDuckdbFile(path, async (it) => (await it.runAndReadAll(`FROM ${table} ORDER BY ALL`)).getRowObjectsJson());
}

async function allChanges(lake: TestLake, tables: SettingsInput['tables']) {
  const found = [];
  for await (const { table, op, before, after } of changes(defineSettings({ lake: lake.catalog, tables }), {
    after: 0,
  }))
    found.push({ table, op, before, after });
  return found;
}

test('German customers, with e-mail hashed, under the name that an app reads', async () => {
  const [lake, database] = [await customers(), await newDatabase()];
  const key = 'a key that is longer than the block of SHA-256, which has sixty-four bytes';
  const rule = {
    match: 'main.customers',
    key: ['id'],
    where: "country = 'DE'",
    columns: ['id', 'email', 'phone', 'country'],
    mask: { email: 'hash', phone: 'redact', country: 'nullify' },
    set: { signup_year: 'year(created_at)' },
    rename: 'crm.clients',
    rename_columns: { email: 'email_hash' },
  } satisfies NonNullable<SettingsInput['tables']>[number];
  const settingsWith = (changed: object) =>
    defineSettings({
      lake: lake.catalog,
      mask_key: key,
      tables: [{ ...rule, ...changed }],
      sinks: { app: { type: 'postgres', url: database.url } },
    });
  const settings = settingsWith({});
  expect(await check(settings, options)).toContainEqual(
    expect.objectContaining({ message: expect.stringContaining('Rows to deliver: 2') }),
  );
  await run(settings, { once: true });
  expect(await database.rows('SELECT * FROM crm.clients ORDER BY id')).toEqual([
    { id: 1, email_hash: hash('a@x.de', key), phone: '***', country: null, signup_year: '2020' },
    { id: 3, email_hash: null, phone: null, country: null, signup_year: null },
  ]);
  expect(await verify(settings, options)).toMatchObject([{ ok: true, tables: [{ table: 'crm.clients', rows: 2 }] }]);

  await database.rows(`CREATE INDEX mine ON crm.clients (email_hash); DELETE FROM crm.clients WHERE id = 3`);
  expect(await verify(settings, { ...options, repair: true })).toMatchObject([
    { ok: true, tables: [{ onlyInLake: { count: 1 } }] },
  ]);
  const changed = settingsWith({ where: "country = 'FR'", rename: 'crm.french' });
  await run(changed, { once: true });
  expect(await database.values('SELECT id FROM crm.french')).toEqual([2]);
  expect(await database.values(`SELECT tablename FROM pg_indexes WHERE indexname = 'mine'`)).toEqual(['french']);
  expect(await verify(changed, options)).toMatchObject([{ ok: true }]);
});

test('a row that enters the filter is created, one that leaves is deleted, and a hidden change is no event', async () => {
  const lake = await customers();
  await lake.run(
    `UPDATE customers SET country = 'DE' WHERE id = 2`,
    `UPDATE customers SET phone = 'other' WHERE id = 1`,
    `UPDATE customers SET country = 'NL' WHERE id = 1`,
  );
  const tables = [
    { match: 'customers', where: "country = 'DE'", columns: 'id, phone', mask: { phone: 'redact' as const } },
  ];
  expect(
    (await allChanges(lake, tables)).map(({ op, before, after }) => `${op} ${(after ?? before)?.id}`).slice(2),
  ).toEqual(['c 2', 'd 1']);
});

test('a changed shape stops a topic until a resync, which repeats no value that is now hidden', async () => {
  const [lake, sink] = [await customers(), await TestSink.create({ partitions: 1 })];
  const plain: TableRule = { match: 'customers', key: ['id'], excludeColumns: ['created_at', 'phone'] };
  await syncOnce(lake, sink.driver(), { tables: [plain] });
  const tables: TableRule[] = [{ ...plain, where: "country = 'DE'", mask: { email: 'hash' }, maskKey: 'k' }];
  await expect(syncOnce(lake, sink.driver(), { tables })).rejects.toMatchObject({ code: 'SHAPE_CHANGED' });
  await syncOnce(lake, sink.driver(), { tables, command: { id: 'one', kind: 'resync', tables: ['main.customers'] } });
  // The key 1 is shared with a row that the filter leaves out, and so is no concern of this topic.
  await lake.run(
    `INSERT INTO customers (id, country) VALUES (1, 'FR')`,
    `DELETE FROM customers WHERE email = 'a@x.de'`,
  );
  await syncOnce(lake, sink.driver(), { tables });
  const hashed = `1/${hash('a@x.de')}/DE`;
  expect(briefly(await sink.read('customers')).slice(3)).toEqual([
    'd 2',
    'tombstone {"id":2}',
    `r ${hashed}`,
    'r 3//DE',
    `d ${hashed}`,
    'tombstone {"id":1}',
  ]);
  const otherKey = [{ ...tables[0], maskKey: 'other' }];
  await expect(syncOnce(lake, sink.driver(), { tables: otherKey })).rejects.toMatchObject({ code: 'SHAPE_CHANGED' });
});

test("general masks and filters hold under a sink's own rules, which cannot weaken them", async () => {
  const [lake, { path }] = [await customers(), duckdbTarget()];
  const settings = defineSettings({
    lake: lake.catalog,
    mask_key: 'k',
    tables: [{ match: 'customers', where: "country = 'DE'", mask: { email: 'redact' }, rename: 'other' }],
    sinks: {
      laptop: {
        type: 'duckdb',
        path,
        tables: [
          {
            match: '*',
            where: 'id < 3',
            columns: 'id, email',
            mask: { email: 'hash' },
            rename: 'replica_{schema}.{table}',
          },
        ],
      },
    },
  });
  await run(settings, { once: true });
  expect(await mirrorRows(path, 'replica_main.customers')).toEqual([{ id: 1, email: '***' }]);
});

describe('it fails closed', () => {
  const shapes: [string, Partial<TableRule>][] = [
    ['where', { where: "phone <> ''" }],
    ['columns', { columns: ['id', 'phone'] }],
    ['mask', { mask: { phone: 'redact' } }],
    ['set.x', { set: { x: 'len(phone)' } }],
  ];
  test.each(shapes)('when %s names a column that is not there, or is dropped', async (setting, shape) => {
    const lake = await customers();
    const tables = [{ match: 'customers', ...shape }];
    const mistyped = JSON.parse(JSON.stringify(tables).replace('phone', 'fone'));
    const targets = [duckdbTarget(), memoryTarget()];
    const refusal = (code: string, column: string) => ({
      code,
      context: { table: 'main.customers', column },
      message: expect.stringContaining(`\`${setting}\``),
    });
    await expect(syncOnce(lake, targets[0].driver, { tables: mistyped })).rejects.toMatchObject(
      refusal('SETTINGS_INVALID', 'fone'),
    );
    for (const { driver } of targets) await syncOnce(lake, driver, { tables });
    await lake.run('ALTER TABLE customers DROP phone');
    for (const { driver } of targets)
      await expect(syncOnce(lake, driver, { tables })).rejects.toMatchObject(refusal('SHAPE_BROKEN', 'phone'));
  });

  test('when an expression fails on a row, which it names by its masked key', async () => {
    const [lake, { driver, path }] = [await customers(), duckdbTarget()];
    const rule = {
      match: 'customers',
      key: ['email'],
      mask: { email: 'hash' as const },
      maskKey: 'k',
      origin: 'here:7',
    };
    for (const shape of [{ where: 'phone::INT > 0' }, { set: { number: 'phone::INT' } }]) {
      const error = await syncOnce(lake, driver, { tables: [{ ...rule, ...shape }] }).catch((thrown) => thrown);
      expect(error).toMatchObject({ code: 'EXPRESSION_FAILED', context: { key: `{"email":"${hash('b@x.fr')}"}` } });
      expect(error.message).toMatch(
        /^The `(?:where|set.number)` of the rule for customers \(here:7\) fails on the row .* of main.customers.$/,
      );
    }
    await lake.run(
      'INSERT INTO customers (id, phone) SELECT range, 0 FROM range(10, 90)',
      `CALL ducklake_flush_inlined_data('lake')`,
      'DELETE FROM customers WHERE id = 2',
    );
    await syncOnce(lake, driver, { tables: [{ ...rule, where: 'phone::INT > 0' }] });
    expect(await mirrorRows(path)).toHaveLength(1);
  });

  test('when two tables or two columns would get one name', async () => {
    const lake = await customers();
    await lake.run('CREATE TABLE clients (id INT)');
    const deliver = (shape: Partial<TableRule>) =>
      syncOnce(lake, memoryTarget().driver, { tables: [{ match: '*' }, { match: 'customers', ...shape }] });
    await expect(deliver({ rename: 'Clients' })).rejects.toThrow('Both main.clients and main.customers');
    await expect(deliver({ set: { ID: '1' } })).rejects.toThrow('two columns called ID');
    await expect(deliver({ key: ['email'], mask: { email: 'redact' } })).rejects.toThrow('a column of the key');
  });

  test.each([
    'mask: { email: }',
    'mask: { email: null }',
    'mask: { email: "" }',
    'mask: ',
    'where: ',
    'where: "${UNSET:-}"',
    'columns: null',
    'mask: { email: hash }',
    'rename: a.b.c',
  ])('on the setting %s', (line) => {
    const env = { LAKEWAKE_SETTINGS: `lake: sqlite:x\ntables:\n  - match: customers\n    ${line}\n` };
    expect(() => findSettings({}, env)).toThrow(expect.objectContaining({ code: 'SETTINGS_INVALID' }));
  });

  const unfit = [
    `id IN (SELECT 1)`,
    `EXISTS (FROM 'file.csv')`,
    `read_text('/etc/hostname') IS NULL`,
    'now() > created_at',
    'random() < 0.5',
    `current_setting('s3_secret_access_key') = ''`,
    `getvariable('x')`,
    'age(created_at) > INTERVAL 1 DAY',
    'created_at > ago(INTERVAL 1 DAY)',
    `get_block_size('x') > 0`,
    `json_serialize_plan('FROM x')`,
    'count(*) > 0',
    'row_number() OVER () = 1',
    'COLUMNS(*) IS NULL',
    '#1 = 1',
    '$1',
    'true) OR (true',
    'true; SELECT 1',
    'true FROM other',
    'true, false',
    'true UNION SELECT 1',
    `email.lower() = ''`,
    'unnest([true])',
    'user() = email',
  ];
  const fit = [
    `j->'a' IS NULL`,
    `trim(email) ILIKE 'a%' -- note`,
    `nullif(id, 1) BETWEEN 1 AND 2`,
    `age(a, b) > INTERVAL 1 DAY`,
    `list_sum([x * 2 FOR x IN l]) > 1`,
    `s.f[1] = {'a': 1}.a`,
  ];
  test('on an expression that could read anything but its row', async () => {
    const verdicts = [];
    await checkRules([...unfit, ...fit].map((where) => ({ match: 't', where }))).catch(() => undefined);
    for (const where of [...unfit, ...fit])
      verdicts.push([
        where,
        await checkRules([{ match: 't', where }]).then(
          () => 'fit',
          ({ code }) => code,
        ),
      ]);
    expect(verdicts).toEqual([
      ...unfit.map((where) => [where, 'SETTINGS_INVALID']),
      ...fit.map((where) => [where, 'fit']),
    ]);
    const today = [{ match: 'customers', where: 'created_at > current_date' }];
    await expect(allChanges(await customers(), today)).rejects.toMatchObject({ code: 'SETTINGS_INVALID' });
  });
});
