import { expect, onTestFinished, test } from 'vitest';
import { startKafka } from '../services/kafka.js';
import { kcat, listTopics } from '../services/kcat.js';
import { startLakewake } from '../support/cli.js';
import { TestLake } from '../support/lake.js';
import { scale } from '../support/scale.js';
import { until } from '../support/wait.js';
import { contextFor, TestSink } from './support.js';
import { Workload } from './workload.js';

test(`${scale(1, 6)} changes of leader among three brokers lose and double nothing`, async () => {
  const kafka = await startKafka({ size: 3, settings: { 'leader.imbalance.check.interval.seconds': 2 } });
  onTestFinished(kafka.close);
  const [lake, sink] = [
    await TestLake.create('postgres'),
    new TestSink(kafka.brokers, { partitions: 6, transaction_rows: 100 }),
  ];
  const workload = await Workload.create(lake);
  const daemon = startLakewake(['run', ...sink.config(lake, { poll_interval: '20ms' })]);
  const context = await contextFor();
  const position = () => sink.position(context).catch(() => undefined);
  const reached = (snapshot: number, orInside = false) =>
    until(
      async () => {
        expect(daemon.child.exitCode, daemon.stderr).toBeNull();
        const now = await position();
        return now && ((orInside && now.split?.snapshotId) || now.snapshotId) >= snapshot;
      },
      `snapshot ${snapshot}`,
      240_000,
    );
  const leaders = async () => (await listTopics(kafka.nodes[0].address, sink.topic('t'))).get(sink.topic('t'))!;
  const isWhole = async () => {
    const { topics } = JSON.parse(await kcat(kafka.nodes[0].address, ['-L', '-J', '-m', '60']));
    return topics.every((topic: { partitions: { isrs: unknown[] }[] }) =>
      topic.partitions.every(({ isrs }) => isrs.length === 3),
    );
  };
  await reached(2);
  const stopWriting = workload.keepWriting(500);
  onTestFinished(stopWriting);

  for (let change = 0; change < scale(1, 6); change++) {
    // The first broker is also the controller, and stays.
    const leader = (await leaders()).find((id) => id !== 1)!;
    const failures = daemon.stderr.split('SINK_UNAVAILABLE').length;
    await reached(await workload.commit(2000), true);
    const signal = change % 2 ? 'SIGTERM' : 'SIGKILL';
    await kafka.nodes[leader - 1].stop(signal);
    await reached(await workload.commit(100));
    expect(await leaders()).not.toContain(leader);
    // A broker that stops cleanly hands its partitions over first, which need not fail a batch.
    if (signal === 'SIGKILL') expect(daemon.stderr.split('SINK_UNAVAILABLE').length).toBeGreaterThan(failures);
    if (change + 1 === scale(1, 6)) break;
    await kafka.nodes[leader - 1].start();
    await until(isWhole, 'the broker to catch up');
    await until(async () => (await leaders()).includes(leader), 'the broker to lead again');
  }
  await stopWriting();
  await reached(await lake.head());
  expect(await daemon.kill()).toMatchObject({ code: 0 });
  await workload.expectDelivered(sink);
});
