import { expect, test } from 'vitest';
import { defineSettings, type SettingsInput } from '../../src/config/library.js';
import { run } from '../../src/daemon/run.js';
import { changes } from '../../src/read/changes.js';
import { ViewerApi } from '../../src/viewer/api.js';
import { detailsOf } from '../../src/viewer/cell-detail.js';
import type { GridRow } from '../../src/viewer/grid.js';
import type { Found, History } from '../../src/viewer/table-rows.js';
import { closeAfterTest } from '../support/cleanup.js';
import { recordingLogger } from '../support/follow.js';
import { TestLake } from '../support/lake.js';

function apiOf(lake: TestLake, more: Partial<SettingsInput> = {}) {
  const settings = defineSettings({ lake: lake.catalog, ...more }, lake.folder);
  const api = new ViewerApi(settings, recordingLogger());
  closeAfterTest(() => api.close());
  const ask = <Answer>(route: string, query: Record<string, unknown> = {}) => {
    const given = Object.entries({ schema: 'main', table: 't', ...query }).filter(([, value]) => value !== undefined);
    const texts = given.map(([name, value]) => [name, typeof value === 'string' ? value : JSON.stringify(value)]);
    return api.routes.get(route)!(new URLSearchParams(texts)) as Promise<Answer>;
  };
  const historyOf = async (id: number, { identity, digest }: GridRow, more = {}) => {
    const { changes } = await ask<History>('history', { id, cells: identity ?? undefined, digest, ...more });
    return changes.map(({ commit, row, doubt }) => [commit.snapshot_id, row.op, doubt].join(' ').trim());
  };
  return { ask, historyOf, settings };
}

/** A type, the value of one row, that of the other, and how a person types the first. */
const VALUES = [
  ['VARCHAR', `'it''s "x" \\ é'`, `'y'`, `it's "x" \\ é`],
  ['BIGINT', '9007199254740993', '9007199254740992', '9007199254740993'],
  ['DECIMAL(38, 2)', '123456789012345678901234.01', '123456789012345678901234.02', '123456789012345678901234.01'],
  ['FLOAT', '0.1', `'nan'`, '0.1'],
  ['BOOLEAN', 'true', 'false', 'true'],
  ['TIMESTAMPTZ', `'2024-02-29 12:00:00Z'`, `'-infinity'`, '2024-02-29T12:00'],
  ['INTERVAL', `'3 days'`, `'1 month'`, '3D'],
  ['UUID', `'354afe16-939a-4ea8-8e17-8bb0840b6886'`, 'uuid()', '354AFE16-939a-4ea8-8e17-8bb0840b6886'],
  ['BLOB', `'\\xCA\\xFE'`, `''`, 'cafe'],
  ['STRUCT(a VARCHAR[])', `{a: ['inner']}`, 'NULL', 'inner'],
  ['VARIANT', `{b: 'deep'}`, '42', 'deep'],
  ['GEOMETRY', `'POINT (1 2)'`, 'NULL', undefined],
] as const;

