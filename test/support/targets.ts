import { join } from 'node:path';
import { expect } from 'vitest';
import { LakewakeError } from '../../src/errors/error.js';
import { eventsOf } from '../../src/events/envelope.js';
import { decodeCursor, encodeCursor } from '../../src/offsets/cursor.js';
import { duckdbDriver } from '../../src/sinks/duckdb/index.js';
import type { MirrorDriver, StreamDriver } from '../../src/sinks/sink.js';
import { parseExactly } from './exact-json.js';
import { dumpMirror, scratchFolder, type TestLake } from './lake.js';
import type { ChangeEvent } from './replay.js';

/** A new, empty mirror for the shared suites. */
export interface MirrorTarget {
  driver: MirrorDriver;
  /** Asserts that the mirror has the tables, columns and rows that a plain SELECT on the lake gives now. */
  expectEqualTo(lake: TestLake): Promise<void>;
}

/** A new, empty stream for the shared suites. */
export interface StreamTarget {
  driver: StreamDriver;
  /** Every committed event so far, each table's in snapshot order. */
  events(): Promise<ChangeEvent[]>;
  /** Set if an update of a table without a key is always a delete and an insert. */
  pairsOnlyByKey?: boolean;
}

/**
 * With `isHeldAtRandom`, a history holds some of its tables for a while, and judges it once they have caught up. With
 * `memory`, it is followed under those limits.
 */
export type Target = (MirrorTarget | StreamTarget) & {
  isHeldAtRandom?: boolean;
  memory?: { memoryLimitBytes?: number; frugality?: number };
};
export type MakeTarget = () => Target | Promise<Target>;

export function duckdbTarget(settings: { on_drop?: 'keep'; publish_every?: number } = {}) {
  const path = join(scratchFolder(), 'mirror.duckdb');
  return {
    path,
    driver: duckdbDriver({ type: 'duckdb', path, ...settings }, { baseFolder: '/' }),
    expectEqualTo: async (lake: TestLake) => expect(await dumpMirror(path)).toEqual(await lake.dump()),
  };
}

/** A stream that keeps its events in memory, made as `tail` makes them. `failAfter` cuts a split batch short once. */
export function memoryTarget(batchRows?: number) {
  const store = { cursor: undefined as string | undefined, epoch: 0, events: [] as ChangeEvent[], failAfter: Infinity };
  const driver: StreamDriver = {
    kind: 'stream',
    batchRows,
    async open({ engine, owner }) {
      const position = store.cursor === undefined ? undefined : decodeCursor(owner, store.cursor);
      const epoch = ++store.epoch;
      const session = await engine.connect();
      return {
        position,
        close: async () => session.close(),
        async apply(batch) {
          if (epoch !== store.epoch) throw new LakewakeError('FENCED', 'Another instance has opened the stream.');
          const { part: firstPart = 0, events: skipped = 0 } = batch.split?.resumeAt ?? {};
          const events: ChangeEvent[] = [];
          for (const [index, part] of batch.parts.entries()) {
            if (index < firstPart) continue;
            const rows = await session.rows<{ _value: string }>(
              `SELECT _value FROM (${eventsOf(batch, part, { pipeline: owner.name, format: 'debezium' })})`,
            );
            for (let done = index === firstPart ? skipped : 0; done < rows.length; done++) {
              if (batch.split && events.length === store.failAfter) {
                store.events.push(...events);
                store.cursor = encodeCursor(owner, batch.split.positionAt({ part: index, events: done }));
                store.failAfter = Infinity;
                throw new Error('Cut short on purpose.');
              }
              events.push(parseExactly(rows[done]._value));
            }
          }
          store.events = store.events.concat(events);
          store.cursor = encodeCursor(owner, batch.to);
          return [];
        },
      };
    },
  };
  return { driver, store, events: async () => store.events };
}
