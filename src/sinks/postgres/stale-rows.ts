import { beforeColumns } from '../../events/before.js';
import { jsonRow } from '../../events/json-values.js';
import type { StreamBatch, StreamPart } from '../../source/batch.js';
import { alias, unmasked } from '../../source/schema.js';
import { jsonbField, jsonbText } from './cells.js';
import { changelogPlace, quoted } from './names.js';
import type { Workspace } from './workspace.js';

/**
 * Logs a delete for each key that the log still has a row for, and that a table's new copy lacks. Rows without a key
 * are all deleted, since the copy would double them. It says how many there were.
 */
export function deleteStaleRows(
  { postgres, transfer, settings }: Workspace,
  batch: StreamBatch,
  part: StreamPart,
): Promise<number> {
  const { table, rows } = part;
  const log = quoted(changelogPlace(settings));
  const { id, timeUs } = batch.snapshots.at(-1)!;
  // A column may have been excluded or masked since, and must not be sent again. Under a shape, so may the whole row.
  const columns = table.source?.view && table.key.length ? table.key : beforeColumns(part);
  const resent = unmasked(table, columns).map(({ name }) => name);
  const shown = (image: string): string =>
    `${image} - ARRAY(SELECT name FROM jsonb_object_keys(${image}) name WHERE name <> ALL ($5))`;
  const insert = (isLive: string): Promise<number> =>
    postgres.run(
      `WITH events AS (SELECT id, op, key, before, after FROM ${log} WHERE schema_name = $3 AND table_name = $4),
       stale AS (
         SELECT key, ${shown('after')} AS image
         FROM (SELECT DISTINCT ON (key) * FROM events WHERE key IS NOT NULL ORDER BY key, id DESC) last
         WHERE op <> 'd' AND NOT ${isLive}
         UNION ALL SELECT NULL, image FROM (
           SELECT (array_agg(image ORDER BY sign DESC, id DESC))[1] AS image, sum(sign) AS copies
           FROM events, LATERAL (VALUES (${shown('after')}, 1), (${shown('before')}, -1)) images (image, sign)
           WHERE key IS NULL AND image IS NOT NULL GROUP BY jsonb_strip_nulls(image)) bag, generate_series(1, copies))
       INSERT INTO ${log} (snapshot_id, snapshot_time, schema_name, table_name, op, key, before)
       SELECT $1, timestamptz 'epoch' + $2::interval, $3, $4, 'd', key, image FROM stale`,
      [id, `${timeUs} microseconds`, table.schema, table.name, resent],
    );
  if (!table.key.length || !rows.added) return insert('false');
  const fields = [jsonbField('key', jsonbText(jsonRow(table.key, alias), table.key, undefined))];
  return transfer.stageInTable({ fields, relation: rows.relation, count: rows.added }, ['key'], ({ source }) =>
    insert(`EXISTS (SELECT FROM ${source} live WHERE live.key = last.key)`),
  );
}
