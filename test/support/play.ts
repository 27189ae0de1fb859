import type { DuckDBConnection } from '@duckdb/node-api';
import { expect } from 'vitest';
import { hasCode } from '../../src/errors/error.js';
import { follow } from './follow.js';
import type { Counts, History, HistoryLine } from './history.js';
import { TestLake, type CatalogKind } from './lake.js';
import { RandomHolder } from './random-holds.js';
import { countOps, Replay, type ChangeEvent } from './replay.js';
import type { MakeTarget, Target } from './targets.js';
import { readCatalog, readTruth, type Truth } from './truth.js';

/** What the writers did, as far as a judge needs to know. */
export interface Chronicle {
  lake: TestLake;
  truths: Map<number, Truth>;
  /** For each transaction that another writer committed inside: the snapshots from that commit up to its own. */
  overlaps: { from: number; to: number }[];
  /** The head and the marks at each line that the live reader sees. */
  stops: { head: number; marks: Counts }[];
  /** Whether the history expired any snapshot. */
  hasHoles: boolean;
}

async function retainedIds(lake: TestLake, connection = lake.connection) {
  return (await connection.runAndReadAll('SELECT snapshot_id::INT FROM lake.snapshots() ORDER BY 1'))
    .getRowsJS()
    .flat() as number[];
}

/** Two writers that delete from one file can leave it two live delete files, and a SELECT then gives its rows twice. */
async function readSoundTruth(connection: DuckDBConnection) {
  const doubled = await readCatalog(
    connection,
    (catalog) => `SELECT data_file_id FROM ${catalog}.ducklake_delete_file
    WHERE end_snapshot IS NULL GROUP BY ALL HAVING count(*) > 1`,
  );
  if (doubled.length) throw new WriterFailed('A data file has two live delete files.');
  return readTruth(connection);
}

/** Judges the events of a run of retained snapshots. `readAt` is the head when they were read. */
export function judgeEvents(
  replay: Replay,
  events: ChangeEvent[],
  snapshotIds: number[],
  { truths, overlaps }: Chronicle,
) {
  expect(
    events.filter(({ source }) => !snapshotIds.includes(source.snapshot_id)),
    'events of other snapshots',
  ).toEqual([]);
  for (const id of snapshotIds) {
    const mayDiffer = id !== snapshotIds.at(-1) && overlaps.some(({ from, to }) => from <= id && id < to);
    replay.apply(
      id,
      events.filter(({ source }) => source.snapshot_id === id),
      truths.get(id)!,
      mayDiffer,
    );
  }
}

/** The marks as this sink must meet them. */
function marksFor(target: Target | undefined, history: History, { c, u, d }: Counts): Counts {
  const isUnpaired = target && 'pairsOnlyByKey' in target && target.pairsOnlyByKey && !history.hasKey;
  return isUnpaired ? { c: c + u, u: 0, d: d + u } : { c, u, d };
}

/** Checks a late reader's events against the marks, where the catalog can still tell. */
export function judgeLateMarks(
  events: ChangeEvent[],
  history: History,
  { stops, hasHoles }: Chronicle,
  target?: Target,
) {
  if (!history.isMarked || history.lateFinalStateOnly || hasHoles) return;
  const given = stops.map(({ head }, index) =>
    countOps(
      events.filter(({ source }) => source.snapshot_id > (stops[index - 1]?.head ?? 0) && source.snapshot_id <= head),
    ),
  );
  expect(given).toEqual(stops.map(({ marks }) => marksFor(target, history, marks)));
}

/** One sink that follows the lake, and is judged after every sync. */
async function openReader(target: Target, history: History, chronicle: Chronicle) {
  const holder = target.isHeldAtRandom ? new RandomHolder(target.driver, history.text) : undefined;
  const options = { tables: history.rules, start: 'earliest', holds: holder?.holds, ...target.memory } as const;
  const following = await follow(chronicle.lake, target.driver, options);
  const replay = new Replay(history.hasKey);
  let [cursor, stopped, wasCompared, eventsSeen] = [-1, false, false, 0];
  return {
    target,
    close: following.close,
    isHeld: !!holder,
    /** Returns the new events of a stream. */
    async sync(retained: number[], truthIsVisible: boolean, isLast = false) {
      if (stopped) return undefined;
      const isHolding = holder?.deal(isLast);
      const isNews = cursor !== retained.at(-1) || !wasCompared;
      try {
        await following.sync();
      } catch (thrown) {
        const error = holder?.causeOf(thrown) ?? thrown;
        const places = [cursor, ...(holder?.placesIn(following.follower.position) ?? [])];
        // The honest stops: the stream's own snapshot is gone, or the date of a delete is.
        stopped =
          !history.isMarked &&
          'events' in target &&
          hasCode(error, 'SNAPSHOT_EXPIRED') &&
          places.some((id) => !retained.includes(id));
        stopped ||= history.mayLoseDates && 'events' in target && hasCode(error, 'DELETION_VECTORS');
        if (stopped) return undefined;
        throw error;
      }
      // A repair would hide a wrong delta.
      if (!history.mayLoseDates)
        expect(following.logs.filter(({ message }) => /Reconciling (?:it|the table)/.test(message))).toEqual([]);
      expect(following.follower.position?.snapshotId).toBe(retained.at(-1));
      if (isHolding) return undefined;
      expect(following.follower.position?.behind).toBeUndefined();
      const [since, ids] = [cursor, retained.filter((id) => id > cursor)];
      cursor = retained.at(-1)!;
      if (!('events' in target)) {
        if (isNews && truthIsVisible) await target.expectEqualTo(chronicle.lake);
        wasCompared = truthIsVisible || !isNews;
        return undefined;
      }
      const all = await target.events();
      const events = all.filter(({ source }) => source.snapshot_id > since);
      expect(all.length - events.length, 'events of earlier snapshots').toBe(eventsSeen);
      eventsSeen = all.length;
      const passed = Array.from({ length: cursor - since }, (_, index) => since + 1 + index);
      // Some tables passed a snapshot before it expired and others after, so they agree only from the next one on.
      const holes = holder ? passed.filter((id) => !retained.includes(id)).map((id) => ({ from: id, to: id + 1 })) : [];
      judgeEvents(replay, events, holder ? passed : ids, { ...chronicle, overlaps: [...chronicle.overlaps, ...holes] });
      return events;
    },
  };
}

