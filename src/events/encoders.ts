// The encoders of the JSON formats. What is the same for many events is made once, and never enters DuckDB.
import type { TableName } from '../source/schema.js';
import { AFTER_MEMBER, BEFORE_MEMBER, sourceOf } from './envelope.js';
import type { CopyMark, Encoder, EventRow, Op, Origin, Wrapping } from './format.js';

const NULL = Buffer.from('null');
const AFTER = Buffer.from(AFTER_MEMBER);
const NO_COLUMNS = Buffer.from('{}');

/** What an event says beside its rows. `source` is JSON text. */
interface Facts {
  op: Op;
  snapshot: number;
  timeMs: number;
  source: string;
}

/** Calls `make` only when an event's facts differ from those of the one before. */
export function perFacts<Made>(
  table: TableName,
  { pipeline, snapshots }: Origin,
  make: (facts: Facts) => Made,
): (row: EventRow, mark: CopyMark, timeMs: number) => Made {
  let last: { snapshot: number; op: Op; mark: CopyMark; timeMs: number; made: Made } | undefined;
  return ({ snapshot, op }, mark, timeMs) => {
    if (last?.snapshot !== snapshot || last.op !== op || last.mark !== mark || last.timeMs !== timeMs) {
      const commit = snapshots.get(snapshot);
      if (!commit) throw new Error(`A row names snapshot ${snapshot}, which its batch lacks.`);
      const made = make({ op, snapshot, timeMs, source: sourceOf(pipeline, table, commit, mark) });
      last = { snapshot, op, mark, timeMs, made };
    }
    return last.made;
  };
}

/** Puts Debezium's envelope around rows. */
export function envelopeEncoder(
  table: TableName,
  origin: Origin,
  { wrapping = ['', ''], hasTransactions = false }: { wrapping?: Wrapping; hasTransactions?: boolean },
): Encoder {
  const opening = Buffer.from(wrapping[0] + BEFORE_MEMBER);
  const ending = `}${wrapping[1]}`;
  const closing = perFacts(table, origin, ({ op, timeMs, source }) =>
    Buffer.from(`,"op":"${op}","ts_ms":${timeMs},"source":${source}${hasTransactions ? ',"transaction":' : ending}`),
  );
  return (row, mark, timeMs, transaction) => {
    const pieces = [opening, row.before ?? NULL, AFTER, row.after ?? NULL, closing(row, mark, timeMs)];
    if (hasTransactions) pieces.push(Buffer.from(JSON.stringify(transaction ?? null) + ending));
    return pieces;
  };
}

/** Adds an event's facts to its row: the new one, or for a delete the old one. */
export function flatEncoder(table: TableName, origin: Origin, hasTransactions = false): Encoder {
  const closing = perFacts(table, origin, ({ op, snapshot, timeMs }) =>
    Buffer.from(
      `,"__op":"${op}","__deleted":${op === 'd'},"__snapshot_id":${snapshot},"__ts_ms":${timeMs}${hasTransactions ? ',' : '}'}`,
    ),
  );
  return (row, mark, timeMs, transaction) => {
    const image = row.after ?? row.before ?? NO_COLUMNS;
    const facts = closing(row, mark, timeMs);
    const pieces = [image.subarray(0, -1), image.length > NO_COLUMNS.length ? facts : facts.subarray(1)];
    if (!hasTransactions) return pieces;
    const members = JSON.stringify({
      __transaction_id: transaction?.id ?? null,
      __transaction_total_order: transaction?.total_order ?? null,
      __transaction_data_collection_order: transaction?.data_collection_order ?? null,
    });
    return [...pieces, Buffer.from(members.slice(1))];
  };
}
