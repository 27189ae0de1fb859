import { Kafka, logLevel, Partitioners, type Message } from 'kafkajs';
import { uniquePrefix } from '../../test/services/kafka.js';
import { until } from '../../test/support/wait.js';
import { createTopic } from './topic.js';

/** As many as fit the broker's limit with room to spare. Larger sends are slower, since kafkajs's grouping is quadratic. */
const RECORDS_PER_SEND = 1000;

function message(id: number): Message {
  const after = { id, customer: `customer ${id % 1000}`, region: 'europe', amount: '12.50', qty: id % 9 };
  const source = {
    version: '0.1.0',
    connector: 'ducklake',
    name: 'bench',
    db: 'bench',
    schema: 'main',
    table: 'orders',
  };
  const commit = { snapshot: 'false', snapshot_id: 2, lsn: 2, ts_ms: Date.now(), author: null, commit_message: null };
  const event = {
    before: null,
    after: { ...after, ordered_at: '2024-02-29T12:34:56.123456', note: String(id).padStart(40, 'x') },
    op: 'c',
    ts_ms: Date.now(),
    source: { ...source, ...commit, commit_extra_info: null },
  };
  return { key: Buffer.from(JSON.stringify({ id })), value: Buffer.from(JSON.stringify(event)) };
}

/** The seconds that kafkajs's `send` alone takes for this many ready-made events, in one transaction and partition. */
export async function timeKafkajsSend(brokers: string, rows: number): Promise<number> {
  const name = uniquePrefix();
  const topic = await createTopic(brokers, name);
  const producer = new Kafka({
    brokers: brokers.split(','),
    logLevel: logLevel.NOTHING,
    connectionTimeout: 30_000,
  }).producer({
    transactionalId: name,
    transactionTimeout: 600_000,
    idempotent: true,
    maxInFlightRequests: 1,
    createPartitioner: Partitioners.DefaultPartitioner,
  });
  try {
    await producer.connect();
    const messages = Array.from({ length: RECORDS_PER_SEND }, (_, id) => message(id));
    const transaction = await producer.transaction();
    const startedAt = performance.now();
    for (let sent = 0; sent < rows; sent += RECORDS_PER_SEND) {
      await transaction.send({ topic: name, messages: messages.slice(0, rows - sent) });
    }
    await transaction.commit();
    const seconds = (performance.now() - startedAt) / 1000;
    await until(async () => (await topic.endOffset()) > rows, 'every record of kafkajs to arrive');
    return seconds;
  } finally {
    await producer.disconnect();
    topic.close();
  }
}
