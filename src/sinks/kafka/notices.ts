import { ident } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import { sourceOf } from '../../events/envelope.js';
import type { ConnectSchema, Role } from '../../events/format.js';
import type { ShapeChange } from '../../source/batch.js';
import type { Snapshot } from '../../source/position.js';
import { declaredType, type Table } from '../../source/schema.js';
import type { Producer } from './client/producer.js';
import type { Topic, TopicSpec } from './client/topics.js';
import { ownTopicSpec, type Destination } from './destination.js';
import type { Output } from './topic-channel.js';

/** The topics beside the tables' that a sink's settings ask for. */
export function noticeTopicSpecs(
  destination: Destination,
): Partial<Record<'deadLetters' | 'heartbeats' | 'schemaChanges' | 'transactions', TopicSpec>> {
  const { settings, names } = destination;
  const forEver = { 'retention.ms': -1 };
  return {
    ...(settings.on_oversize === 'dead_letter' && {
      deadLetters: ownTopicSpec(destination, names.deadLetters, forEver),
    }),
    ...(settings.heartbeat_interval && { heartbeats: ownTopicSpec(destination, names.heartbeats) }),
    ...(names.transactions && { transactions: ownTopicSpec(destination, names.transactions) }),
    ...(settings.schema_changes && { schemaChanges: ownTopicSpec(destination, names.schemaChanges, forEver) }),
  };
}

function addNotice(producer: Producer, topic: Topic, key: Uint8Array, value: Uint8Array): void {
  if (producer.add(topic, 0, key, [value])) return;
  throw new LakewakeError('KAFKA_REFUSED', `A record of ${value.length} bytes is over the limit of ${topic.name}.`, {
    remedy: "Raise that topic's `max.message.bytes`.",
  });
}

export type NoticeWriter = (key: object, value: object) => void;

/** Adds records in the sink's format to a topic that has no events. */
export async function noticeWriter(
  { format }: Destination,
  producer: Producer,
  topic: Topic,
  schemas: Record<Role, ConnectSchema>,
): Promise<NoticeWriter> {
  const encodeKey = await format.noticeEncoder(topic.name, 'key', schemas.key);
  const encodeValue = await format.noticeEncoder(topic.name, 'value', schemas.value);
  return (key, value) => addNotice(producer, topic, encodeKey(key), encodeValue(value));
}

function describe(table: Table | undefined): object | null {
  if (!table) return null;
  const columns = table.columns.map((column, index) => ({
    name: column.name,
    typeName: declaredType(column),
    position: index + 1,
    columnId: column.id,
  }));
  return { tableId: table.id, primaryKeyColumnNames: table.key.map((column) => column.name), columns };
}

/** A record in the shape of Debezium's schema changes, with the table as it was too. */
export function addShapeChange(output: Output, topic: Topic, { before, after }: ShapeChange, snapshot: Snapshot): void {
  const table = after ?? before;
  if (!table) return;
  const databaseName = output.destination.context.owner.name;
  const change = {
    type: before ? (after ? 'ALTER' : 'DROP') : 'CREATE',
    id: ident(table.schema, table.name),
    table: describe(after),
    previous: describe(before),
  };
  const source = JSON.parse(sourceOf(databaseName, table, snapshot, 'false')) as object;
  const value = {
    source,
    ts_ms: output.producer.timeMs,
    databaseName,
    schemaName: table.schema,
    tableChanges: [change],
  };
  addNotice(output.producer, topic, Buffer.from(JSON.stringify({ databaseName })), Buffer.from(JSON.stringify(value)));
}
