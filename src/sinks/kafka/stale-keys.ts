import type { DuckDBDataChunk } from '@duckdb/node-api';
import { literal, type Relation } from '../../engine/sql.js';
import type { StreamPart } from '../../source/batch.js';
import { alias } from '../../source/columns.js';
import type { Destination } from './destination.js';
import { recordKey } from './event-rows.js';
import { bytesOf, numbersOf } from './text-vector.js';
import type { TopicRows } from './topic-rows.js';

/** A key that a topic still has a row for, and that a copy of the table lacks. */
export interface StaleKey {
  key: Uint8Array | null;
  /** Where its records are, which is not where its hash points if partitions were added. */
  partition: number;
  /** An index into the topic's `wrappings`: the row keeps the schema that it was sent with. */
  wrapping: number;
  /** The row as it was last sent. Null if that record was no event. */
  row: Uint8Array | null;
}

export function staleKeyQuery(destination: Destination, { table, rows }: StreamPart, inTopic: TopicRows): Relation {
  // A column may have been excluded since, and must not be sent again.
  const names = `CAST([${table.columns.map((column) => literal(column.name)).join(', ')}] AS VARCHAR[])`;
  const others = `list_distinct(list_filter(json_keys(_row), lambda name: NOT list_contains(${names}, name)))`;
  const removal = `to_json(map_from_entries(list_transform(${others}, lambda name: (name, CAST(NULL AS INTEGER)))))`;
  const key = recordKey(destination, table, destination.format.spellRow(table.key, alias));
  const live = `ANTI JOIN (SELECT encode(${key}) AS _key FROM (${rows.relation})) USING (_key)`;
  return `SELECT _key, CAST(_partition AS DOUBLE), CAST(_wrapping AS DOUBLE),
      CASE WHEN _row IS NOT NULL THEN json_merge_patch(_row, ${removal}) END
    FROM (${inTopic.relation}) ${table.key.length > 0 && rows.added > 0 ? live : ''}`;
}

export function staleKeysOf(chunk: DuckDBDataChunk): StaleKey[] {
  const [partitions, wrappings, rows] = [numbersOf(chunk, 1), numbersOf(chunk, 2), bytesOf(chunk, 3)];
  return bytesOf(chunk, 0).map((key, index) => ({
    key,
    partition: partitions[index] ?? 0,
    wrapping: wrappings[index] ?? 0,
    row: rows[index] ?? null,
  }));
}
