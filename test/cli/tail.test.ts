import { readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import picocolors from 'picocolors';
import { expect, test } from 'vitest';
import { EventLines } from '../../src/cli/terminal/event-lines.js';
import type { RawEvent } from '../../src/events/change.js';
import { ask, askJson, commit, settingsFile } from '../read/stage.js';
import { jsonLines, startLakewake } from '../support/cli.js';
import { scratchFolder, TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';

test('it groups by commit in order, says who and why, and keeps every digit and every hostile character as text', async () => {
  const lake = await TestLake.create('sqlite-wal');
  await lake.run('CREATE TABLE a (id BIGINT, note VARCHAR, pin INT)', 'CREATE TABLE b (id INT)');
  await commit(
    lake,
    'ann\x1b[2J',
    'First\nsnapshot 9',
    'INSERT INTO b VALUES (1)',
    `INSERT INTO a VALUES (9007199254740993, 'x\x1b[0m\x9b', 7)`,
  );
  await commit(lake, 'bob', 'Second', 'UPDATE a SET note = NULL', 'DELETE FROM b');

  expect((await ask(lake, 'tail', '--after', 2)).replace(/\d{4}-\S+ \S+ UTC/g, 'TIME').split('\n')).toEqual(
    [
      String.raw`snapshot 3  TIME  ann\u001b[2J  First\nsnapshot 9`,
      String.raw`  + main.a  id=9007199254740993  note="x\u001b[0m\u009b" pin=7`,
      '  + main.b  id=1',
      '',
      'snapshot 4  TIME  bob  Second',
      String.raw`  ~ main.a  id=9007199254740993  note: "x\u001b[0m\u009b" → NULL  pin=7`,
      '  - main.b  id=1',
      '',
    ].map((line) => expect.stringMatching(new RegExp(`^${line.replace(/[\\[+.]/g, '\\$&')}$`, 'i'))),
  );

  const config = settingsFile(lake, { name: 'shop', tables: ['*.*', { match: 'a', exclude_columns: 'pin' }] });
  const json = await ask(lake, 'tail', 'A', '--after', '1h', '--until', 3, '--json', '--config', config);
  expect(json).toContain('"after":{"id":9007199254740993,');
  expect(jsonLines(json)).toMatchObject([
    { op: 'c', source: { name: 'shop', table: 'a', snapshot_id: 3, author: 'ann\x1b[2J' } },
  ]);
  expect(json).not.toContain('pin');
  expect(readdirSync(lake.folder).filter((name) => /lakewake(?!\.yaml)/.test(name))).toEqual([]);
});

test('following, it waits out a missing file and a missing catalog, and prints each event once', async () => {
  const lake = await TestLake.create('duckdb', { attach: 'DATA_INLINING_ROW_LIMIT 0' });
  await lake.run('CREATE TABLE a AS SELECT 0 AS id', 'CREATE TABLE b (id INT)');
  const tail = startLakewake(['tail', '--json', '--lake', lake.catalog]);
  const ids = () => jsonLines(tail.stdout.slice(0, tail.stdout.lastIndexOf('\n') + 1)).map(({ after }) => after.id);
  await until(() => tail.stderr.includes('Following'), 'tail to start');

  tail.child.kill('SIGSTOP');
  await commit(lake, 'x', 'Both', 'INSERT INTO a VALUES (1)', 'INSERT INTO b VALUES (2)');
  const folder = join(lake.folder, 'data/main/b');
  renameSync(folder, `${folder}.away`);
  tail.child.kill('SIGCONT');
  await until(() => tail.stderr.includes('FILE_UNREADABLE'), 'the missing file to be noticed');
  expect(ids()).toEqual([]);
  renameSync(`${folder}.away`, folder);
  await until(() => ids().length >= 2, 'the first commit');

  lake.close();
  renameSync(lake.catalog, `${lake.catalog}.away`);
  await until(() => tail.stderr.includes('CATALOG_'), 'the missing catalog to be noticed');
  renameSync(`${lake.catalog}.away`, lake.catalog);
  await lake.reopen();
  await lake.run('INSERT INTO a VALUES (3)');
  await until(() => ids().length >= 3 || tail.child.exitCode !== null, 'the second commit');
  expect(await tail.kill('SIGTERM')).toMatchObject({ code: 0 });
  expect(ids()).toEqual([1, 2, 3]);
});

test('it waits for a slow reader, and ends quietly and tidily when the reader goes', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run('CREATE TABLE t AS SELECT i AS id FROM range(20000) t(i)');
  expect((await askJson(lake, 'tail', '--after', 0)).map(({ after }) => after.id)).toEqual(
    Array.from({ length: 20_000 }, (_, id) => id),
  );

  const TMPDIR = scratchFolder();
  const tail = startLakewake(['tail', '--after', '0', '--json', '--lake', lake.catalog], { env: { TMPDIR } });
  tail.child.stdout.once('data', () => tail.child.stdout.destroy());
  expect(await tail.exited).toMatchObject({ code: 0, stderr: '' });
  expect(readdirSync(TMPDIR)).toEqual([]);
});

test('on a terminal it highlights the changed cells, and cuts long ones where they differ', () => {
  const columns = ['note', 'id', 'rest'].map((name, id) => ({
    id,
    name,
    type: 'varchar',
    children: [],
    initialDefault: null,
  }));
  const row = (word: string) => JSON.stringify({ note: `${'a'.repeat(100)}${word}`, id: 'k', rest: 'b'.repeat(40) });
  const event = {
    snapshot: { id: 1 },
    table: { schema: 's', name: 't', columns, key: [] },
    op: 'u',
    before: row('old'),
    after: row('new'),
  };
  const colors = picocolors.createColors(true);
  const [line] = new EventLines(colors, { width: 80, withHeadings: false }).ofEvent(event as unknown as RawEvent);
  const lead = `…${'a'.repeat(12)}`;
  expect(line).toContain(
    `${colors.bold('id="k"')}  note: ${colors.red(`${lead}old"`)} → ${colors.bold(colors.green(`${lead}new"`))}`,
  );
  expect(line).not.toContain('rest');
});
