import { expect, test } from 'vitest';
import { Follower } from '../../src/daemon/follower.js';
import { silentLogger } from '../../src/util/logger.js';
import { settingsFor, syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { testKills } from './kills.js';
import { BY_ID, contextFor, eventsIn, replay, rowsOf, TestSink } from './support.js';
import { Workload } from './workload.js';

/** Takes one step, and abandons it once this many of its rows are written. */
async function stepUntil(lake: TestLake, sink: TestSink, rows: number) {
  const settings = settingsFor(lake, sink.driver(), { tables: BY_ID });
  const stop = new AbortController();
  const follower = await Follower.open({
    settings,
    sink: settings.sinks[0],
    log: silentLogger,
    signal: stop.signal,
    onProgress: ({ rowsDone }) => rowsDone >= rows && stop.abort(),
  });
  await expect(follower.step().finally(() => follower.close())).rejects.toMatchObject({ name: 'AbortError' });
  await sink.read('t');
  return (await sink.position(await contextFor()))?.split;
}

test('a split snapshot goes on where it stopped, after a compaction too', async () => {
  const [lake, sink] = [
    await TestLake.create('postgres'),
    await TestSink.create({ transaction_rows: 700, partitions: 2 }),
  ];
  const workload = await Workload.create(lake);
  await workload.commit(9000);
  await syncOnce(lake, sink.driver(), { tables: BY_ID });
  await workload.commit(9000);
  const stops = [];
  for (const rows of [1000, 13_000, 20_000]) {
    stops.push(await stepUntil(lake, sink, rows));
    await workload.compact();
  }
  expect(new Set(stops.map((stop) => stop?.part))).toEqual(new Set([0, 1]));
  expect(stops.every((stop) => stop!.events > 0)).toBe(true);
  await syncOnce(lake, sink.driver(), { tables: BY_ID });
  await workload.expectDelivered(sink);
});

test('a split first copy stays at its snapshot while the lake goes on', async () => {
  const [lake, sink] = [await TestLake.create(), await TestSink.create({ transaction_rows: 700 })];
  await lake.run('CREATE TABLE t AS SELECT i::INT AS id, 0 AS v FROM range(9000) r(i) ORDER BY hash(i)');
  // Where an abort is noticed depends on DuckDB's chunks.
  const isACommitPoint = expect.toSatisfy((events: number) => events > 0 && events < 9000 && events % 700 === 0);
  expect(await stepUntil(lake, sink, 1000)).toMatchObject({ snapshotId: 1, events: isACommitPoint });
  await lake.run(
    'UPDATE t SET v = 1 WHERE id % 100 = 0',
    `CALL ducklake_rewrite_data_files('lake', delete_threshold => 0)`,
  );
  await syncOnce(lake, sink.driver(), { tables: BY_ID });
  const records = await sink.read('t');
  const marks = eventsIn(records).map(({ source }) => source.snapshot);
  expect([marks.length, marks.indexOf('last'), marks.indexOf('false')]).toEqual([9090, 8999, 9000]);
  expect(replay(records)).toEqual(await rowsOf(lake, 't'));
});

testKills((settings) => TestSink.create(settings), 4);
