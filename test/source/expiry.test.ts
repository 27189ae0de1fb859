import { expect, test } from 'vitest';
import { syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { countOps } from '../support/replay.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';

const tables = [{ match: '*.*', key: ['id'] }];
const EXPIRE_ALL = [
  `CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 DAY)`,
  `CALL ducklake_cleanup_old_files('lake', cleanup_all => true)`,
];

async function caughtUp() {
  const [lake, mirror, stream] = [await TestLake.create('duckdb'), duckdbTarget(), memoryTarget()];
  await lake.run('CREATE TABLE a AS SELECT range::INT AS id, 0 AS v FROM range(50)', 'CREATE TABLE b AS FROM a');
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver, { tables });
  stream.store.events = [];
  return { lake, mirror, stream };
}

test('with deletes gone, a mirror reconciles and says so, and a stream stops until a resync', async () => {
  const { lake, mirror, stream } = await caughtUp();
  await lake.run(
    'DELETE FROM a WHERE id < 20',
    `CALL ducklake_rewrite_data_files('lake', delete_threshold => 0)`,
    'DROP TABLE b',
    'INSERT INTO a VALUES (50, 1)',
    ...EXPIRE_ALL,
  );
  const { logs } = await syncOnce(lake, mirror.driver, { tables });
  expect(logs).toContainEqual(
    expect.objectContaining({ level: 'warn', message: expect.stringMatching(/has expired/) }),
  );
  await mirror.expectEqualTo(lake);

  await expect(syncOnce(lake, stream.driver, { tables })).rejects.toMatchObject({
    code: 'SNAPSHOT_EXPIRED',
    message: expect.stringMatching(/Snapshot 2.*expired/),
    remedy: expect.stringContaining('lakewake resync'),
  });
  expect(stream.store.events).toEqual([]);
  await syncOnce(lake, stream.driver, { tables, command: { id: 'x', kind: 'resync' } });
  expect(stream.store.events.map(({ op }) => op)).toEqual(Array(31).fill('r'));
});

test('a stream goes on if nothing went with its snapshot', async () => {
  const { lake, stream } = await caughtUp();
  await lake.run('INSERT INTO a SELECT range, 1 FROM range(50, 80)', 'INSERT INTO b VALUES (50, 1)', ...EXPIRE_ALL);
  await syncOnce(lake, stream.driver, { tables });
  expect(countOps(stream.store.events)).toEqual({ c: 31, u: 0, d: 0 });
});

test('a split snapshot goes on where it was cut, after a compaction, and stops if it has expired', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run('CREATE TABLE a AS SELECT range::INT % 40 AS id, 0 AS v FROM range(100)');
  const [whole, cut, lost] = [memoryTarget(30), memoryTarget(30), memoryTarget(30)];
  for (const { driver } of [whole, cut, lost]) await syncOnce(lake, driver);
  await lake.run('UPDATE a SET v = 1 WHERE id < 30');
  const split = await lake.head();
  for (const { driver, store } of [cut, lost]) {
    store.failAfter = 95;
    await expect(syncOnce(lake, driver)).rejects.toThrow('on purpose');
  }
  await syncOnce(lake, whole.driver);
  await lake.run(
    `CALL ducklake_rewrite_data_files('lake', delete_threshold => 0)`,
    `CALL ducklake_merge_adjacent_files('lake')`,
  );
  await syncOnce(lake, cut.driver);
  const images = ({ store }: typeof whole) => store.events.map(({ before, after }) => [before, after]);
  expect(images(cut)).toEqual(images(whole));
  expect(images(cut)).toHaveLength(100 + 2 * 80);

  await lake.run(`CALL ducklake_expire_snapshots('lake', versions => [${split}])`);
  await expect(syncOnce(lake, lost.driver)).rejects.toMatchObject({ code: 'SNAPSHOT_EXPIRED' });
});
