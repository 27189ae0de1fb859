import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startKafka } from '../services/kafka.js';
import { readTopic } from '../services/kcat.js';
import { freePort } from '../services/ports.js';
import { Relay, type Relayed } from '../services/relay.js';
import { lakewake, startLakewake } from '../support/cli.js';
import { follow, syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';
import { briefly, BY_ID, contextFor, TestSink } from './support.js';
import { Workload } from './workload.js';

const API = { produce: 0, fetch: 1, endTransaction: 26 };
const tables = BY_ID;
let kafka: Awaited<ReturnType<typeof startKafka>>;
let relay: Relay;

beforeAll(async () => {
  const port = await freePort();
  relay = await Relay.start('127.0.0.1', port);
  kafka = await startKafka({
    listeners: { RELAYED: { protocol: 'PLAINTEXT', port, advertisedPort: relay.port } },
    settings: { 'transaction.abort.timed.out.transaction.cleanup.interval.ms': 200 },
  });
});
afterEach(() => void (relay.onRequest = undefined));
afterAll(() => Promise.all([kafka?.close(), relay?.stop()]));

/** Does something to the next request of one kind. The function that it returns tells whether there was one. */
function onNext(apiKey: number, act: (connection: Relayed) => unknown) {
  let hasFired = false;
  relay.onRequest = (chunk, connection) => {
    if (hasFired || chunk.indexOf('lakewake') !== 14 || chunk.readInt16BE(4) !== apiKey) return;
    hasFired = true;
    return act(connection);
  };
  return () => hasFired;
}

/** The broker does what was asked, and the connection is cut before its reply arrives. */
function loseReply({ client, server }: Relayed) {
  server.unpipe(client);
  server.once('data', () => client.destroy()).resume();
}

function loseRequest({ client, server }: Relayed) {
  server.destroy();
  client.destroy();
}

async function begun(settings: object = {}) {
  const lake = await TestLake.create();
  const sink = new TestSink(kafka.brokers, { brokers: `127.0.0.1:${relay.port}`, ...settings });
  await lake.run('CREATE TABLE t AS SELECT 1 AS id');
  const following = await follow(lake, sink.driver(), { tables });
  await following.sync();
  await lake.run('INSERT INTO t VALUES (2)');
  return { lake, sink, following };
}

test.each([
  ['the reply to a commit', API.endTransaction, loseReply, 0],
  ['a commit', API.endTransaction, loseRequest, 1],
  ['the reply to a send', API.produce, loseReply, 1],
])('losing %s loses and doubles nothing', async (_, apiKey, fault, batchesLeft) => {
  const { lake, sink, following } = await begun();
  const hasFired = onNext(apiKey, fault);
  await expect(following.sync()).rejects.toMatchObject({ code: 'SINK_UNAVAILABLE' });
  expect(hasFired()).toBe(true);
  await following.close();
  expect((await syncOnce(lake, sink.driver(), { tables })).delivered).toHaveLength(batchesLeft);
  expect(briefly(await sink.read('t'))).toEqual(['r 1', 'c 2']);
  expect(await readTopic(sink.brokers, sink.topic('t'), 'read_uncommitted')).toHaveLength(2 + batchesLeft);
});

test('an instance that wakes at its commit, after a rival has taken over, commits nothing', async () => {
  const { lake, sink, following } = await begun();
  const hasFired = onNext(API.endTransaction, () => syncOnce(lake, sink.driver(), { tables }));
  await expect(following.sync()).rejects.toMatchObject({ code: 'FENCED' });
  expect(hasFired()).toBe(true);
  expect(briefly(await sink.read('t'))).toEqual(['r 1', 'c 2']);
});

test("the sink's own time-out is not taken for a rival", async () => {
  const { lake, sink, following } = await begun({ transaction_timeout: '10s' });
  // The topic settles when the broker has aborted the transaction.
  onNext(API.endTransaction, () => sink.read('t'));
  await expect(following.sync()).rejects.toMatchObject({
    code: 'SINK_UNAVAILABLE',
    message: 'A Kafka transaction was open for over 10 s.',
  });
  await syncOnce(lake, sink.driver(), { tables });
  expect(briefly(await sink.read('t'))).toEqual(['r 1', 'c 2']);
});

test('a signal ends a wait for a broker that has gone silent', async () => {
  const { sink } = await begun();
  const stop = new AbortController();
  onNext(API.produce, ({ client, server }) => {
    server.unpipe(client);
    stop.abort();
  });
  await expect(sink.driver().open(await contextFor({ signal: stop.signal }))).rejects.toMatchObject({
    name: 'AbortError',
  });
});

test('the daemon outlives a crash and restart of the broker', async () => {
  const [lake, sink] = [await TestLake.create('postgres'), new TestSink(kafka.brokers, { partitions: 2 })];
  const workload = await Workload.create(lake);
  const daemon = startLakewake(['run', ...sink.config(lake, { poll_interval: '20ms' })]);
  const context = await contextFor();
  const reached = (snapshot: number) =>
    until(
      async () => ((await sink.position(context).catch(() => undefined))?.snapshotId ?? 0) >= snapshot,
      'the daemon',
    );
  await reached(2);
  const stopWriting = workload.keepWriting(400);
  onTestFinished(stopWriting);
  await reached(5);
  await kafka.nodes[0].stop('SIGKILL');
  await until(() => daemon.stderr.includes('SINK_UNAVAILABLE'), 'the daemon to miss the broker');
  await kafka.nodes[0].start();
  await stopWriting();
  await reached(await workload.commit(100));
  expect(await daemon.kill()).toMatchObject({ code: 0 });
  await workload.expectDelivered(sink);
});

/** Empties the replies to two fetches in three, as tiered storage does under a quota. It counts them. */
function starveFetches() {
  const seen = { fetches: 0, emptied: 0 };
  relay.onRequest = (chunk, { client, server }) => {
    if (chunk.indexOf('lakewake') !== 14 || chunk.readInt16BE(4) !== API.fetch || ++seen.fetches % 3 === 0) return;
    let reply = Buffer.alloc(0);
    const collect = (bytes: Buffer) => {
      reply = Buffer.concat([reply, bytes]);
      if (reply.length < 4 + reply.readInt32BE(0)) return;
      // In version 10, what follows the log's start is the aborted transactions and the records.
      const empty = Buffer.concat([reply.subarray(0, 24 + reply.readInt16BE(22) + 34), Buffer.alloc(8)]);
      empty.writeInt32BE(empty.length - 4);
      seen.emptied++;
      client.write(empty);
      server.off('data', collect).pipe(client);
    };
    server.unpipe(client).on('data', collect).resume();
  };
  return seen;
}

test('an empty fetch is not the end of a topic, for the offset, verify or resync', async () => {
  const lake = await TestLake.create();
  const sink = new TestSink(kafka.brokers, { brokers: `127.0.0.1:${relay.port}` });
  const following = await follow(lake, sink.driver(), { tables });
  await lake.run('CREATE TABLE t (id INT)');
  for (let id = 0; id < 20; id++) await lake.run(`INSERT INTO t VALUES (${id})`).then(() => following.sync());
  await following.close();
  const run = async (...args: string[]) => {
    const seen = starveFetches();
    const { code, stdout, stderr } = await lakewake([...args, ...sink.config(lake)]);
    expect(code, stdout + stderr).toBe(0);
    expect(seen.emptied).toBeGreaterThan(0);
    return stdout;
  };
  await run('run', '--once');
  expect(await sink.read('t')).toHaveLength(20);
  expect(await run('verify')).toContain('equal, 20 rows');
  await lake.run('DELETE FROM t');
  await run('resync', '--wait');
  expect(briefly(await sink.read('t')).filter((line) => line.startsWith('tombstone'))).toHaveLength(20);
});
