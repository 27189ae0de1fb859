import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { BY_ID, lakeAndDatabase } from './support/pipeline.js';

const mode = 'changelog';

test('logs each event with its commit, and outlives the snapshots', async () => {
  const { lake, database, open } = await lakeAndDatabase(
    'CREATE TABLE t AS SELECT 9007199254740993 AS id, 1.50 AS total, 0::DOUBLE AS f',
  );
  const log = await open({ mode });
  await log.sync();
  await lake.run(
    `BEGIN; UPDATE t SET f = '-0.0'; CALL lake.set_commit_message('it''s me', 'Two "lines"\n', extra_info => 'job 7'); COMMIT`,
    'DELETE FROM t',
    'CREATE TABLE keyless AS SELECT 1 AS n',
  );
  const counts = (await log.sync()).flatMap(({ events }) => events.map(({ op, count }) => `${count} ${op}`));
  expect(counts.sort()).toEqual(['1 c', '1 d', '1 u']);
  const times = await lake.rows(
    'SELECT epoch_us(snapshot_time)::TEXT AS us FROM lake.snapshots() WHERE snapshot_id > 0',
  );
  await lake.run(`CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 DAY)`);
  await log.sync();

  const key = '{"id": 9007199254740993}';
  const row = (f: string) => `{"f": ${f}, "id": 9007199254740993, "total": "1.50"}`;
  const events = await database.rows(
    `SELECT snapshot_id::int, author, commit_message, commit_extra_info, schema_name, table_name, op,
       key::text, before::text, after::text FROM _lakewake.changelog ORDER BY id`,
  );
  expect(events.map(Object.values)).toEqual([
    [1, null, null, null, 'main', 't', 'r', key, null, row('0.0')],
    [2, "it's me", 'Two "lines"\n', 'job 7', 'main', 't', 'u', key, row('0.0'), row('"-0.0"')],
    [3, null, null, null, 'main', 't', 'd', key, row('"-0.0"'), null],
    [4, null, null, null, 'main', 'keyless', 'c', null, null, '{"n": 1}'],
  ]);
  expect(
    await database.rows(
      'SELECT (extract(epoch FROM snapshot_time) * 1e6)::bigint AS us FROM _lakewake.changelog ORDER BY id',
    ),
  ).toEqual(times);
});

test('a large commit is logged whole, with both images', async () => {
  const { lake, database, syncOnce } = await lakeAndDatabase(
    'CREATE TABLE t AS SELECT i AS id, 0 AS v FROM range(30000) r(i)',
  );
  await lake.run('UPDATE t SET v = id + 1');
  await syncOnce({ mode }, { start: 'earliest' });
  expect(
    await database.rows(`SELECT op, count(*)::int, bool_and(key -> 'id' = after -> 'id') AS keyed, sum((before -> 'v')::int) AS v
      FROM _lakewake.changelog WHERE snapshot_time > now() - interval '1 hour' GROUP BY op ORDER BY op`),
  ).toEqual([
    { op: 'c', count: 30_000, keyed: true, v: null },
    { op: 'u', count: 30_000, keyed: true, v: '0' },
  ]);
});

test('U+0000 stops it at the cell, until the user says what to store', async () => {
  const { lake, database, syncOnce } = await lakeAndDatabase('CREATE TABLE t (id INT, v TEXT)');
  await syncOnce({ mode });
  await lake.run(`INSERT INTO t VALUES (1, 'a' || chr(0))`, `INSERT INTO t VALUES (2, 'b')`);
  await expect(syncOnce({ mode })).rejects.toMatchObject({
    code: 'VALUE_UNSUPPORTED',
    context: { table: 'main.t', column: 'v', key: '{"id":1}', snapshot: 2 },
  });
  await syncOnce({ mode, replace_nul: '?' });
  expect(await database.values(`SELECT after ->> 'v' FROM _lakewake.changelog ORDER BY id`)).toEqual(['a?', 'b']);
});

test("it shares a database with a mirror, moves with its setting, and takes no user's table", async () => {
  const { database, syncOnce } = await lakeAndDatabase('CREATE TABLE t AS SELECT 1 AS id');
  await syncOnce();
  await syncOnce({ mode }, { sinkName: 'log' });
  await database.rows('CREATE TABLE mine ()');
  await expect(syncOnce({ mode, changelog_table: 'mine' }, { sinkName: 'log' })).rejects.toMatchObject({
    code: 'SINK_TABLE_EXISTS',
  });
  await syncOnce({ mode, changelog_table: 'audit.events' }, { sinkName: 'log' });
  expect(await database.values('SELECT op FROM audit.events')).toEqual(['r']);
});

