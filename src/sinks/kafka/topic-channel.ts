import { createHash } from 'node:crypto';
import { excerpt } from '../../events/debezium-format.js';
import type { EventRow } from '../../events/format.js';
import type { TableName } from '../../source/schema.js';
import type { ByteChannel } from '../stream/transport.js';
import { partitionOf } from './client/partitioner.js';
import type { Producer } from './client/producer.js';
import { RecordBuffer } from './client/record-batch.js';
import type { Topic } from './client/topics.js';
import type { Destination } from './destination.js';
import type { KafkaSettings } from './settings.js';

/** Where records are added. */
export interface Output {
  destination: Destination;
  producer: Producer;
  /** Set with `on_oversize: dead_letter`. */
  deadLetters: Topic | undefined;
}

/** Gives the headers of a table's events, if the settings ask for them. Neighbours mostly share theirs. */
export function headersFor({ headers }: KafkaSettings, table: TableName): (row: EventRow) => Uint8Array | undefined {
  let last: { op: string; snapshot: number; encoded: Uint8Array } | undefined;
  return ({ op, snapshot }) => {
    if (headers && (last?.op !== op || last.snapshot !== snapshot)) {
      const values = { __op: op, __schema: table.schema, __table: table.name, __snapshot_id: String(snapshot) };
      last = { op, snapshot, encoded: RecordBuffer.headers(values) };
    }
    return last?.encoded;
  };
}

interface Keying {
  /** The record's key, for that of an `EventRow`. */
  encodeKey?: (key: Uint8Array) => Uint8Array;
  partitionFor?: (key: Uint8Array | null) => number;
}

/** Adds a table's events to its topic, each keyed delete with its tombstone. */
export function topicChannel(
  { destination, producer, deadLetters }: Output,
  table: TableName,
  topic: Topic,
  { encodeKey = (key) => key, partitionFor = (key) => partitionOf(key, topic.leaders.length) }: Keying,
): ByteChannel {
  const { tombstones } = destination.settings;
  const headersOf = headersFor(destination.settings, table);
  return {
    subject: topic.name,
    maxBytes: topic.maxBytes,
    send(row, value) {
      const key = row.key && encodeKey(row.key);
      const [partition, headers] = [partitionFor(key), headersOf(row)];
      if (!producer.add(topic, partition, key, value, headers)) return false;
      if (row.op === 'd' && key && tombstones) producer.add(topic, partition, key, null, headers);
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
      const deleted = row.op === 'd' && row.key && encodeKey(row.key);
      if (deleted) producer.add(topic, partitionFor(deleted), deleted, null, headersOf(row));
      return true;
    },
  };
}
