import fc from 'fast-check';
import { Partitioners } from 'kafkajs';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { Engine } from '../../src/engine/engine.js';
import { bytesOf, readAhead } from '../../src/engine/vectors.js';
import { Cluster, parseAddress } from '../../src/sinks/kafka/client/cluster.js';
import { COMPRESSIONS, loadCompressor, type Compression } from '../../src/sinks/kafka/client/compression.js';
import { PartitionReader } from '../../src/sinks/kafka/client/partition-reader.js';
import { partitionOf } from '../../src/sinks/kafka/client/partitioner.js';
import { Producer } from '../../src/sinks/kafka/client/producer.js';
import { Topics } from '../../src/sinks/kafka/client/topics.js';
import { sharedKafka, uniquePrefix } from '../services/kafka.js';
import { readSettled } from '../services/kcat.js';
import { runJava } from '../services/maven.js';

let brokers: string;
let cluster: Cluster;
beforeAll(async () => {
  brokers = await sharedKafka();
  cluster = await Cluster.connect(brokers.split(','), {}, new AbortController().signal);
});
afterAll(() => cluster.close());

function createTopic(partitions: number, config = {}) {
  return new Topics(cluster, undefined).ensure({ name: uniquePrefix(), partitions, replicationFactor: 1, config });
}

function openProducer(transactionalId: string, compression: Compression = 'none') {
  return Producer.open(cluster, { transactionalId, timeoutMs: 600_000, compression });
}

test("partitions keys as Java's producer does", () => {
  expect(partitionOf(Buffer.from('100:48069'), 12)).toBe(9);
  expect(partitionOf(Buffer.from('354afe16-939a-4ea8-8e17-8bb0840b6886'), 10)).toBe(4);
  const theirs = Partitioners.DefaultPartitioner();
  const partitionMetadata = Array.from({ length: 97 }, (_, partitionId) => ({ partitionId, leader: 1 })) as never;
  fc.assert(
    fc.property(fc.uint8Array({ minLength: 1, maxLength: 40 }), (key) => {
      const message = { key: Buffer.from(key), value: null };
      expect(partitionOf(key, 97)).toBe(theirs({ topic: 't', partitionMetadata, message }));
    }),
  );
});

test('reads addresses', () => {
  expect(['kafka', 'kafka:1', '[::1]:2'].map(parseAddress)).toEqual([
    { host: 'kafka', port: 9092 },
    { host: 'kafka', port: 1 },
    { host: '::1', port: 2 },
  ]);
});

test("kcat, Java's consumer and lakewake read the same committed records, in each compression", async () => {
  // The sizes lie on both sides of each step in the length of a varint, and of a batch.
  const sizes = [0, 1, 50, 63, 64, 8191, 8192, 499_000, 700_000, ...Array.from({ length: 9000 }, (_, n) => n % 70)];
  const records = sizes.map((size, n) => ({
    key: n % 11 === 10 ? null : `ключ ${n}`,
    value: n % 13 === 12 ? null : `${n}`.padEnd(size, 'xyz').slice(0, size),
  }));
  const sorted = (list: { key: string | null; value: string | null }[]) =>
    list.map(({ key, value }) => JSON.stringify([key, value])).sort();
  const names = [];
  for (const compression of COMPRESSIONS) {
    await loadCompressor(compression);
    const topic = await createTopic(3);
    const write = async (producer: Producer) => {
      for (const record of records) {
        const key = record.key === null ? null : Buffer.from(record.key);
        const value = record.value === null ? null : [Buffer.from(record.value)];
        expect(producer.add(topic, partitionOf(key, 3), key, value)).toBe(true);
      }
      await producer.flush();
      return producer;
    };
    await (await write(await openProducer(topic.name, compression))).abandon();
    await (await write(await openProducer(topic.name, compression))).commit();
    await (await write(await openProducer(topic.name, compression))).abandon();

    expect(sorted(await readSettled(brokers, topic.name))).toEqual(sorted(records));
    const ours = [];
    for (const partition of [0, 1, 2]) {
      const reader = new PartitionReader(cluster, topic, partition);
      for await (const batch of reader.read(0, await reader.stableOffset())) ours.push(...batch.records);
    }
    const asText = ours.map(({ key, value }) => ({ key: key && `${key}`, value: value && `${value}` }));
    expect(sorted(asText)).toEqual(sorted(records));
    names.push(topic.name);
  }
  const lines = (await runJava('kafka', 'ReadRecords.java', [brokers, ...names]))
    .split('\n')
    .map((it) => it.split(' '));
  const decode = (text: string) => (text === '-' ? null : Buffer.from(text, 'base64').toString());
  for (const name of names) {
    const javas = lines.filter(([topic]) => topic === name).map(([, k, v]) => ({ key: decode(k), value: decode(v) }));
    expect(sorted(javas)).toEqual(sorted(records));
  }
});

test("takes a record exactly up to the topic's limit", async () => {
  const topic = await createTopic(1, { 'max.message.bytes': 2000 });
  const producer = await openProducer(topic.name);
  const taken = Array.from({ length: 80 }, (_, n) => 1880 + n).filter((size) =>
    producer.add(topic, 0, null, [Buffer.alloc(size, 'x')]),
  );
  await producer.commit();
  expect(await readSettled(brokers, topic.name)).toHaveLength(taken.length);
  // One byte more, and the broker itself refuses it.
  const unaware = await openProducer(topic.name);
  unaware.add({ ...topic, maxBytes: 3000 }, 0, null, [Buffer.alloc(taken.at(-1)! + 1, 'x')]);
  await expect(unaware.commit()).rejects.toThrow(/MESSAGE_TOO_LARGE/);
});

test('an idle connection sets no timers', async () => {
  const producer = await openProducer(uniquePrefix());
  producer.add(await createTopic(1), 0, null, []);
  await producer.commit();
  const { setTimeout: realTimeout } = globalThis;
  const timers = vi.spyOn(globalThis, 'setTimeout');
  onTestFinished(() => timers.mockRestore());
  await new Promise((resolve) => realTimeout(resolve, 200));
  expect(timers).not.toHaveBeenCalled();
});

test("a vector's bytes are its cells, whether short, long, repeated or NULL", async () => {
  const engine = await Engine.open();
  onTestFinished(() => engine.close());
  const cells = `CASE WHEN i % 7 > 0 THEN repeat('é', i % 11) || repeat('x', (i % 997 = 0)::INT * 70000) END`;
  const query = `SELECT ${cells}, 'one constant for all the rows', NULL::VARCHAR FROM range(5000) t(i)`;
  const decode = (bytes: Uint8Array | null) => bytes && Buffer.from(bytes).toString();
  let rows = 0;
  for await (const [ours, theirs] of readAhead(engine, query, (chunk) => [
    [0, 1, 2].map((column) => bytesOf(chunk, column).map(decode)),
    chunk.getColumns(),
  ])) {
    expect(ours).toEqual(theirs);
    rows += ours[0].length;
  }
  expect(rows).toBe(5000);
});
