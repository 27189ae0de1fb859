import { createHash } from 'node:crypto';
import { excerpt } from '../../events/debezium-format.js';
import type { TableName } from '../../source/schema.js';
import type { ByteChannel } from '../stream/transport.js';
import { partitionOf } from './client/partitioner.js';
import type { Producer } from './client/producer.js';
import type { Topic } from './client/topics.js';
import type { Destination } from './destination.js';

/** Where records are added. */
export interface Output {
  destination: Destination;
  producer: Producer;
  /** Set with `on_oversize: dead_letter`. */
  deadLetters: Topic | undefined;
}

/** Adds a table's events to its topic, each keyed delete with its tombstone. */
export function topicChannel(
  { destination, producer, deadLetters }: Output,
  table: TableName,
  topic: Topic,
  partitionFor: (key: Uint8Array | null) => number = (key) => partitionOf(key, topic.leaders.length),
): ByteChannel {
  const { tombstones } = destination.settings;
  return {
    subject: topic.name,
    maxBytes: topic.maxBytes,
    send({ op, key }, value) {
      const partition = partitionFor(key);
      if (!producer.add(topic, partition, key, value)) return false;
      if (op === 'd' && key && tombstones) producer.add(topic, partition, key, null);
    },
    divert(row, bytes, { code, message, context }) {
      const image = row.after ?? row.before ?? Buffer.alloc(0);
      const facts = {
        error: code,
        topic: topic.name,
        schema: table.schema,
        table: table.name,
        op: row.op,
        snapshot_id: row.snapshot,
        bytes,
        max_bytes: topic.maxBytes,
        row_sha256: createHash('sha256').update(image).digest('hex'),
        row_start: row.key ? undefined : excerpt(image),
      };
      // The key is spliced in, because parsing it would round its numbers.
      const key = context.key?.endsWith('…') ? JSON.stringify(context.key) : (context.key ?? 'null');
      const letter = [Buffer.from(`{"key":${key},${JSON.stringify(facts).slice(1)}`)];
      const letterKey = Buffer.from(JSON.stringify([topic.name, row.snapshot, row.op, facts.row_sha256]));
      if (!deadLetters || !producer.add(deadLetters, 0, letterKey, letter)) return false;
      destination.context.log.warn({ ...context, code }, `${message} It is reported in ${deadLetters.name}.`);
      // A delete that went to the dead letters must still remove its key.
      if (row.op === 'd' && row.key) producer.add(topic, partitionFor(row.key), row.key, null);
      return true;
    },
  };
}
