import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import type { Cluster } from '../../src/sinks/kafka/client/cluster.js';
import { Producer } from '../../src/sinks/kafka/client/producer.js';
import { connect } from '../../src/sinks/kafka/destination.js';
import { OffsetTopic } from '../../src/sinks/kafka/offset-topic.js';
import { kafkaSettings } from '../../src/sinks/kafka/settings.js';
import { TopicRegistry } from '../../src/sinks/kafka/topic-registry.js';
import type { Position } from '../../src/source/position.js';
import { kcat, listTopics, readSettled } from '../services/kcat.js';
import { lakewake } from '../support/cli.js';
import { follow, syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { briefly, BY_ID, contextFor, TestSink } from './support.js';

const tables = BY_ID;

async function lakeWithRow() {
  const lake = await TestLake.create('duckdb');
  await lake.run('CREATE TABLE t AS SELECT 1 AS id');
  return lake;
}

function producerFor(cluster: Cluster, sink: TestSink) {
  return Producer.open(cluster, { transactionalId: sink.offsetTopic, timeoutMs: 600_000, compression: 'none' });
}

async function openOffsetTopic(sink: TestSink) {
  const settings = kafkaSettings.parse({ type: 'kafka', brokers: sink.brokers, topic_prefix: sink.prefix });
  const destination = await connect({ settings, pipeline: 'lakewake', baseFolder: '.' }, await contextFor());
  onTestFinished(() => destination.cluster.close());
  const topic = await OffsetTopic.create(destination);
  return { topic, registry: new TopicRegistry(destination, []), open: () => producerFor(destination.cluster, sink) };
}

function positionAt(snapshotId: number, tableCount = 0): Position {
  const states = Array.from({ length: tableCount }, (_, id) => ({
    schema: 'analytics',
    name: `table_${randomUUID().slice(0, 8)}`,
    id,
    key: [1],
    keySetting: ['id'],
    excluded: [],
    rows: id * 7919,
    deadRows: { [id]: 3 },
  }));
  return { lakeId: 'lake', snapshotId, snapshotTimeUs: 1, nextFileId: 1, tables: states };
}

test('the offset of 20,000 tables fits its topic', async () => {
  const { topic, registry, open } = await openOffsetTopic(await TestSink.create());
  const [producer, position] = [await open(), positionAt(5, 20_000)];
  expect(JSON.stringify(position).length).toBeGreaterThan(2e6);
  topic.add(producer, position, registry);
  await producer.commit();
  expect((await topic.read(await open()))?.position).toEqual(position);
});

test('the last committed offset is found behind aborted ones and barriers', async () => {
  const { topic, registry, open } = await openOffsetTopic(await TestSink.create());
  expect(await topic.read(await open())).toBeUndefined();
  const first = await open();
  topic.add(first, positionAt(1), registry);
  await first.commit();
  for (let crash = 0; crash < 12; crash++) {
    const producer = await open();
    expect((await topic.read(producer))?.position.snapshotId).toBe(1);
    for (let n = 0; n < crash; n++) topic.add(producer, positionAt(2), registry);
    await producer.flush();
    // The second flush waits for the first to be written.
    await producer.flush();
    expect((await topic.peek())?.position.snapshotId).toBe(1);
  }
});

test('a rival fences the first instance, which then writes nothing', async () => {
  const [lake, sink] = [await lakeWithRow(), await TestSink.create()];
  const first = await follow(lake, sink.driver(), { tables });
  await first.sync();
  const rival = await follow(lake, sink.driver(), { tables });
  await lake.run('INSERT INTO t VALUES (2)');
  await expect(first.sync()).rejects.toMatchObject({ code: 'FENCED' });
  await first.close();
  await rival.sync();
  expect(briefly(await sink.read('t'))).toEqual(['r 1', 'c 2']);
});

test("another pipeline's or lake's offset is refused, and that pipeline is not fenced", async () => {
  const [lake, sink] = [await lakeWithRow(), await TestSink.create()];
  const owner = await follow(lake, sink.driver(), { tables });
  await owner.sync();
  await readSettled(sink.brokers, sink.offsetTopic);
  await expect(syncOnce(lake, sink.driver(), { pipeline: 'other' })).rejects.toMatchObject({ code: 'SINK_FOREIGN' });
  await lake.run('INSERT INTO t VALUES (2)');
  expect(await owner.sync()).toHaveLength(1);
  await expect(syncOnce(await lakeWithRow(), sink.driver())).rejects.toMatchObject({ code: 'SINK_FOREIGN' });
});

test.each([
  ['{"format":2}', 'OFFSET_FORMAT_NEWER'],
  ['{"format":1}', 'OFFSET_DAMAGED'],
  ['not json', 'OFFSET_DAMAGED'],
])('the offset %s is refused', async (value, code) => {
  const sink = await TestSink.create();
  await sink.createTopic(sink.offsetTopic, 1, { 'cleanup.policy': 'compact' });
  await kcat(sink.brokers, ['-P', '-t', sink.offsetTopic, '-K', '|'], `offset|${value}\n`);
  await expect(sink.driver().open(await contextFor())).rejects.toMatchObject({ code });
});

test('an offset topic that would expire the offset is refused', async () => {
  const sink = await TestSink.create();
  await sink.createTopic(sink.offsetTopic, 1);
  await expect(sink.driver().open(await contextFor())).rejects.toThrow(/would let the offset expire/);
});

test('a deleted offset topic is not taken for a first run, until the sink is forgotten', async () => {
  const [lake, sink] = [await lakeWithRow(), await TestSink.create()];
  const config = sink.config(lake);
  expect(await lakewake(['run', '--once', ...config])).toMatchObject({ code: 0 });
  await sink.deleteTopic(sink.offsetTopic);
  const refused = { code: 1, stderr: expect.stringContaining('OFFSET_TOPIC_LOST') };
  expect(await lakewake(['run', '--once', ...config])).toMatchObject(refused);
  expect((await listTopics(sink.brokers, sink.offsetTopic)).size).toBe(0);
  await sink.createTopic(sink.offsetTopic, 1, { 'cleanup.policy': 'compact' });
  expect(await lakewake(['run', '--once', ...config])).toMatchObject(refused);
  expect(briefly(await sink.read('t'))).toEqual(['r 1']);

  expect(await lakewake(['forget', '--sink', 'test', ...config])).toMatchObject({ code: 0 });
  expect(await lakewake(['run', '--once', ...config])).toMatchObject({ code: 0 });
  expect(briefly(await sink.read('t'))).toEqual(['r 1', 'r 1']);
});

test('`run --to kafka://` needs no config file', async () => {
  const [lake, sink] = [await lakeWithRow(), await TestSink.create()];
  await lake.run(`ALTER TABLE t RENAME TO ${sink.prefix}`);
  const { code, stderr } = await lakewake(['run', '--once', '--lake', lake.catalog, '--to', `kafka://${sink.brokers}`]);
  expect(code, stderr).toBe(0);
  expect(briefly(await readSettled(sink.brokers, `lakewake.main.${sink.prefix}`))).toEqual(['r 1']);
});
