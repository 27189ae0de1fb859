import { once } from 'node:events';
import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { defineSettings, withSink } from '../../src/config/library.js';
import { explain, LakewakeError } from '../../src/errors/error.js';
import { run } from '../../src/index.js';
import { eventSink, type Abortable, type EventDestination } from '../../src/sinks/custom/event-sink.js';
import type { StreamDriver } from '../../src/sinks/sink.js';
import { parseExactly } from '../support/exact-json.js';
import { follow, syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import type { ChangeEvent } from '../support/replay.js';
import { testSinkContract } from '../support/suites/contract.js';
/** A destination in memory. Each opening is an instance of its own, which fences those before it. */
function destinationTarget(commit?: EventDestination<Abortable>['commit']) {
  const store = { cursor: undefined as string | undefined, epoch: 0, events: [] as ChangeEvent[] };
  const open: StreamDriver['open'] = (context) => {
    const epoch = store.epoch + 1;
    const sink = eventSink({
      cursor: async () => store.cursor,
      async commit(changes, cursor) {
        const events = [];
        for await (const { json } of changes) events.push(parseExactly(json));
        if (epoch !== store.epoch) throw new LakewakeError('FENCED', 'Another instance has the destination.');
        Object.assign(store, { cursor, events: store.events.concat(events) });
      },
      ...(commit && { commit }),
    });
    return sink.open(context).then((opened) => (store.epoch++, opened));
  };
  return { store, driver: { kind: 'stream' as const, open }, events: async () => store.events };
}

describe('the contract', () => testSinkContract(destinationTarget));

async function lakeOf(rows: number) {
  const lake = await TestLake.create('duckdb');
  await lake.run(`CREATE TABLE a AS SELECT range::INT AS id FROM range(${rows})`, 'CREATE TABLE b (id INT)');
  return lake;
}

const settingsWith = (lake: TestLake, destination: EventDestination<Abortable>) =>
  withSink(defineSettings({ lake: lake.catalog }), 'mine', eventSink(destination));

test('changes come in commit order across tables, with the end of each snapshot marked', async () => {
  const [lake, seen] = [await lakeOf(0), [] as string[]];
  const { store, driver } = destinationTarget(async (changes, cursor) => {
    for await (const { table, after, endsSnapshot } of changes)
      seen.push(`${table}${after!.id}${endsSnapshot ? '.' : ''}`);
    store.cursor = cursor;
  });
  await syncOnce(lake, driver);
  await lake.run('INSERT INTO b VALUES (1), (2)', 'INSERT INTO a VALUES (3)');
  await lake.run('BEGIN', 'INSERT INTO b VALUES (5)', 'INSERT INTO a VALUES (4)', 'COMMIT');
  expect((await syncOnce(lake, driver)).delivered).toHaveLength(1);
  expect(seen).toEqual(['b1', 'b2.', 'a3.', 'a4', 'b5.']);
});

describe.for([3, 20_000])('with %i rows', (rows) => {
  test.for([0, 1, rows - 1])('a commit that reads only %i stops the sink, and loses nothing', async (most) => {
    const lake = await lakeOf(rows);
    const ids = new Set<string>();
    let limit = most;
    const { store, driver } = destinationTarget(async (changes, cursor) => {
      let read = 0;
      for await (const { table, after } of limit ? changes : []) {
        ids.add(`${table}${after!.id}`);
        if (++read === limit) break;
      }
      store.cursor = cursor;
    });
    for (const total of [rows, 2 * rows]) {
      await expect(syncOnce(lake, driver)).rejects.toMatchObject({ code: 'CHANGES_UNREAD', policy: 'stop' });
      // Reading the last change is enough, though the iterator never says that it is done.
      limit = rows;
      await syncOnce(lake, driver);
      expect(ids.size).toBe(total);
      limit = most;
      await lake.run('INSERT INTO b FROM a');
    }
  });
});

test('a fault of the lake comes before commit has seen any change', async () => {
  const lake = await lakeOf(5000);
  await lake.run('INSERT INTO b FROM a');
  const folder = join(lake.folder, 'data/main/b');
  const seen = new Set<string>();
  const { store, driver } = destinationTarget(async (changes, cursor) => {
    for await (const { table, after } of changes) seen.add(`${table}${after!.id}`);
    store.cursor = cursor;
  });
  renameSync(folder, `${folder}.away`);
  expect(await syncOnce(lake, driver).catch(explain)).toMatchObject({ code: 'FILE_UNREADABLE' });
  expect(seen.size).toBe(0);
  renameSync(`${folder}.away`, folder);
  await syncOnce(lake, driver);
  expect(seen.size).toBe(10_000);
});

test('a commit that reads too little, and then refuses the earlier cursor, stops with the way back', async () => {
  const lake = await lakeOf(0);
  let [stored, calls] = [undefined as string | undefined, 0];
  const settings = settingsWith(lake, {
    cursor: async () => stored,
    async commit(_changes, cursor) {
      if (++calls === 3) throw new Error('A cursor must advance.');
      stored = cursor;
    },
  });
  await run(settings, { once: true });
  await lake.run('INSERT INTO a VALUES (1)');
  const remedy = expect.stringContaining('`lakewake rewind 2 --sink mine`');
  await expect(run(settings, { once: true })).rejects.toMatchObject({ code: 'CHANGES_UNREAD', remedy });
});

test('a commit that swallows the end of an abandoned batch gets its earlier cursor back', async () => {
  const [lake, stop, seen] = [await lakeOf(20_000), new AbortController(), new Set()];
  let stored: string | undefined;
  const settings = settingsWith(lake, {
    cursor: async () => stored,
    async commit(changes, cursor, { signal }) {
      try {
        for await (const { after } of changes) {
          if (seen.add(after!.id).size > 1 || stop.signal.aborted) continue;
          stop.abort();
          await once(signal, 'abort');
        }
      } catch {
        seen.add('a fault');
      }
      stored = cursor;
    },
  });
  await run(settings, { signal: stop.signal });
  expect(seen.delete('a fault')).toBe(true);
  await run(settings, { once: true });
  expect(seen.size).toBe(20_000);
});

test("an error of DuckDB under a user's sink is no outage of that sink", async () => {
  const open: StreamDriver['open'] = ({ engine }) =>
    engine.withSession((session) => session.run('FROM missing')) as never;
  const settings = withSink(defineSettings({ lake: (await lakeOf(0)).catalog }), 'mine', { kind: 'stream', open });
  await expect(run(settings, { once: true, giveUpAfterMs: 0 })).rejects.toMatchObject({ code: 'UNEXPECTED' });
});

test('a stop aborts the signal of a commit that does not end', async () => {
  const stop = new AbortController();
  let reason: unknown;
  const commit: EventDestination<Abortable>['commit'] = async (_changes, _cursor, { signal }) => {
    stop.abort();
    await sleep(600_000, undefined, { signal }).catch((error) => Promise.reject((reason = error)));
  };
  await run(settingsWith(await lakeOf(1), { cursor: async () => undefined, commit }), { signal: stop.signal });
  expect(reason).toMatchObject({ name: 'AbortError' });
});

test.for(['HTTP Error 404 for /bulk', 'HTTP 403', 'cannot write x.parquet', 'No space left on device'])(
  "a sink's own error, %j, is not taken for the lake's",
  async (message) => {
    const fail = () => Promise.reject(new Error(message));
    const lake = await lakeOf(1);
    const inSql = withSink(defineSettings({ lake: lake.catalog }), 'mine', { kind: 'mirror', open: fail });
    for (const settings of [settingsWith(lake, { cursor: async () => undefined, commit: fail }), inSql]) {
      const refusal = { code: 'SINK_UNAVAILABLE', scope: 'sink', message };
      await expect(run(settings, { once: true, giveUpAfterMs: 0 })).rejects.toMatchObject(refusal);
    }
  },
);

test('a resync names its tables, an empty one too, so that rows which did not come again can be dropped', async () => {
  const lake = await lakeOf(3);
  const [index, calls] = [new Set<unknown>(), [] as string[][]];
  let stored: string | undefined;
  const driver = eventSink({
    cursor: async () => stored,
    async commit(changes, cursor, { resynced = [] }) {
      calls.push(resynced.map(({ schema, name }) => `${schema}.${name}`));
      if (resynced.some(({ name }) => name === 'a')) index.clear();
      for await (const { after } of changes) index.add(after?.id);
      stored = cursor;
    },
  });
  const following = await follow(lake, driver);
  await following.sync();
  await lake.run('DELETE FROM a WHERE id = 1');
  await following.follower.step({ command: { id: 'again', kind: 'resync' } });
  await following.sync();
  expect(calls).toEqual([[], [], ['main.a', 'main.b']]);
  expect([...index]).toEqual([0, 2]);
});
