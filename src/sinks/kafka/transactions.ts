import { z } from 'zod';
import type { EventRow, TransactionBlock } from '../../events/format.js';
import { ownRange, type StreamBatch } from '../../source/batch.js';
import { foldedTable } from '../../source/behind.js';
import type { Position } from '../../source/position.js';
import { displayName } from '../../source/schema.js';
import type { ByteChannel } from '../stream/transport.js';

/** A transaction whose BEGIN is sent and whose END is not, with its events so far by table. */
export const openTransaction = z.object({ id: z.string(), counts: z.array(z.tuple([z.string(), z.int()])) });
export type OpenTransaction = z.infer<typeof openTransaction>;

interface Tally {
  total: number;
  counts: Map<string, number>;
}

/** A table that is held or being copied gets its share of a snapshot later, as a transaction of its own. */
function suffixOf({ from, to, own }: StreamBatch): string {
  const behind = new Set([from, to].flatMap((whole) => whole?.behind ?? []).map(({ table }) => foldedTable(table)));
  const moved = [...(own?.to.tables ?? []), ...(own?.from?.tables ?? [])];
  const table = moved.find((state) => behind.has(foldedTable(state)));
  return table ? `:${displayName(table)}` : '';
}

function tablesBehind({ tables, behind = [] }: Position): string[] {
  return [...behind.map(({ table }) => table), ...tables.filter(({ copy }) => copy).map(displayName)];
}

/** Debezium's transaction metadata, with one transaction for each snapshot that has events. */
export class SnapshotTransactions {
  readonly #tallies: Map<string, Tally>;
  readonly #begun: Set<string>;
  #batch: { snapshots: StreamBatch['snapshots']; suffix: string } = { snapshots: [], suffix: '' };

  constructor(
    open: OpenTransaction[],
    private readonly send: (id: string, value: object) => void,
  ) {
    const tallyOf = (counts: [string, number][]): Tally => ({
      total: counts.reduce((sum, [, count]) => sum + count, 0),
      counts: new Map(counts),
    });
    this.#tallies = new Map(open.map(({ id, counts }) => [id, tallyOf(counts)]));
    this.#begun = new Set(this.#tallies.keys());
  }

  /** To be stored with the offset. */
  get open(): OpenTransaction[] {
    return [...this.#tallies].map(([id, { counts }]) => ({ id, counts: [...counts] }));
  }

  begin(batch: StreamBatch): void {
    // A copy has no transaction, and may go on between other batches.
    if (batch.parts.some(({ isCopy }) => isCopy)) return;
    const suffix = suffixOf(batch);
    this.#batch = { snapshots: batch.snapshots, suffix };
    const { from, to } = ownRange(batch);
    if (from?.steeredBy === to.steeredBy) return;
    // A resync or a rewind gives up a half-sent snapshot, which must then get no END.
    for (const id of this.#tallies.keys()) if (id.replace(/^\d+/, '') === suffix) this.#forget(id);
  }

  /** Gives a table's events their places. One that goes to the dead letters takes none. */
  counting(channel: ByteChannel, table: string): ByteChannel {
    const { suffix } = this.#batch;
    const transactionOf = ({ snapshot }: EventRow): TransactionBlock => {
      const id = snapshot + suffix;
      const tally = this.#tallies.get(id);
      return { id, total_order: (tally?.total ?? 0) + 1, data_collection_order: (tally?.counts.get(table) ?? 0) + 1 };
    };
    return {
      ...channel,
      transactionOf,
      send: (row, value) => {
        if (channel.send(row, value) === false) return false;
        const { id, total_order: total, data_collection_order: ofTable } = transactionOf(row);
        const counts = this.#tallies.get(id)?.counts ?? new Map<string, number>();
        this.#tallies.set(id, { total, counts: counts.set(table, ofTable) });
      },
    };
  }

  /** Sends what is due, in snapshot order. `completed` is the batch that this commit ends. */
  beforeCommit(position: Position, completed: StreamBatch | undefined): void {
    const { snapshots, suffix } = this.#batch;
    for (const snapshot of snapshots) {
      const id = snapshot.id + suffix;
      const tally = this.#tallies.get(id);
      if (!tally) continue;
      const facts = { id, event_count: null, data_collections: null, ts_ms: Math.floor(snapshot.timeUs / 1000) };
      if (!this.#begun.has(id)) this.send(id, { status: 'BEGIN', ...facts, tables_behind: null });
      this.#begun.add(id);
      if (completed?.snapshots !== snapshots) continue;
      const behind = suffix ? [] : tablesBehind(position);
      this.send(id, {
        status: 'END',
        ...facts,
        event_count: tally.total,
        data_collections: [...tally.counts].map(([data_collection, event_count]) => ({ data_collection, event_count })),
        tables_behind: behind.length ? behind : null,
      });
      this.#forget(id);
    }
  }

  #forget(id: string): void {
    this.#tallies.delete(id);
    this.#begun.delete(id);
  }
}
