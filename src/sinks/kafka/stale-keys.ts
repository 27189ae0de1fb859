import type { DuckDBDataChunk } from '@duckdb/node-api';
import { literal, type Relation } from '../../engine/sql.js';
import { bytesOf, numbersOf, readAhead } from '../../engine/vectors.js';
import { beforeColumns } from '../../events/before.js';
import type { Encoder, EventRow } from '../../events/format.js';
import type { StreamPart } from '../../source/batch.js';
import { unmasked } from '../../source/schema.js';
import { EventChecks } from '../stream/event-checks.js';
import type { PartStart } from '../stream/transport.js';
import type { Topic } from './client/topics.js';
import type { Destination } from './destination.js';
import { topicChannel, type Output } from './topic-channel.js';
import { keyIdentity, loadTopicRows, type TopicRows } from './topic-rows.js';

/** A key that a topic still has a row for, and that a copy of the table lacks. */
interface StaleKey {
  key: Uint8Array | null;
  /** Where its records are, which is not where its hash points if partitions were added. */
  partition: number;
  /** The row keeps the format and the schema that it was sent with. */
  form: number;
  /** The row as it was last sent. Null if that record was no event. */
  row: Uint8Array | null;
}

function staleKeyQuery(destination: Destination, part: StreamPart, inTopic: TopicRows): Relation {
  const { table, rows } = part;
  // A column may have been excluded since, and must not be sent again. Under a shape, so may the row or any value.
  const resent = table.source?.view ? unmasked(table, table.key) : beforeColumns(part);
  const names = `CAST([${resent.map((column) => literal(column.name)).join(', ')}] AS VARCHAR[])`;
  const others = `list_distinct(list_filter(json_keys(_row), lambda name: NOT list_contains(${names}, name)))`;
  const removal = `to_json(map_from_entries(list_transform(${others}, lambda name: (name, CAST(NULL AS INTEGER)))))`;
  const live = (): string =>
    `ANTI JOIN (SELECT ${keyIdentity(destination, table)} AS _identity FROM (${rows.relation})) USING (_identity)`;
  return `SELECT _key, CAST(_partition AS DOUBLE), CAST(_form AS DOUBLE),
      CASE WHEN _row IS NOT NULL THEN json_merge_patch(_row, ${removal}) END
    FROM (${inTopic.relation}) ${table.key.length > 0 && rows.added > 0 ? live() : ''}`;
}

function staleKeysOf(chunk: DuckDBDataChunk): StaleKey[] {
  const [partitions, forms, rows] = [numbersOf(chunk, 1), numbersOf(chunk, 2), bytesOf(chunk, 3)];
  return bytesOf(chunk, 0).map((key, index) => ({
    key,
    partition: partitions[index] ?? 0,
    form: forms[index] ?? 0,
    row: rows[index] ?? null,
  }));
}

function keyColumnsOf({ events }: TopicRows, key: Uint8Array): Uint8Array {
  return Buffer.from(events.readKey?.(Buffer.from(key))?.replace(/^\[\d+,|\]$/g, '') ?? 'null');
}

/** Deletes the keys that a copy lacks. It asks the topic what is left to delete, so it can be cut short and done again. */
export async function deleteStaleKeys(output: Output, part: StreamPart, topic: Topic, start: PartStart): Promise<void> {
  const { destination, producer } = output;
  const { context, format } = destination;
  const onProgress = (): void => {
    context.signal.throwIfAborted();
    context.onAlive?.();
  };
  const inTopic = await loadTopicRows(destination, topic, { upToMs: producer.timeMs - 1, onProgress });
  const encoders = new Map<number, Encoder>();
  const encoderOf = (form: number): Encoder =>
    encoders.get(form) ?? encoders.set(form, inTopic.events.encoder(form, part.table, start.origin)).get(form)!;
  const checks = new EventChecks(part.table, format);
  const snapshot = start.batch.snapshots.at(-1)?.id ?? start.batch.to.snapshotId;
  let count = 0;
  for await (const chunk of readAhead(context.engine, staleKeyQuery(destination, part, inTopic), staleKeysOf)) {
    await start.resume();
    for (const { key, partition, form, row: before } of chunk) {
      // Messages show this key, and the record has the topic's own bytes.
      const shown = key && format.keyEncoder ? keyColumnsOf(inTopic, key) : key;
      const row: EventRow = { snapshot, part: start.part, op: 'd', key: shown, before, after: null, fault: null };
      const value = before && encoderOf(form)(row, 'false', producer.timeMs);
      const channel = topicChannel(output, part.table, topic, { encodeKey: () => key!, partitionFor: () => partition });
      if (value) checks.send(channel, row, value);
      else producer.add(topic, partition, key, null);
      if (producer.isFull) await producer.flush();
    }
    count += chunk.length;
    if (start.isOverdue()) await start.commit({ force: true });
    onProgress();
  }
  await inTopic.drop();
  if (count > 0) await start.commit({ force: true });
  start.count('d', count);
}
