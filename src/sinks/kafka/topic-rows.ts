import { randomUUID } from 'node:crypto';
import type { DuckDBAppender } from '@duckdb/node-api';
import { ident, type Relation } from '../../engine/sql.js';
import { Unwrapper } from '../../events/connect-format.js';
import type { Wrapping } from '../../events/format.js';
import { PartitionReader } from './client/partition-reader.js';
import type { Topic } from './client/topics.js';
import type { Destination } from './destination.js';

/** The rows that a consumer of a keyed topic ends up with. */
export interface TopicRows {
  /**
   * For each key whose last record is not a delete: `_key` (BLOB), `_partition`, `_wrapping` (an index into `wrappings`),
   * `_lsn`, and `_row`, the event's `after` as JSON. The last two are NULL for a record that is no event.
   */
  relation: Relation;
  wrappings: Wrapping[];
  /** Retention has removed the topic's oldest records. */
  isTrimmed: boolean;
  drop(): Promise<void>;
}

async function appendPartition(
  appender: DuckDBAppender,
  from: { reader: PartitionReader; partition: number; unwrapper: Unwrapper; upToMs: number; onProgress: () => void },
): Promise<boolean> {
  const { reader, partition, unwrapper, upToMs } = from;
  const start = await reader.firstOffset();
  // Within a partition the offset decides which record is last. The time decides only if a key has changed partitions.
  let latestMs = 0;
  for await (const { records, isTransactional } of reader.read(start, await reader.stableOffsetAfter(upToMs))) {
    for (const { offset, timeMs, key, value } of records) {
      if (!key || (isTransactional && timeMs > upToMs)) continue;
      latestMs = Math.max(latestMs, timeMs);
      const [wrapping, payload] = value ? unwrapper.unwrap(value) : [0, undefined];
      appender.appendBlob(key);
      appender.appendInteger(partition);
      appender.appendDouble(latestMs);
      appender.appendDouble(offset);
      appender.appendInteger(wrapping);
      if (payload === undefined) appender.appendNull();
      else appender.appendVarchar(payload);
      appender.endRow();
    }
    from.onProgress();
  }
  return start > 0;
}

/** Reads a topic into DuckDB, which can spill, as it stood after the transaction stamped `upToMs`. */
export async function loadTopicRows(
  { cluster, context }: Destination,
  topic: Topic,
  { upToMs, onProgress }: { upToMs: number; onProgress: () => void },
): Promise<TopicRows> {
  const name = `kafka_${randomUUID()}`;
  const records = ident('memory', 'main', name);
  const unwrapper = new Unwrapper();
  let isTrimmed = false;
  await context.engine.withSession(async (session) => {
    await session.run(`CREATE TABLE ${records} (
      _key BLOB, _partition INTEGER, _time DOUBLE, _offset DOUBLE, _wrapping INTEGER, _value VARCHAR)`);
    await session.append(name, async (appender) => {
      for (const partition of topic.leaders.keys()) {
        const reader = new PartitionReader(cluster, topic, partition);
        if (await appendPartition(appender, { reader, partition, unwrapper, upToMs, onProgress })) isTrimmed = true;
      }
    });
  });
  const place = 'CAST(_time AS HUGEINT) * 9007199254740992 + CAST(_offset AS HUGEINT)';
  const relation = `SELECT _key, _partition, _wrapping, TRY_CAST(_event[2] AS BIGINT) AS _lsn,
      CASE WHEN json_type(_event[3]) = 'OBJECT' THEN _event[3] END AS _row
    FROM (
      SELECT *, CASE WHEN json_valid(_value) THEN json_extract(_value, ['/op', '/source/lsn', '/after']) END AS _event
      FROM (SELECT *, ${place} AS _place FROM ${records} WHERE _value IS NOT NULL)
      SEMI JOIN (SELECT _key, max(${place}) AS _place FROM ${records} GROUP BY _key) USING (_key, _place))
    WHERE CAST(_event[1] AS VARCHAR) IS DISTINCT FROM '"d"'`;
  const drop = async (): Promise<void> => {
    await context.engine.withSession((session) => session.run(`DROP TABLE ${records}`));
  };
  return { relation, wrappings: unwrapper.wrappings, isTrimmed, drop };
}
