import type { Engine } from '../engine/engine.js';
import { LakewakeError } from '../errors/error.js';
import type { StreamBatch, StreamPart } from '../source/batch.js';
import { onFilesOf } from '../source/rows/file-faults.js';
import { displayName, type Column } from '../source/schema.js';

/** What a stream's events say of a row as it was: all of it, or its key's columns alone. */
export type Before = 'full' | 'key';

/** The columns in the `before` of a part's events. */
export function beforeColumns({ table, before }: Pick<StreamPart, 'table' | 'before'>): Column[] {
  return before === 'key' ? table.key : table.columns;
}

/** Without a key, an event would have to give the whole row away, or not say which row it means. */
async function refuseKeylessRemovals(engine: Engine, { table, rows }: StreamPart): Promise<void> {
  if (table.key.length || !rows.removed) return;
  const first = `SELECT min(_snapshot) FROM (${rows.relation}) WHERE _sign = -1`;
  const snapshot = await onFilesOf(
    table,
    engine.withSession((session) => session.count(first)),
  );
  const name = displayName(table);
  const message = `Snapshot ${snapshot} changes or deletes a row of ${name}, which has no key to name it by under \`before: key\`.`;
  throw new LakewakeError('KEY_MISSING', message, { table: name, snapshot });
}

/** The batch for a sink with `before: key`. Whatever makes events of its parts obeys that. */
export async function withKeysBefore(engine: Engine, batch: StreamBatch): Promise<StreamBatch> {
  for (const part of batch.parts.slice(batch.split?.resumeAt?.part)) await refuseKeylessRemovals(engine, part);
  return { ...batch, parts: batch.parts.map((part) => ({ ...part, before: 'key' })) };
}
