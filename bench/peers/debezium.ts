import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { uniquePrefix } from '../../test/services/kafka.js';
import { startConnect } from '../../test/services/kafka-connect.js';
import { startPostgres } from '../../test/services/postgres.js';
import { until } from '../../test/support/wait.js';
import { createTopic, measureLatency } from './topic.js';

const TUNED = {
  'max.batch.size': 8192,
  'max.queue.size': 32768,
  'poll.interval.ms': 10,
  'producer.override.batch.size': 512 * 1024,
  'producer.override.linger.ms': 5,
  'producer.override.compression.type': 'lz4',
};

interface Peer {
  topic: string;
  insert(count: number): Promise<unknown>;
  /** Resolves when every row inserted so far is in the topic. */
  caughtUp(): Promise<void>;
}

/** Runs Debezium's Postgres connector on a Postgres of its own, following one table into one partition. */
async function withDebezium<Result>(brokers: string, isTuned: boolean, work: (peer: Peer) => Promise<Result>) {
  const releases: (() => unknown)[] = [];
  try {
    const postgres = await startPostgres({ wal_level: 'logical' });
    releases.push(() => postgres.close());
    const client = new pg.Client({ connectionString: postgres.url });
    await client.connect();
    releases.push(() => client.end());
    await client.query(`CREATE TABLE orders (id BIGINT PRIMARY KEY, customer TEXT, region TEXT, amount DECIMAL(12, 2),
      qty INT, ordered_at TIMESTAMP, note TEXT)`);
    const prefix = uniquePrefix();
    const name = `${prefix}.public.orders`;
    const topic = await createTopic(brokers, name);
    releases.push(topic.close);

    const connect = await startConnect({
      jars: 'debezium-source',
      brokers,
      isFast: true,
      worker: { 'key.converter.schemas.enable': false, 'value.converter.schemas.enable': false },
      connector: {
        name: prefix,
        'connector.class': 'io.debezium.connector.postgresql.PostgresConnector',
        'database.hostname': '127.0.0.1',
        'database.port': new URL(postgres.url).port,
        'database.user': 'postgres',
        'database.dbname': 'postgres',
        'plugin.name': 'pgoutput',
        'topic.prefix': prefix,
        'table.include.list': 'public.orders',
        ...(isTuned && TUNED),
      },
    });
    releases.push(connect.stop);
    const isStreaming = `SELECT FROM pg_stat_replication WHERE state IN ('catchup', 'streaming')`;
    await until(
      async () => (await connect.isRunning()) && (await client.query(isStreaming)).rowCount,
      'Debezium to stream',
    );

    let inserted = 0;
    const insert = (count: number): Promise<unknown> =>
      client.query(`INSERT INTO orders SELECT i, 'customer ' || i % 1000, 'europe', i % 10000 / 100.0, i % 9,
        TIMESTAMP '2024-01-01' + i * INTERVAL '1.234567 s', left(md5(i::text) || md5(i::text), 40)
        FROM generate_series(${inserted + 1}, ${(inserted += count)}) i`);
    const caughtUp = async (): Promise<void> => {
      for (let polls = 1; (await topic.endOffset()) < inserted; polls++) {
        if (polls % 250 === 0 && !(await connect.isRunning())) throw new Error('Debezium has stopped.');
        await sleep(20);
      }
    };
    return await work({ topic: name, insert, caughtUp });
  } finally {
    for (const release of releases.reverse()) await release();
  }
}

/** The seconds from a commit of this many inserts until all are in Kafka. A tenth as many go first, to warm the JVM. */
export function timeDebeziumInserts(brokers: string, rows: number): Promise<number> {
  return withDebezium(brokers, true, async ({ insert, caughtUp }) => {
    await insert(Math.ceil(rows / 10));
    await caughtUp();
    await insert(rows);
    const committedAt = performance.now();
    await caughtUp();
    return (performance.now() - committedAt) / 1000;
  });
}

/** For each of this many one-row commits, the milliseconds until a consumer has its event. */
export function measureDebeziumLatency(brokers: string, commits: { count: number; warmUp: number }): Promise<number[]> {
  return withDebezium(brokers, false, ({ topic, insert }) =>
    measureLatency(brokers, topic, { ...commits, commit: () => insert(1) }),
  );
}
