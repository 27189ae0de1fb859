import { onSink } from '../../errors/codes.js';
import { LakewakeError } from '../../errors/error.js';
import { sumBy } from '../../util/grouping.js';
import type { StreamBatch, StreamPart } from '../batch.js';
import type { Position, TableState } from '../position.js';
import { aliases, displayName, nameKey, type TableName } from '../schema.js';

/** Tells a part from any that a restart might plan in its place. */
function fingerprint({ table, rows }: StreamPart): string {
  const { schema, name, columns, key } = table;
  return JSON.stringify([schema, name, aliases(columns), aliases(key), rows.added, rows.removed]);
}

export function tableOfPart(part: string): TableName {
  const [schema = '', name = ''] = JSON.parse(part) as string[];
  return { schema, name };
}

/** The dead rows that a table had when delivery of a split batch began. */
export function deadRowsInSplit(position: Position, table: TableName): Record<number, number> | undefined {
  return position.split?.tables.find((state) => nameKey(state) === nameKey(table))?.deadRows;
}

/** Compaction renumbers rows, so pairing by rowid could give other events after a restart. */
export function withoutRowIds({ rows, ...part }: StreamPart): StreamPart {
  return { ...part, rows: { ...rows, relation: `SELECT * REPLACE (NULL::BIGINT AS _rowid) FROM (${rows.relation})` } };
}

/**
 * Marks a batch of one snapshot as split if it is too big, or if it is already half delivered.
 * `base` is the position to come back to, and `ending` the states of the batch's tables at its end.
 */
export function splitIfBig(
  batch: StreamBatch,
  limit: number | undefined,
  { base, ending }: { base: Position; ending: TableState[] },
): StreamBatch {
  const resumed = batch.from?.split;
  const isBig =
    batch.snapshots.length === 1 && sumBy(batch.parts, ({ rows }) => rows.added + rows.removed) > (limit ?? Infinity);
  if (!resumed && !isBig) return batch;
  const parts = batch.parts.map(fingerprint);
  const snapshotId = batch.to.snapshotId;
  if (resumed && JSON.stringify(resumed.parts) !== JSON.stringify(parts)) {
    const tables = resumed.tables.map(displayName).join(', ');
    const message = `Snapshot ${resumed.snapshotId} is half delivered, and its events for ${tables} are no longer the same ones.`;
    throw new LakewakeError('CHANGES_MISSING', message, {
      snapshot: resumed.snapshotId,
      remedy: `If \`tables\` has changed, put it back until the snapshot is through. Otherwise run ${onSink('resync')}.`,
    });
  }
  return {
    ...batch,
    parts: batch.parts.map(withoutRowIds),
    split: {
      resumeAt: resumed && { part: resumed.part, events: resumed.events },
      positionAt: ({ part, events }) => ({ ...base, split: { snapshotId, part, events, parts, tables: ending } }),
    },
  };
}