test('rows are found, counted and followed whatever their types', async () => {
  const lake = await TestLake.create('duckdb', { attach: 'DATA_INLINING_ROW_LIMIT 0' });
  const row = (side: 1 | 2) => VALUES.map((one, index) => `CAST(${one[side]} AS ${one[0]}) AS v${index}`).join(', ');
  await lake.run(`CREATE TABLE t AS SELECT ${row(1)}, 0 AS n UNION ALL SELECT ${row(2)}, 0`, 'UPDATE t SET n = 7');
  const { ask, historyOf } = apiOf(lake);
  for (const [index, [type, , , text]] of VALUES.entries()) {
    const filters = [
      [`v${index}`, /^(?:STRUCT|VARIANT|INTERVAL)/.test(type) ? 'contains' : text ? '=' : 'is not null', text ?? ''],
    ];
    expect(await ask('find', { filters, value: text }), type).toMatchObject({
      count: 1,
      rows: [{ after: { 4: 'true' } }],
    });
  }
  expect(await ask('find', { filters: [['n', '=', '7.4']] })).toMatchObject({ count: 0 });
  expect(await ask('find', { filters: [['n', '<', '1e30']] })).toMatchObject({ count: 2 });
  expect(await ask('commit', { id: 2 })).toMatchObject({ parts: [{ changed_cells: [...VALUES.map(() => 0), 2] }] });
  const { rows } = await ask<Found>('find');
  await lake.run('DELETE FROM t WHERE v4');
  expect([await historyOf(2, rows[0]), await historyOf(2, rows[1])]).toEqual([
    ['1 c', '2 u', '3 d'],
    ['1 c', '2 u'],
  ]);
  expect(await ask('find', { removed: 1, value: 'deep' })).toMatchObject({
    rows: [{ removed_by: { snapshot_id: 3 } }],
  });
  await expect(ask('find', { value: 'x'.repeat(1001) })).rejects.toMatchObject({
    remedy: expect.stringContaining('at most 1000'),
  });
});

test('a masked value and a filtered row cannot be found, and a hashed key has its history', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run(
    `CREATE TABLE t AS FROM (VALUES ('ann@x', 'DE', 1), ('bob@x', 'FR', 1)) v(email, land, n)`,
    'UPDATE t SET n = 2',
    'DELETE FROM t',
    `INSERT INTO t VALUES ('ann@x', 'DE', 3), ('bob@x', 'FR', 3)`,
  );
  const shape = { key: 'email', where: `land = 'DE'`, mask: { email: 'hash' as const }, set: { twice: 'n * 2' } };
  const { ask, historyOf } = apiOf(lake, { mask_key: 'k', tables: [{ match: 't', ...shape }] });
  const searches = [{ value: 'ann@x' }, { value: 'FR' }, { filters: [['email', 'contains', '@']] }];
  for (const search of searches) {
    const counts = [
      await ask('find', search),
      await ask('find', { ...search, removed: 1 }),
      await ask('changes', { ...search, id: 2, part: 0 }),
    ];
    expect(counts).toMatchObject([{ count: 0 }, { count: 0 }, { count: 0 }]);
  }
  const { rows } = await ask<Found>('find', { filters: [['twice', '=', '6']] });
  expect(rows).toHaveLength(1);
  expect(await historyOf(4, rows[0])).toEqual(['1 c', '2 u', '3 d', '4 c']);
  expect(await historyOf(4, { ...rows[0], identity: { email: '"ann@x"' } })).toEqual([]);
});

test('a row that a job writes anew is linked by a column that looks like a key, or else its trail is said to end', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run(
    `BEGIN; CREATE TABLE t AS SELECT 1 AS id, 5 AS n; CREATE TABLE u AS SELECT 'a' AS dept, 5 AS n; COMMIT`,
    'CREATE OR REPLACE TABLE t AS SELECT id, 6 AS n FROM t',
    `BEGIN; DELETE FROM u; INSERT INTO u VALUES ('a', 6); COMMIT`,
    'UPDATE t SET id = 2',
  );
  const { ask, historyOf } = apiOf(lake);
  const [[ofT], [ofU]] = [(await ask<Found>('find')).rows, (await ask<Found>('find', { table: 'u' })).rows];
  expect(await historyOf(4, ofT)).toEqual(['1 c', '2 d lookalike', '2 c', '4 u']);
  expect(await historyOf(4, ofU, { table: 'u' })).toEqual(['3 c rewritten']);

  const wasFive = { table: 'u', removed: 1, value: '5' };
  const [removed] = (await ask<Found>('find', wasFive)).rows;
  expect(await historyOf(3, removed, wasFive)).toEqual(['1 c', '3 d rewritten']);
  expect(await apiOf(lake, { tables: [{ match: 'u', key: 'dept' }] }).ask('find', wasFive)).toMatchObject({ count: 0 });
});