export interface Players {
  /** Each syncs after every line that is not marked unseen. */
  live: MakeTarget[];
  /** Each syncs once, at the end, from the oldest snapshot. */
  late: MakeTarget[];
}

/** Plays a history on a new lake, and judges every reader by the marks and by the lake's own rows. */
export async function play(history: History, kind: CatalogKind, players: Players) {
  const lake = await TestLake.create(kind, { attach: history.attach });
  const [second, observer] = [await lake.connect(), await lake.connect()];
  const chronicle: Chronicle = { lake, truths: new Map([[0, new Map()]]), overlaps: [], stops: [], hasHoles: false };
  const readers = [];
  let [head, retained] = [0, [0]];
  /** Set while the first writer has a transaction open: the head when it began. */
  let beganAt: number | undefined;
  let isAborted = false;

  const execute = async ({ sql, bySecondWriter }: HistoryLine) => {
    const statement = sql.replaceAll('$DIR', lake.folder).replace(/\/\* .*? \*\/ /g, '');
    if (isAborted && !bySecondWriter && statement !== 'COMMIT;') return;
    await (bySecondWriter ? second : lake.connection)
      .run(isAborted && !bySecondWriter ? 'ROLLBACK' : statement)
      .catch((error) => {
        if (history.isMarked || /INTERNAL|FATAL/.test(error.message))
          throw new WriterFailed(`${statement} ${error.message}`);
        if (!bySecondWriter) isAborted = beganAt !== undefined;
      });
    const isUncommitted =
      statement === 'BEGIN;' || (beganAt !== undefined && !bySecondWriter && statement !== 'COMMIT;');
    if (!isUncommitted) retained = await retainedIds(lake, observer);
    const newHead = retained.at(-1)!;
    if (statement === 'BEGIN;') beganAt = head;
    if (statement === 'COMMIT;') {
      if (head > beganAt! && newHead > head) chronicle.overlaps.push({ from: beganAt! + 1, to: newHead });
      [beganAt, isAborted] = [undefined, false];
    }
    // A CHECKPOINT makes several snapshots, all with the same rows.
    const truth = newHead > head ? await readSoundTruth(observer) : undefined;
    while (head < newHead) chronicle.truths.set(++head, truth!);
    chronicle.hasHoles ||= retained.length <= head;
  };

  try {
    for (const make of players.live) readers.push(await openReader(await make(), history, chronicle));
    for (const reader of readers) await reader.sync(retained, true);
    for (const line of history.lines) {
      await execute(line).catch(blameExtension);
      if (line.unseen) continue;
      chronicle.stops.push({ head, marks: line.marks });
      for (const reader of readers) {
        const events = await reader.sync(retained, beganAt === undefined);
        if (events && history.isMarked)
          expect(countOps(events), line.sql).toEqual(marksFor(reader.target, history, line.marks));
      }
    }
    for (const reader of readers.filter(({ isHeld }) => isHeld)) await reader.sync(retained, true, true);
    for (const make of players.late) {
      const reader = await openReader(await make(), history, chronicle);
      readers.push(reader);
      const events = await reader.sync(retained, true);
      if (events) judgeLateMarks(events, history, chronicle, reader.target);
    }
  } finally {
    for (const reader of readers) await reader.close();
  }
  return { chronicle, retained };
}

/** The extension broke while it wrote or scanned its own lake, which says nothing about a reader. */
export class WriterFailed extends Error {}

function blameExtension(error: Error): never {
  throw /INTERNAL|FATAL/.test(error.message) ? new WriterFailed(error.message) : error;
}
