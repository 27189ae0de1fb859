import type { Session } from '../engine/session.js';
import { unionAll, type Relation } from '../engine/sql.js';
import type { RawEvent } from '../events/change.js';
import { eventsOf } from '../events/envelope.js';
import type { Op } from '../events/format.js';
import type { StreamBatch, StreamPart } from '../source/batch.js';

export function hasRows({ rows }: StreamPart): boolean {
  return rows.added + rows.removed > 0;
}

/** A batch whose rows lie in the engine, so that reading its events touches the lake no more. */
export interface Staged {
  batch: StreamBatch;
  session: Session;
}

const stagedCounts = new WeakMap<Session, number>();

/**
 * Copies a batch's rows out of the lake, in place of the batch staged before. Printed events cannot be taken back, so
 * every fault of the lake must come before the first. `narrow` gives the signed rows to keep.
 */
export async function stage(
  session: Session,
  batch: StreamBatch,
  narrow?: (part: StreamPart) => Relation,
): Promise<Staged> {
  const wanted = batch.parts.filter(hasRows);
  for (let index = wanted.length; index < (stagedCounts.get(session) ?? 0); index++) {
    await session.run(`DROP TABLE IF EXISTS staged_${index}`);
  }
  stagedCounts.set(session, wanted.length);
  const parts: StreamPart[] = [];
  for (const [index, part] of wanted.entries()) {
    await session.run(`CREATE OR REPLACE TEMP TABLE staged_${index} AS ${narrow?.(part) ?? part.rows.relation}`);
    const relation = `SELECT * FROM staged_${index}`;
    const count = (sign: number): Promise<number> =>
      session.count(`SELECT count(*) FROM (${relation}) WHERE _sign = ${sign}`);
    const counts = narrow ? { added: await count(1), removed: await count(-1) } : part.rows;
    parts.push({ ...part, rows: { relation, added: counts.added, removed: counts.removed } });
  }
  return { session, batch: { ...batch, parts: parts.filter(hasRows), split: undefined } };
}

/** Streams these columns of the batch's events, by snapshot and then by table. `_part` indexes the batch's parts. */
async function* selectEvents(
  { batch, session }: Staged,
  pipeline: string,
  columns: string,
): AsyncGenerator<unknown[][]> {
  const parts = batch.parts.map(
    (part, index) => `SELECT *, ${index} AS _part FROM (${eventsOf(batch, part, { pipeline })})`,
  );
  const interleaves = parts.length > 1 && batch.snapshots.length > 1;
  const queries = interleaves
    ? [`SELECT ${columns} FROM (${unionAll(parts)}) ORDER BY _snapshot, _part, _ordinal`]
    : parts.map((part) => `SELECT ${columns} FROM (${part})`);
  for (const query of queries) for await (const chunk of session.stream(query)) yield chunk.getColumns();
}

/** The batch's events as lines of JSON, many at a time. */
export async function* jsonLines(staged: Staged, pipeline: string): AsyncGenerator<string> {
  for await (const [lines = []] of selectEvents(staged, pipeline, '_value')) yield `${lines.join('\n')}\n`;
}

export async function* rawEvents(staged: Staged, pipeline: string): AsyncGenerator<RawEvent[]> {
  const snapshots = new Map(staged.batch.snapshots.map((snapshot) => [snapshot.id, snapshot]));
  const columns = '_snapshot, _part, _op, _before, _after, _value';
  for await (const chunk of selectEvents(staged, pipeline, columns)) {
    const [ids, parts, ops, befores, afters, jsons] = chunk as [bigint[], number[], Op[], string[], string[], string[]];
    yield ops.map((op, row) => ({
      snapshot: snapshots.get(Number(ids[row]))!,
      table: staged.batch.parts[parts[row]!]!.table,
      op,
      before: befores[row] ?? null,
      after: afters[row] ?? null,
      json: jsons[row]!,
    }));
  }
}
