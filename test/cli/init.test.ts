import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { settingsText } from '../../src/cli/init/settings-text.js';
import { findSettings } from '../../src/config/find.js';
import { defineSettings } from '../../src/config/library.js';
import { lakewake } from '../support/cli.js';
import { dumpMirror, scratchFolder, TestLake } from '../support/lake.js';

test('init suggests only keys that hold, and what it writes runs as it is', async () => {
  const lake = await TestLake.create('sqlite-wal');
  await lake.run(
    `CREATE TABLE categories AS FROM (VALUES ('a', 1, 'x'), ('a', 2, 'y')) t(name, category_id, api_token)`,
    'CREATE TABLE doubled AS FROM (VALUES (1), (1)) t(id)',
    'CREATE TABLE holey AS FROM (VALUES (1), (NULL)) t(id)',
    'CREATE TABLE links AS FROM (VALUES (1, 1), (1, 2), (2, 1)) t(a_id, b_id)',
    'CREATE TABLE "odd: #${name}.*" AS SELECT 1 AS "ID"',
    'CREATE TABLE _dlt_loads AS SELECT 1 AS id',
    'CREATE SCHEMA main_staging; CREATE TABLE main_staging.categories AS FROM categories',
  );
  const cwd = lake.folder;
  const init = await lakewake(['init', '--lake', lake.catalog], { cwd });
  expect(init, init.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining('5 tables, 2 with a key') });

  const text = readFileSync(join(cwd, 'lakewake.yaml'), 'utf8');
  expect(text).toContain('catalog: sqlite:lake.sqlite');
  expect(text).toContain('main.doubled # id has repeats or NULLs');
  expect(text).toContain('# key: [a_id, b_id] # a guess: unique in all 3 rows');
  expect(text).toContain('# exclude_columns: [api_token]');
  expect(text).toContain('# mask: { api_token: hash }');
  expect(findSettings({}, {}, cwd).tables!.filter(({ key }) => key)).toMatchObject([
    { match: 'main.categories', key: ['category_id'] },
    { match: 'main."odd: #${name}.*"', key: ['ID'] },
  ]);

  expect(await lakewake(['run', '--once'], { cwd })).toMatchObject({ code: 0 });
  const wanted = Object.entries(await lake.dump()).filter(([name]) => !/_dlt|_staging/.test(name));
  expect(await dumpMirror(join(cwd, 'mirror.duckdb'))).toEqual(Object.fromEntries(wanted));

  expect(await lakewake(['init', '--lake', lake.catalog], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--force'),
  });
  expect(readFileSync(join(cwd, 'lakewake.yaml'), 'utf8')).toBe(text);
});

test.each([
  ['postgresql://me:p@ss%2F@db/lake', 'p@ss%2F'],
  ['postgresql://db/lake?password=pa55&sslmode=require', 'pa55'],
  ['host=db password=pa&55 dbname=lake', 'pa&55'],
  [String.raw`password = 'pa \'55' host=db`, String.raw`pa \'55`],
])('the password of %s becomes a variable', (connection, password) => {
  const { text, needed } = settingsText({
    settings: defineSettings({ lake: 'x' }),
    location: { kind: 'postgres', connection },
    profile: { tables: [], stagingSchemas: [] },
    target: undefined,
    folder: '/',
  });
  expect(needed).toEqual(['LAKE_PASSWORD']);
  expect(text).not.toContain('55');
  expect(findSettings({}, { LAKEWAKE_SETTINGS: text, LAKE_PASSWORD: password }, scratchFolder()).lake.catalog).toBe(
    `postgres:${connection}`,
  );
});