test.each(['lake', 'none'] as const)(
  'with offsets: %s, readers hide what the sinks remember, and warn if none does',
  async (offsets) => {
    const lake = await TestLake.create('duckdb');
    await lake.run(
      `CREATE TABLE old AS SELECT 1 AS id, 'secret' AS card, 'secret' AS phone`,
      'ALTER TABLE old RENAME card TO pan',
    );
    await lake.run('ALTER TABLE old RENAME TO t', 'CREATE OR REPLACE TABLE t AS FROM t', 'UPDATE t SET id = 2');
    const tables = ['*.*', { match: 'old', exclude_columns: 'card', mask: { phone: 'redact' as const } }];
    const { settings } = apiOf(lake, { offsets, tables, sinks: { laptop: { type: 'duckdb', path: 'mirror.duckdb' } } });
    await run(settings, { once: true });
    await lake.run(`CALL ducklake_expire_snapshots('lake', versions => [0, 1, 2, 3])`);
    const read = async (given: typeof settings) => {
      const [{ log, lines }, rows] = [recordingLogger(), [] as unknown[]];
      for await (const { after } of changes(given, { after: 4, log })) rows.push(after);
      return { rows, warnings: lines.flatMap(({ level, message }) => (level === 'warn' ? message : [])) };
    };
    expect(await read(settings)).toEqual({ rows: [{ id: 2, phone: '***' }], warnings: [] });
    const { warnings } = await read({ ...settings, offsets: 'none', sinks: [] });
    expect(warnings).toContainEqual(
      expect.stringMatching(/^No table matches the rule for old.*bring the rule up to date/),
    );
  },
);

test('an exclusion by the old names or the new holds on both sides of the renames, and after their expiry', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run(`CREATE TABLE customers AS SELECT 1 AS id, 'secret' AS card_number`);
  await lake.run('ALTER TABLE customers RENAME card_number TO pan', 'ALTER TABLE customers RENAME TO t');
  await lake.run('UPDATE t SET id = 2', 'UPDATE t SET id = 3');
  const rowsIn = (id: number, match: string, column: string) =>
    apiOf(lake, { tables: ['*.*', { match, exclude_columns: column }] }).ask('rows', { id, part: 0 });
  expect(await rowsIn(1, 't', 'pan')).toMatchObject([{ after: ['1'] }]);
  await lake.run(`CALL ducklake_expire_snapshots('lake', versions => [0, 1, 2, 3])`);
  expect(await rowsIn(5, 'customers', 'card_number')).toMatchObject([{ before: ['2'], after: ['3'] }]);
});

test("what a sink's rule hides under today's names is hidden in older commits too", async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run(
    `BEGIN; CREATE TABLE staging AS SELECT 1 AS id, 'secret' AS cc; CREATE TABLE pins AS SELECT 'secret' AS pin; COMMIT`,
    'ALTER TABLE staging RENAME cc TO card',
    'ALTER TABLE staging RENAME TO t',
  );
  const tables = [
    { match: 't', exclude_columns: 'card' },
    { match: 'pins', mask: { pin: 'redact' as const } },
  ];
  const { ask } = apiOf(lake, { sinks: { laptop: { type: 'duckdb', path: 'mirror.duckdb', tables } } });
  expect(await ask('commit', { id: 1 })).toMatchObject({ parts: [{ table: 'staging', columns: [{ name: 'id' }] }] });
  expect(await ask('tables')).toMatchObject([{ table: 't', columns: 1 }]);
});

test.each([
  ['a\n', 'a\r\n', '\\u000d', 'whitespace only'],
  ['', '\t', '⇥', 'whitespace only'],
  ['é', 'e\u0301', 'e\\u0301', 'other code points'],
  [`${'x'.repeat(200)}😀`, `${'x'.repeat(200)}😁`, '😁', 'from character 201'],
])('a change that cannot be seen is spelled out: %#', (before, after, changed, label) => {
  expect(detailsOf('VARCHAR', [before, after])?.[1]).toMatchObject({ label, text: { 1: changed } });
});
