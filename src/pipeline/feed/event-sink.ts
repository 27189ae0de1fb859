import { decodeCursor, encodeCursor } from '../../offsets/cursor.js';
import type { EventCount, Sink, SinkContext, StreamDriver } from '../../sinks/sink.js';
import type { StreamBatch } from '../../source/batch.js';
import { changesOf, type Change } from './events.js';
import { stage } from './staging.js';

/** A destination that takes changes as objects. It is exactly once if `commit` is atomic. */
export interface EventDestination {
  /** The cursor that `commit` last stored, or undefined if it never did. It is asked for again after any error. */
  cursor(): Promise<string | undefined>;
  /**
   * Stores all the changes and the cursor, together or not at all. Read them to the end; there may be none. If two instances can run,
   * refuse unless the stored cursor is still the one that this instance last read or wrote.
   */
  commit(changes: AsyncIterable<Change>, cursor: string): Promise<void>;
}

/** Makes a sink of a destination, for those who need not work in SQL. */
export function eventSink(destination: EventDestination): StreamDriver {
  return { kind: 'stream', open: (context) => openSink(destination, context) };
}

async function openSink(destination: EventDestination, context: SinkContext): Promise<Sink<StreamBatch>> {
  const { owner, engine } = context;
  const stored = await destination.cursor();
  const position = stored === undefined ? undefined : decodeCursor(owner, stored);
  const session = await engine.connect();
  return {
    position,
    async apply(batch) {
      const staged = await stage(session, batch);
      const counts = new Map<string, EventCount>();
      let rowsDone = 0;
      async function* counted(): AsyncGenerator<Change> {
        for await (const change of changesOf(staged, owner.name)) {
          const table = `${change.schema}.${change.table}`;
          const entry = counts.get(change.op + table) ?? { table, op: change.op, count: 0 };
          counts.set(change.op + table, entry);
          entry.count++;
          context.onProgress((rowsDone += change.op === 'u' ? 2 : 1));
          yield change;
        }
      }
      await destination.commit(counted(), encodeCursor(owner, batch.to));
      return [...counts.values()];
    },
    close: () => Promise.resolve(session.close()),
  };
}
