import { randomUUID } from 'node:crypto';
import type { DuckDBAppender } from '@duckdb/node-api';
import { ident, literal, type Relation } from '../../engine/sql.js';
import type { EventReader } from '../../events/format.js';
import { alias, type Table } from '../../source/schema.js';
import { PartitionReader } from './client/partition-reader.js';
import type { Topic } from './client/topics.js';
import type { Destination } from './destination.js';

/** The rows that a consumer of a keyed topic ends up with. */
export interface TopicRows {
  /**
   * For each key whose last record is not a delete: `_key` and its `_identity` (BLOBs), `_partition`, `_form` (for
   * `events`), `_lsn`, and `_row`, the event's `after` as JSON. The last two are NULL for a record that is no event.
   */
  relation: Relation;
  events: EventReader;
  /** Retention has removed the topic's oldest records. */
  isTrimmed: boolean;
  drop(): Promise<void>;
}

/** SQL for the `_identity` that the key of a `c<id>` row has in its topic. */
export function keyIdentity({ format, names }: Destination, table: Table): string {
  const topic = names.topicOf(table);
  const key = format.recordKey(table, topic, format.formatRow(table.key, alias));
  if (!format.keyEncoder) return `encode(${key})`;
  return `encode(json(concat('[', ${literal(format.keySignature(table, topic))}, ',', ${key}, ']')))`;
}

async function appendPartition(
  appender: DuckDBAppender,
  from: { reader: PartitionReader; partition: number; events: EventReader; upToMs: number; onProgress: () => void },
): Promise<boolean> {
  const { reader, partition, events, upToMs } = from;
  const start = await reader.firstOffset();
  // Within a partition the offset decides which record is last. The time decides only if a key has changed partitions.
  let latestMs = 0;
  for await (const { records, isTransactional } of reader.read(start, await reader.stableOffsetAfter(upToMs))) {
    await events.learn?.(records.flatMap(({ key, value }) => [key, value]));
    for (const { offset, timeMs, key, value } of records) {
      if (!key || (isTransactional && timeMs > upToMs)) continue;
      latestMs = Math.max(latestMs, timeMs);
      const [form, payload] = value ? events.read(value) : [0, undefined];
      appender.appendBlob(key);
      appender.appendInteger(partition);
      appender.appendDouble(latestMs);
      appender.appendDouble(offset);
      appender.appendInteger(form);
      for (const json of [payload, events.readKey?.(key)]) {
        if (json === undefined) appender.appendNull();
        else appender.appendVarchar(json);
      }
      appender.endRow();
    }
    from.onProgress();
  }
  return start > 0;
}

/** Reads a topic into DuckDB, which can spill, as it stood after the transaction stamped `upToMs`. */
export async function loadTopicRows(
  { cluster, context, format }: Destination,
  topic: Topic,
  { upToMs, onProgress }: { upToMs: number; onProgress: () => void },
): Promise<TopicRows> {
  const name = `kafka_${randomUUID()}`;
  const records = ident('memory', 'main', name);
  const events = format.reader();
  let isTrimmed = false;
  await context.engine.withSession(async (session) => {
    await session.run(`CREATE TABLE ${records} (
      _key BLOB, _partition INTEGER, _time DOUBLE, _offset DOUBLE, _form INTEGER, _value VARCHAR, _key_json VARCHAR)`);
    await session.append(name, async (appender) => {
      for (const partition of topic.leaders.keys()) {
        const reader = new PartitionReader(cluster, topic, partition);
        if (await appendPartition(appender, { reader, partition, events, upToMs, onProgress })) isTrimmed = true;
      }
    });
  });
  const place = 'CAST(_time AS HUGEINT) * 9007199254740992 + CAST(_offset AS HUGEINT)';
  const relation = `SELECT _key, coalesce(encode(json(_key_json)), _key) AS _identity, _partition, _form,
      TRY_CAST(_event[2] AS BIGINT) AS _lsn,
      CASE WHEN json_type(_event[3]) = 'OBJECT' THEN _event[3] END AS _row
    FROM (
      SELECT *, CASE WHEN json_valid(_value) THEN json_extract(_value, ['/op', '/source/lsn', '/after']) END AS _event
      FROM (SELECT *, ${place} AS _place FROM ${records} WHERE _value IS NOT NULL)
      SEMI JOIN (SELECT _key, max(${place}) AS _place FROM ${records} GROUP BY _key) USING (_key, _place))
    WHERE CAST(_event[1] AS VARCHAR) IS DISTINCT FROM '"d"'`;
  const drop = async (): Promise<void> => {
    await context.engine.withSession((session) => session.run(`DROP TABLE ${records}`));
  };
  return { relation, events, isTrimmed, drop };
}
