import { ident } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import { sourceOf } from '../../events/envelope.js';
import type { ShapeChange } from '../../source/batch.js';
import type { Position, Snapshot } from '../../source/position.js';
import { declaredType, type Table } from '../../source/schema.js';
import type { Topic, TopicSpec } from './client/topics.js';
import { ownTopicSpec, type Destination } from './destination.js';
import type { Output } from './topic-channel.js';

/** The topics beside the tables' that a sink's settings ask for. */
export function noticeTopicSpecs(
  destination: Destination,
): Partial<Record<'deadLetters' | 'heartbeats' | 'schemaChanges', TopicSpec>> {
  const { settings, names } = destination;
  const forEver = { 'retention.ms': -1 };
  return {
    ...(settings.on_oversize === 'dead_letter' && {
      deadLetters: ownTopicSpec(destination, names.deadLetters, forEver),
    }),
    ...(settings.heartbeat_interval && { heartbeats: ownTopicSpec(destination, names.heartbeats) }),
    ...(settings.schema_changes && { schemaChanges: ownTopicSpec(destination, names.schemaChanges, forEver) }),
  };
}

function addNotice({ producer }: Output, topic: Topic, key: string, value: string): void {
  if (producer.add(topic, 0, Buffer.from(key), [Buffer.from(value)])) return;
  throw new LakewakeError('KAFKA_REFUSED', `A record of ${value.length} bytes is over the limit of ${topic.name}.`, {
    remedy: "Raise that topic's `max.message.bytes`.",
  });
}

/** Debezium's heartbeat, with the snapshot that the sink has reached. */
export function addHeartbeat(output: Output, topic: Topic, position: Position): void {
  const { format, context } = output.destination;
  const key = format.wrapping('io.debezium.connector.common.ServerNameKey', { serverName: 'string' });
  const value = format.wrapping('io.debezium.connector.common.Heartbeat', { ts_ms: 'int64', snapshot_id: 'int64' });
  addNotice(
    output,
    topic,
    key.join(JSON.stringify({ serverName: context.owner.name })),
    value.join(JSON.stringify({ ts_ms: output.producer.timeMs, snapshot_id: position.snapshotId })),
  );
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
  addNotice(output, topic, JSON.stringify({ databaseName }), JSON.stringify(value));
}
