import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { newDatabase } from '../postgres/support/database.js';
import { sharedKafka, uniquePrefix } from '../services/kafka.js';
import { readSettled } from '../services/kcat.js';
import { lakewake } from '../support/cli.js';
import { dumpMirror, TestLake, withDuckdbFile } from '../support/lake.js';

function blocksOf(page: string, language: string) {
  const pattern = new RegExp(`^\`\`\`${language}\\n(.*?)\\n\`\`\``, 'gms');
  return [...readFileSync(page, 'utf8').matchAll(pattern)].map(([, block]) => block);
}

function anchorsOf(page: string) {
  const headings = readFileSync(page, 'utf8').match(/^#+ .*/gm) ?? [];
  return headings.map((line) =>
    line
      .replace(/^#+ |[^\w -]/g, '')
      .replaceAll(' ', '-')
      .toLowerCase(),
  );
}

test('every link, and every file of src that the manual names, exists', () => {
  const pages = ['README.md', ...readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []))];
  const broken = pages.flatMap((page) =>
    [...readFileSync(page, 'utf8').matchAll(/\]\((?!https:)([^)#]*)(?:#([^)]+))?\)/g)].flatMap(
      ([link, path, anchor]) => {
        const file = path ? join(dirname(page), path) : page;
        return existsSync(file) && (!anchor || anchorsOf(file).includes(anchor)) ? [] : `${page}: ${link}`;
      },
    ),
  );
  const named = readFileSync('docs/design.md', 'utf8').match(/(?<=`)\w+\/[\w/-]+\.ts(?=`)/g)!;
  expect([...broken, ...named.filter((path) => !existsSync(`src/${path}`))]).toEqual([]);
});

test('the worked example gives each sink what the page shows', async () => {
  const page = 'docs/one-commit.md';
  const [[create, commit], [changelog, topic]] = [blocksOf(page, 'sql'), blocksOf(page, 'text')];
  const [lake, database, brokers] = [await TestLake.create('sqlite'), await newDatabase(), await sharedKafka()];
  const env = { APP_URL: database.url, BROKERS: brokers, LAKEWAKE_NAME: uniquePrefix() };
  writeFileSync(join(lake.folder, 'lakewake.yaml'), blocksOf(page, 'yaml')[0]);
  for (const sql of [create, commit]) {
    await lake.run(sql);
    const { code, stderr } = await lakewake(['run', '--once'], { cwd: lake.folder, env });
    expect(code, stderr).toBe(0);
  }

  const mirror = join(lake.folder, 'mirror.duckdb');
  expect(await dumpMirror(mirror)).toEqual(await lake.dump());
  const stored = await withDuckdbFile(mirror, (it) => it.runAndReadAll('SELECT cursor FROM _lakewake.offsets'));
  const { format, snapshotId, nextFileId, tables } = JSON.parse(blocksOf('docs/design.md', 'json')[0]);
  expect(JSON.parse(String(stored.getRows()[0][0]))).toMatchObject({ format, snapshotId, nextFileId, tables });
  expect(await database.contents('(SELECT * FROM orders WHERE id IN (7, 8))')).toEqual(['(7,paid)']);
  const lines = await database.values(
    `SELECT trim(concat_ws(' | ', snapshot_id, author, op, key, before, coalesce(after::text, '')))
     FROM _lakewake.changelog WHERE op <> 'r' ORDER BY id`,
  );
  expect(lines).toEqual(changelog.split('\n'));
  const records = (await readSettled(brokers, `${env.LAKEWAKE_NAME}.main.orders`)).slice(100);
  const shown = (value: string | null) => value && value.replace(/,"ts_ms":.*/, '}');
  expect(records.map(({ key, value }) => `${key} ${shown(value)}`)).toEqual(topic.split('\n'));
});
