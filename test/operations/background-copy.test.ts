import { expect, test } from 'vitest';
import type { Follower } from '../../src/daemon/follower.js';
import { Holds } from '../../src/daemon/holds.js';
import type { SinkDriver } from '../../src/sinks/sink.js';
import { silentLogger } from '../../src/util/logger.js';
import { BY_ID, briefly, replay, rowsOf, TestSink } from '../kafka/support.js';
import { newDatabase, openClient } from '../postgres/support/database.js';
import { driverFor } from '../postgres/support/direct.js';
import { follow, settingsFor, syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';

const ROWS = 51_000;
const RESYNC = { id: 'one', kind: 'resync', tables: ['main.big'] } as const;

/** A lake whose table `small` is delivered, and whose table `big` is not selected yet. */
async function withSmallDelivered(driver: SinkDriver) {
  const lake = await TestLake.create('duckdb');
  await lake.run(
    'CREATE TABLE small AS SELECT 1 AS id',
    `CREATE TABLE big AS SELECT range::INT AS id FROM range(${ROWS})`,
  );
  await syncOnce(lake, driver, { tables: [{ match: 'small', key: ['id'] }] });
  const holds = new Holds(settingsFor(lake, driver).sinks[0], silentLogger, false);
  const forEver = () => follow(lake, driver, { tables: BY_ID, holds });
  return { lake, forEver };
}

function untilJoined(follower: Follower) {
  return until(async () => !(await follower.step()) && !follower.position?.behind, 'the copy to catch up');
}

test('Postgres takes changes of other tables while a table is copied, and while it is reconciled', async () => {
  const database = await newDatabase();
  const { lake, forEver } = await withSmallDelivered(driverFor({ url: database.url }));
  const { follower, sync } = await forEver();
  const blocker = await openClient(database.url);
  const behind = () => database.rows('SELECT lake_table, state FROM _lakewake.behind');
  const isBlocked = () =>
    database.values(
      `SELECT 1 FROM pg_locks WHERE NOT granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`,
    );

  for (const [round, locked] of ['_lakewake.tables', 'big'].entries()) {
    await blocker.query(`BEGIN; LOCK ${locked} IN SHARE MODE`);
    await sync(round ? { command: RESYNC } : {});
    await until(async () => (await isBlocked()).length, 'the copy to wait for the lock');
    await lake.run(`INSERT INTO small VALUES (${round + 2})`, `DELETE FROM big WHERE id = ${round + 10}`);
    await sync();
    expect(await database.contents('small')).toHaveLength(round + 2);
    expect(await behind()).toEqual([{ lake_table: 'main.big', state: 'copying' }]);

    await blocker.query('COMMIT');
    await untilJoined(follower);
    expect(await behind()).toEqual([]);
    expect(await database.values('SELECT count(*)::int FROM big')).toEqual([ROWS - round - 1]);
    await database.rows('DELETE FROM big WHERE id > 50000');
  }

  // Tables that a foreign key ties together change in one transaction.
  await database.rows('ALTER TABLE small ADD FOREIGN KEY (id) REFERENCES big');
  expect(await sync({ command: { ...RESYNC, id: 'two' } })).toMatchObject([
    { batch: { changes: [{ reason: 'resync' }] } },
  ]);
});

test('a rival fences a background copy, and does it again', async () => {
  const database = await newDatabase();
  const { forEver } = await withSmallDelivered(driverFor({ url: database.url }));
  const [first, blocker] = [await forEver(), await openClient(database.url)];
  await blocker.query('BEGIN; LOCK _lakewake.tables IN SHARE MODE');
  await first.sync();
  const waiting = `SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`;
  await until(async () => (await database.values(waiting)).length, 'the copy to wait for the lock');
  const opening = forEver();
  await until(() => first.sync().then(() => false, Boolean), 'the first instance to fail');
  await blocker.query('COMMIT');
  await untilJoined((await opening).follower);
  expect(await database.values('SELECT count(*)::int FROM big')).toEqual([ROWS]);
});

test('a background copy that fails on a key goes on once the row is mended', async () => {
  const database = await newDatabase();
  const { lake, forEver } = await withSmallDelivered(driverFor({ url: database.url }));
  await lake.run('INSERT INTO big VALUES (NULL)');
  const first = await forEver();
  await expect(untilJoined(first.follower)).rejects.toMatchObject({ code: 'POSTGRES_KEY_VIOLATED' });
  await first.close();
  await lake.run('DELETE FROM big WHERE id IS NULL', 'INSERT INTO small VALUES (2)');
  await untilJoined((await forEver()).follower);
  expect(await database.values('SELECT count(*)::int FROM big UNION ALL SELECT count(*)::int FROM small')).toEqual([
    ROWS,
    2,
  ]);
});

test('a background copy into a new schema keeps no other table out of it', async () => {
  const database = await newDatabase();
  const { lake, forEver } = await withSmallDelivered(driverFor({ url: database.url }));
  await lake.run('CREATE SCHEMA s', 'CREATE TABLE s.big AS FROM big', 'DROP TABLE big');
  await syncOnce(lake, driverFor({ url: database.url }), { tables: [{ match: 'small', key: ['id'] }] });
  const [{ sync, follower }, blocker] = [await forEver(), await openClient(database.url)];
  await blocker.query('BEGIN; LOCK _lakewake.tables IN SHARE MODE');
  await sync();
  await until(async () => (await database.values(`SELECT to_regnamespace('s')`))[0], 'the schema to be committed');
  await blocker.query('COMMIT');
  await untilJoined(follower);
  expect(await database.values('SELECT count(*)::int FROM s.big')).toEqual([ROWS]);
});

test('Kafka takes changes of other tables between the pieces of a copy, which outlives a restart', async () => {
  const sink = await TestSink.create({ transaction_rows: 3000, partitions: 1 });
  const { lake, forEver } = await withSmallDelivered(sink.driver());
  const sent = ({ position }: Follower) => position?.behind?.[0].position?.split?.events ?? 0;
  const first = await forEver();
  await lake.run('INSERT INTO small VALUES (2)', 'DELETE FROM big WHERE id = 7');
  await until(async () => (await first.sync(), sent(first.follower)), 'a piece of the copy');
  await first.close();
  expect(briefly(await sink.read('small'))).toEqual(['r 1', 'c 2']);
  expect((await sink.read('big')).length).toBeLessThan(ROWS);

  const { follower, sync } = await forEver();
  await untilJoined(follower);
  expect(replay(await sink.read('big'))).toEqual(await rowsOf(lake, 'big'));

  const earlier = (await sink.read('big')).length;
  await lake.run('DELETE FROM big WHERE id = 8', 'INSERT INTO small VALUES (3)');
  await sync({ command: RESYNC });
  expect(follower.position).toMatchObject({ tables: [{ name: 'small', rows: 3 }], behind: [{ table: 'main.big' }] });
  await untilJoined(follower);
  const again = briefly((await sink.read('big')).slice(earlier));
  expect(again.filter((line) => !line.startsWith('r '))).toEqual(['d 8', 'tombstone {"id":8}']);
  expect(again).toHaveLength(ROWS);
});