test('without its offset, it refuses to log the same events again', async () => {
  const { database, syncOnce } = await lakeAndDatabase('CREATE TABLE t AS SELECT 1 AS id');
  await syncOnce({ mode });
  await database.rows('DELETE FROM _lakewake.offsets');
  await expect(syncOnce({ mode })).rejects.toMatchObject({ code: 'OFFSET_DAMAGED' });
});

test('retain deletes the events of old commits, in any order of ids, while the lake is quiet', async () => {
  const { database, syncOnce } = await lakeAndDatabase('CREATE TABLE t AS SELECT range AS id FROM range(25000)');
  await syncOnce({ mode });
  await database.rows(
    `UPDATE _lakewake.changelog SET snapshot_time = now() - interval '1 day' * CASE id WHEN 5 THEN 89 ELSE 91 END`,
  );
  await syncOnce({ mode, retain: '90d' });
  expect(await database.values('SELECT id::int FROM _lakewake.changelog')).toEqual([5]);
});

test("a resync logs the rows that vanished, so the manual's view has the table as it was at any time", async () => {
  const { lake, database, open } = await lakeAndDatabase(
    `CREATE TABLE orders AS SELECT i AS id, 'a' AS note, 'hidden' AS card FROM range(3) r(i)`,
    'CREATE TABLE keyless AS SELECT i % 2 AS n FROM range(3) r(i)',
    'CREATE TABLE gone AS SELECT 1 AS id',
  );
  const tableAt = async () => ({
    at: (await database.values('SELECT clock_timestamp()::text'))[0],
    rows: await lake.rows('SELECT id::INT AS id, note FROM orders ORDER BY id'),
  });
  const first = await open({ mode });
  await first.sync();
  const past = [await tableAt()];
  await lake.run(`UPDATE orders SET note = 'b' WHERE id = 0`);
  await lake.run(
    'ALTER TABLE keyless ADD c INT',
    'INSERT INTO keyless (n) VALUES (5)',
    'ALTER TABLE keyless DROP c',
    'DELETE FROM keyless WHERE n = 5',
  );
  await first.sync();
  await first.close();
  past.push(await tableAt());
  await lake.run(
    'DELETE FROM orders WHERE id = 1',
    `UPDATE orders SET note = 'c' WHERE id = 2`,
    'DELETE FROM keyless WHERE n = 1',
    'DROP TABLE gone',
  );
  const second = await open({ mode }, { tables: [...BY_ID, { match: 'orders', excludeColumns: ['card'] }] });
  for (const id of ['once', 'twice']) await second.sync({ command: { id, kind: 'resync' } });
  past.push(await tableAt());

  expect(
    await database.values(
      `SELECT table_name || before FROM _lakewake.changelog WHERE op = 'd' AND key IS NOT NULL ORDER BY 1`,
    ),
  ).toEqual(['gone{"id": 1}', 'orders{"id": 1, "note": "a"}']);
  expect(
    await database.values(
      `SELECT sum(CASE op WHEN 'd' THEN -1 ELSE 1 END)::int FROM _lakewake.changelog WHERE table_name = 'keyless' GROUP BY coalesce(after, before) -> 'n' ORDER BY 1`,
    ),
  ).toEqual([0, 0, 2]);
  await database.rows(/```sql\n(CREATE VIEW row_history.*?)```/s.exec(readFileSync('docs/postgres.md', 'utf8'))![1]);
  for (const { at, rows } of past) {
    const asOf = `SELECT (image ->> 'id')::int AS id, image ->> 'note' AS note FROM row_history
      WHERE table_name = 'orders' AND tstzrange(valid_from, valid_to) @> $1::timestamptz ORDER BY 1`;
    expect(await database.rows(asOf, [at])).toEqual(rows);
  }
});

test('a mirror says what a dropped table takes along, and `on_drop: keep` saves that through a rebuild', async () => {
  const { lake, database, syncOnce } = await lakeAndDatabase('CREATE TABLE t AS SELECT 1 AS id, 2 AS n');
  await syncOnce();
  await database.rows('CREATE INDEX mine ON t (n); GRANT SELECT ON t TO PUBLIC');
  for (const step of ['DROP TABLE t', 'CREATE TABLE t AS SELECT 3 AS id, 4 AS n'])
    await lake.run(step).then(() => syncOnce({ on_drop: 'keep' }));
  expect(await database.contents('t')).toEqual(['(3,4)']);
  await lake.run('DROP TABLE t');
  expect((await syncOnce()).logs.filter(({ level }) => level === 'warn')).toMatchObject([
    {
      lost: ['GRANT SELECT ON "public"."t" TO PUBLIC', 'CREATE INDEX mine ON public.t USING btree (n)'],
      remedy: expect.stringContaining('on_drop: keep'),
    },
  ]);
});
