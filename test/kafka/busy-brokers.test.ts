import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { pipelineOn } from '../operations/pipeline.js';
import { startKafka } from '../services/kafka.js';
import { runJava } from '../services/maven.js';
import { freePort } from '../services/ports.js';
import { Relay } from '../services/relay.js';
import { syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';
import { BY_ID, replay, rowsOf, TestSink } from './support.js';

let kafka: Awaited<ReturnType<typeof startKafka>>;
let relay: Relay;

beforeAll(async () => {
  const port = await freePort();
  relay = await Relay.start('127.0.0.1', port);
  kafka = await startKafka({
    listeners: { RELAYED: { protocol: 'PLAINTEXT', port, advertisedPort: relay.port } },
    // It hangs up on a request over 1 MB, as some managed services do.
    settings: {
      'socket.request.max.bytes': 1_000_000,
      'transaction.abort.timed.out.transaction.cleanup.interval.ms': 200,
    },
  });
});
afterAll(() => Promise.all([kafka?.close(), relay?.stop()]));

/** A lake with about this many megabytes of events. */
async function lakeOf(megabytes: number) {
  const lake = await TestLake.create();
  await lake.run(`CREATE TABLE t AS SELECT i::INT AS id, repeat('x', 9600) AS v FROM range(${megabytes * 100}) r(i)`);
  return lake;
}

function daemonFor(lake: TestLake, sink: TestSink, settings: object) {
  const test = { type: 'kafka', brokers: kafka.brokers, topic_prefix: sink.prefix, ...settings };
  const pipeline = pipelineOn(lake, { tables: BY_ID, sinks: { test }, http: { listen: '127.0.0.1:0' } });
  const daemon = pipeline.start();
  const copied = () => until(() => daemon.stderr.includes('Copied a table'), 'the copy', 240_000);
  return Object.assign(daemon, { copied });
}

test('max_request_bytes keeps the batches of many partitions within what a service takes', async () => {
  const [lake, sink] = [await lakeOf(5), new TestSink(kafka.brokers, { partitions: 8 })];
  await expect(syncOnce(lake, sink.driver(), { tables: BY_ID })).rejects.toMatchObject({ code: 'SINK_UNAVAILABLE' });
  const sync = () => syncOnce(lake, sink.driver({ max_request_bytes: '1MB' }), { tables: BY_ID });
  await sync();
  expect(replay(await sink.read('t'))).toEqual(await rowsOf(lake, 't'));
  await lake.run(`INSERT INTO t VALUES (-1, repeat('x', 1000000))`);
  await expect(sync()).rejects.toMatchObject({ code: 'EVENT_TOO_LARGE' });
});

test('a batch that would outlast its transaction is sent in smaller ones', async () => {
  const [lake, sink] = [await lakeOf(40), new TestSink(kafka.brokers)];
  relay.onRequest = (chunk) => sleep(chunk.length / 4000);
  onTestFinished(() => void (relay.onRequest = undefined));
  const daemon = daemonFor(lake, sink, { brokers: `127.0.0.1:${relay.port}`, transaction_timeout: '8s' });
  await daemon.copied();
  expect(daemon.stderr).toMatch(/a transaction now gets \d+ rows/);
  expect(replay(await sink.read('t'))).toEqual(await rowsOf(lake, 't'));
});

test('the waits of a quota are no outage, however long, and show in a metric', async () => {
  await runJava('kafka', 'SetQuota.java', [kafka.brokers, 'lakewake', 'producer_byte_rate', '51200']);
  const [lake, sink] = [await lakeOf(3), new TestSink(kafka.brokers)];
  const daemon = daemonFor(lake, sink, {});
  await daemon.copied();
  expect((await daemon.metrics())['lakewake_throttled_seconds_total{sink="test"}']).toBeGreaterThan(40);
  expect(daemon.logs().filter(({ code }) => code)).toEqual([]);
  expect(replay(await sink.read('t'))).toEqual(await rowsOf(lake, 't'));
});

test('after a quota has made a small transaction time out, the next ones are smaller', async () => {
  await runJava('kafka', 'SetQuota.java', [kafka.brokers, 'lakewake', 'producer_byte_rate', '102400']);
  const [lake, sink] = [await lakeOf(2), new TestSink(kafka.brokers)];
  const daemon = daemonFor(lake, sink, { transaction_timeout: '8s' });
  await daemon.copied();
  expect(daemon.stderr).toContain('A Kafka transaction was open for over 8 s');
  expect(replay(await sink.read('t'))).toEqual(await rowsOf(lake, 't'));
});
