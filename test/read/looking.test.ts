import { expect, test } from 'vitest';
import { changesOf } from '../../src/events/change.js';
import { rowHistory } from '../../src/read/history.js';
import { readLog, type LogOptions } from '../../src/read/log.js';
import type { LakeReader } from '../../src/read/reader.js';
import { rawEvents } from '../../src/read/staging.js';
import { lakewake } from '../support/cli.js';
import { TestLake } from '../support/lake.js';
import { ask, askJson, commit, readerOf } from './stage.js';

async function logOf(reader: LakeReader, options: LogOptions = {}) {
  const summaries = [];
  for await (const { summary } of readLog(reader, options)) summaries.push(summary);
  return summaries;
}

async function historyOf(reader: LakeReader, where: string, key?: string[]) {
  const found = [];
  for await (const staged of rowHistory(reader, { table: { schema: 'main', name: 't' }, filter: { where }, key })) {
    for await (const { snapshotId, op, before, after } of changesOf(rawEvents(staged, 'test')))
      found.push([snapshotId, op, after ?? before]);
  }
  return found;
}

test('log counts rows, tells column changes, marks maintenance, filters, and shows where history has expired', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run('CREATE TABLE t (id INT, n INT)', 'CREATE TABLE other (id INT)');
  for (let id = 0; id < 12; id++)
    await commit(lake, id % 5 ? 'a' : 'b', `Row ${id}`, `INSERT INTO t VALUES (${id}, 0)`);
  await commit(
    lake,
    'a',
    'Mixed',
    'UPDATE t SET n = 1 WHERE id < 3',
    'DELETE FROM t WHERE id > 9',
    'INSERT INTO other VALUES (1)',
  );
  await commit(
    lake,
    'a',
    'Shape',
    'ALTER TABLE t RENAME n TO m',
    'ALTER TABLE t ALTER id TYPE BIGINT',
    'ALTER TABLE t ADD x DATE',
  );
  await lake.run(`CALL ducklake_flush_inlined_data('lake', table_name => 't')`);
  const reader = readerOf(lake);
  const idsOf = async (options: LogOptions) => (await logOf(reader, options)).map(({ snapshot_id }) => snapshot_id);

  const all = await logOf(reader);
  expect(all.map(({ snapshot_id }) => snapshot_id)).toEqual(Array.from({ length: 18 }, (_, index) => 17 - index));
  expect(all.slice(0, 4)).toMatchObject([
    { maintenance: true, tables: [] },
    {
      tables: [
        {
          added: 0,
          column_changes: [
            'column id changed from INTEGER to BIGINT',
            'column n renamed to m',
            'column x added (DATE)',
          ],
        },
      ],
    },
    {
      maintenance: false,
      tables: [
        { table: 'other', added: 1 },
        { table: 't', added: 0, changed: 3, removed: 2 },
      ],
    },
    { commit_message: 'Row 11', tables: [{ added: 1 }] },
  ]);
  expect(await logOf(reader, { author: 'b' })).toMatchObject(
    [13, 8, 3].map((id) => ({ snapshot_id: id, tables: [{ added: 1 }] })),
  );
  expect(await idsOf({ table: 'other' })).toEqual([15, 2]);
  expect(await idsOf({ since: new Date(all[2].time), until: 16 })).toEqual([16, 15]);
  expect(await idsOf({ after: 15, table: 't' })).toEqual([17, 16]);

  await lake.run(`CALL ducklake_expire_snapshots('lake', versions => [0, 1, 2, 4, 5])`);
  const text = await ask(lake, 'log');
  expect(text).toContain('maintenance: inlined rows flushed');
  expect(text).toMatch(
    /Row 3\n {2}main.t {2}3 added\n {2}includes the expired snapshots after 3\n\n.*Row 0\n {2}the oldest snapshot/,
  );
  const { stderr: ofHistory } = await lakewake(['history', 't', '--where', 'id = 1', '--lake', lake.catalog]);
  expect(ofHistory).toContain('Snapshot 6 includes the expired snapshots after 3, so another author');
  for (const args of [
    ['diff', 't', '1', '6'],
    ['undo', '99'],
    ['tail', '--after', '4'],
  ]) {
    const { code, stdout, stderr } = await lakewake([...args, '--lake', lake.catalog]);
    expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
    expect(stderr).toContain('The retained snapshots are 3 to 17');
  }
});

test('history follows a row through renames, new columns, replacements and a drop', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run(
    `CREATE TABLE t AS FROM (VALUES (1, 'a'), (2, 'b')) t(no, v)`,
    'ALTER TABLE t RENAME no TO id',
    'ALTER TABLE t ADD w INT',
    'UPDATE t SET w = 5',
    'CREATE OR REPLACE TABLE t AS SELECT id::BIGINT AS id, v, w + 1 AS w FROM t',
    'DROP TABLE t',
  );
  const reader = readerOf(lake);
  expect(await historyOf(reader, 'id = 1', ['id'])).toEqual([
    [1, 'c', { no: 1, v: 'a' }],
    [4, 'u', { id: 1, v: 'a', w: 5 }],
    [5, 'u', { id: 1n, v: 'a', w: 6 }],
    [6, 'd', { id: 1n, v: 'a', w: 6 }],
  ]);
  expect((await historyOf(reader, `t.w IS NULL AND v = 'b'`)).map(([id, op]) => `${id}${op}`)).toEqual(['1c', '4u']);
  for (const where of ['nope = 1', 'id =', 'true; SELECT 1', 'true) OR (true', 'v = 3']) {
    await expect(historyOf(reader, where), where).rejects.toMatchObject({ code: 'USAGE' });
  }
});

test('diff is net, and a wrong table, key or order is a usage error', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run(
    'CREATE TABLE orders AS SELECT i::INT AS id, 0 AS n FROM range(3) t(i)',
    'UPDATE orders SET n = 1',
    'INSERT INTO orders VALUES (9, 9)',
    'UPDATE orders SET n = id * 2',
    'DELETE FROM orders WHERE id IN (2, 9)',
  );
  expect(
    (await askJson(lake, 'diff', 'orders', 1, 5, '--key', 'id')).map(({ op, before, after }) => [op, before, after]),
  ).toEqual([
    ['d', { id: 2, n: 0 }, null],
    ['u', { id: 1, n: 0 }, { id: 1, n: 2 }],
  ]);
  for (const [args, message] of [
    [['order', '1'], 'Did you mean orders?'],
    [['orders', '1', '--key', 'idd'], 'has no column'],
    [['orders', '3', '1'], 'older point first'],
  ] as const) {
    expect(await lakewake(['diff', ...args, '--lake', lake.catalog])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });
  }
});

test('history goes back through the earlier names of a table, whatever its columns are called', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run(
    'CREATE TABLE old AS SELECT 1 AS id, 0 AS a1, 0 AS b1',
    'UPDATE old SET a1 = 5',
    'ALTER TABLE old RENAME TO t',
    'CREATE TABLE old AS FROM t',
  );
  const events = await historyOf(readerOf(lake), 'id = 1');
  expect(events.map(([id, op]) => `${id}${op}`)).toEqual(['1c', '2u', '3d', '3c']);
  const [renaming] = await logOf(readerOf(lake), { table: 'old', since: 3, until: 3 });
  expect(renaming.tables).toMatchObject([{ table: 'old', removed: 1, column_changes: ['table renamed'] }]);
});
