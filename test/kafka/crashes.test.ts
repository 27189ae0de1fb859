import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Follower } from '../../src/daemon/follower.js';
import { silentLogger } from '../../src/util/logger.js';
import { readTopic } from '../services/kcat.js';
import { lakewake, startLakewake } from '../support/cli.js';
import { settingsFor, syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { scale } from '../support/scale.js';
import { until } from '../support/wait.js';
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

test(`${scale(4, 50)} SIGKILLs under a live writer lose and double nothing`, async () => {
  const [lake, sink] = [
    await TestLake.create('postgres'),
    await TestSink.create({ transaction_rows: 50, partitions: 3 }),
  ];
  const workload = await Workload.create(lake);
  const config = sink.config(lake, { offsets: 'none', poll_interval: '20ms' });
  await syncOnce(lake, sink.driver(), { tables: BY_ID });
  const context = await contextFor();
  const place = async () => {
    const { snapshotId, split } = (await sink.position(context))!;
    return { snapshotId, text: `${snapshotId} ${split?.part} ${split?.events}`, isSplit: !!split };
  };
  const stopWriting = workload.keepWriting();
  onTestFinished(stopWriting);

  let killsInsideSplits = 0;
  let bigSnapshot = 0;
  for (let kill = 0; kill < scale(4, 50) || killsInsideSplits === 0; kill++) {
    const wantsSplit = kill % 2 === 1;
    const before = await place();
    const daemon = startLakewake(['run', ...config]);
    await until(async () => {
      expect(daemon.child.exitCode, daemon.stderr).toBeNull();
      const now = await place();
      if (now.text === before.text) return false;
      if (!wantsSplit || now.isSplit) return true;
      if (now.snapshotId >= bigSnapshot) bigSnapshot = await workload.commit(1500);
      return false;
    }, 'the daemon to deliver');
    await sleep(Math.random() * (wantsSplit ? 100 : 1000));
    expect(await daemon.kill('SIGKILL')).toMatchObject({ signal: 'SIGKILL' });
    if ((await place()).isSplit) killsInsideSplits++;
    if (kill % 4 === 1) await workload.compact();
  }
  await stopWriting();
  const { code, stderr } = await lakewake(['run', '--once', ...config]);
  expect(code, stderr).toBe(0);
  await workload.expectDelivered(sink);
  if (scale(0, 1)) {
    const written = await readTopic(sink.brokers, sink.offsetTopic, 'read_uncommitted');
    const aborted = written.length - (await readTopic(sink.brokers, sink.offsetTopic)).length;
    expect(aborted, 'kills inside a transaction').toBeGreaterThan(0);
  }
});
