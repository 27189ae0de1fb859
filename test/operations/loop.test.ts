import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { readStatus } from '../../src/admin/status.js';
import type { Settings } from '../../src/config/settings.js';
import { give } from '../../src/control/commands.js';
import { QuietPeriod } from '../../src/daemon/limit.js';
import { run, type RunOptions } from '../../src/daemon/run.js';
import { LakewakeError, type ErrorCode } from '../../src/errors/error.js';
import { FileStore } from '../../src/offsets/file-store.js';
import type { SinkContext } from '../../src/sinks/sink.js';
import type { Batch } from '../../src/source/batch.js';
import type { Position } from '../../src/source/position.js';
import { closeAfterTest } from '../support/cleanup.js';
import { recordingLogger, settingsFor } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';
import { ORDERS } from './pipeline.js';

/** A mirror that keeps only its position, and does what a test says before each commit. */
function scriptedSink(name: string, beforeCommit: (batch: Batch, context: SinkContext) => unknown = () => {}) {
  const seen = { position: undefined as Position | undefined, snapshots: [] as number[], calls: [] as string[] };
  const open = async (context: SinkContext) => {
    seen.calls.push('open');
    return {
      position: seen.position,
      async apply(batch: Batch) {
        await beforeCommit(batch, context);
        seen.position = batch.to;
        seen.snapshots.push(batch.to.snapshotId);
        return [];
      },
      flush: async () => void seen.calls.push('flush'),
      close: async () => void seen.calls.push('close'),
    };
  };
  return {
    name,
    type: 'test',
    tables: undefined,
    start: 'copy' as const,
    driver: { kind: 'mirror' as const, open },
    seen,
  };
}

const failing =
  (code: ErrorCode, times = Infinity) =>
  () => {
    if (times-- > 0) throw new LakewakeError(code, 'It failed.');
  };

async function setUp(sinks: Settings['sinks'], more: Partial<Settings> = {}) {
  const lake = await TestLake.create();
  await lake.run(...ORDERS);
  const settings: Settings = { ...settingsFor(lake, sinks[0].driver), offsets: 'lake', sinks, ...more };
  const { log, lines } = recordingLogger();
  const start = (options: RunOptions = {}) => {
    const stopper = new AbortController();
    const ended = run(settings, { log, signal: stopper.signal, ...options });
    const stop = () => (stopper.abort(), ended);
    closeAfterTest(() => stop().catch(() => undefined));
    return { ended, stop };
  };
  const status = async () => (await readStatus(settings, { log })).sinks;
  return { lake, lines, start, status };
}

test('a passing fault is retried on a new connection, and logged once', async () => {
  const sink = scriptedSink('a', failing('SINK_UNAVAILABLE', 3));
  const { start, lines, status } = await setUp([sink]);
  await start({ once: true, giveUpAfterMs: 600_000 }).ended;
  expect(sink.seen.calls.join(' ')).toBe('open close open close open close open flush close');
  expect(lines.filter(({ level }) => level === 'warn')).toMatchObject([{ code: 'SINK_UNAVAILABLE' }]);
  expect(lines).toContainEqual(expect.objectContaining({ message: 'Recovered', attempts: 3 }));
  expect(await status()).toMatchObject([{ state: 'idle', snapshot_id: 2, last_error: null }]);
});

test('an error that lakewake does not know is retried too, though it is a TypeError', async () => {
  let thrown = 0;
  const sink = scriptedSink('a', () => (thrown++ ? undefined : (undefined as unknown as string).length));
  await (await setUp([sink])).start({ once: true }).ended;
  expect([thrown, sink.seen.snapshots]).toEqual([2, [2]]);
});

test('an unknown error that lasts stops a daemon too, and the log has its stack', async () => {
  const sink = scriptedSink('a', function buggyCommit() {
    throw new Error('It failed on a row\nwith a cell.');
  });
  const { start, lines } = await setUp([sink]);
  await expect(start({ giveUpAfterMs: 300 }).ended).rejects.toMatchObject({ code: 'UNEXPECTED' });
  const stack = expect.stringMatching(/^ {4}at buggyCommit /);
  expect(lines.filter(({ code }) => code)).toMatchObject([
    { level: 'warn', stack },
    { level: 'error', stack },
  ]);
});

test("a remedy's commands name the sink", async () => {
  const { start, status } = await setUp([scriptedSink('a', failing('KEY_CHANGED'))]);
  const remedy = expect.stringContaining('`lakewake resync --sink a`');
  await expect(start({ once: true }).ended).rejects.toMatchObject({ remedy, scope: 'table' });
  expect(await status()).toMatchObject([{ last_error: { remedy } }]);
  expect(new LakewakeError('KEY_CHANGED', '').remedy).toContain('`lakewake resync`');
});

test('--until ends on a paused sink, and fails unless the sink is there already', async () => {
  const sink = scriptedSink('a');
  const { lake, start, status } = await setUp([sink]);
  await start({ until: 1 }).ended;
  await give(new FileStore(join(lake.folder, 'lake.sqlite')), { name: 'lakewake', sink: 'a' }, { command: 'pause' });
  await start({ until: 1 }).ended;
  await expect(start({ until: 2 }).ended).rejects.toMatchObject({ code: 'SINK_PAUSED' });
  expect(await status()).toMatchObject([{ state: 'paused', snapshot_id: 1, last_error: null }]);
});

test('--until ends on a standby, once the instance that runs the sink is there', async () => {
  const sink = scriptedSink('a');
  const { lake, start, lines } = await setUp([sink]);
  start();
  await until(() => sink.seen.position);
  const { ended } = start({ until: 3 });
  await until(() => lines.some(({ message }) => message.startsWith('Standing by')));
  await lake.run('DELETE FROM orders');
  await ended;
  expect(sink.seen.calls).toEqual(['open']);
});

test('--once gives up on a fault that lasts, after the other sinks have arrived', async () => {
  const sinks = [scriptedSink('away', failing('SINK_UNAVAILABLE')), scriptedSink('well')];
  const { start, status } = await setUp(sinks);
  await expect(start({ once: true, giveUpAfterMs: 300 }).ended).rejects.toMatchObject({ code: 'SINK_UNAVAILABLE' });
  expect(await status()).toMatchObject([
    { state: 'stopped', snapshot_id: null, last_error: { code: 'SINK_UNAVAILABLE' } },
    { state: 'idle', snapshot_id: 2 },
  ]);
});

test('--once ends although the lake is always ahead', async () => {
  const sink = scriptedSink('a', () => lake.run(`INSERT INTO orders VALUES (-1, 'later')`));
  const { lake, start } = await setUp([sink]);
  await start({ once: true }).ended;
  expect([sink.seen.snapshots, await lake.head()]).toEqual([[2], 3]);
});

test('a sink stops alone, and the daemon ends when the last one has', async () => {
  const refuseFrom = (id: number) => (batch: Batch) => batch.to.snapshotId >= id && failing('SINK_REFUSED')();
  const sinks = [scriptedSink('first', refuseFrom(0)), scriptedSink('second', refuseFrom(4))];
  const { lake, start, status } = await setUp(sinks);
  const { ended } = start();
  await until(async () => (await status())[0].state === 'stopped');
  await lake.run('DELETE FROM orders WHERE id = 1');
  await until(() => sinks[1].seen.position?.snapshotId === 3);
  await lake.run('DELETE FROM orders WHERE id = 2');
  await expect(ended).rejects.toMatchObject({ code: 'SINK_REFUSED' });
  expect(sinks[0].seen.calls).toEqual(['open', 'close']);
});

test('a command that arrives during the attempt that stops a sink is not lost', async () => {
  let attempts = 0;
  const sink = scriptedSink('a', async () => {
    if (attempts++) return;
    const store = new FileStore(join(lake.folder, 'lake.sqlite'));
    const { at } = await give(store, { name: 'lakewake', sink: 'a' }, { command: 'resume' });
    await until(async () => (await store.list()).records[0].updated_at > at, 'the daemon to hear of it');
    failing('SINK_REFUSED')();
  });
  const { lake, start } = await setUp([sink, scriptedSink('other')]);
  start();
  await until(() => sink.seen.position);
  expect(attempts).toBe(2);
});

test('a fenced instance goes on if it has the lease, and stops if there is none to have', async () => {
  const leased = scriptedSink('a', failing('FENCED', 1));
  await (await setUp([leased])).start({ once: true }).ended;
  expect(leased.seen.snapshots).toEqual([2]);
  const { start } = await setUp([scriptedSink('a', failing('FENCED', 1))], { offsets: 'none' });
  await expect(start().ended).rejects.toMatchObject({ code: 'FENCED' });
});

test('--until copies at its snapshot, waits for one that is to come, and refuses it with --once', async () => {
  const sink = scriptedSink('a');
  const { lake, start } = await setUp([sink]);
  await start({ until: 1 }).ended;
  await expect(start({ until: 4, once: true }).ended).rejects.toMatchObject({ code: 'POINT_UNKNOWN' });
  const { ended } = start({ until: 4 });
  await until(() => sink.seen.position?.snapshotId === 2);
  await lake.run(...[1, 2, 3].map((id) => `DELETE FROM orders WHERE id = ${id}`));
  await ended;
  await start({ until: 2 }).ended;
  expect([sink.seen.snapshots[0], sink.seen.snapshots.at(-1)]).toEqual([1, 4]);
});

test('a first copy counts as needed, and a stop abandons one that does not end', async () => {
  const sink = scriptedSink('a', (_, { signal }) => sleep(600_000, undefined, { signal }));
  const { start, status, lines } = await setUp([sink]);
  const { stop } = start();
  await until(async () => (await status())[0].needed_snapshot_id === 2);
  await stop();
  expect(await status()).toMatchObject([{ state: 'idle', snapshot_id: null, needed_snapshot_id: 2, instance: null }]);
  expect(lines.filter(({ level }) => level !== 'info')).toEqual([]);
});

test('a stop lets the batch in hand finish, flushes, and leaves the copy of the offset current', async () => {
  const sink = scriptedSink('a', () => void daemon.stop());
  const { start, status } = await setUp([sink]);
  const daemon = start();
  await daemon.ended;
  expect(sink.seen.calls).toEqual(['open', 'flush', 'close']);
  expect(await status()).toMatchObject([{ state: 'idle', snapshot_id: 2, instance: null }]);
});

test('settle holds changes back, until its upper bound', async () => {
  const held = { ...scriptedSink('held'), settle: { quietMs: 600_000, maxMs: 600_000 } };
  const bounded = { ...scriptedSink('bounded'), settle: { quietMs: 600_000, maxMs: 300 } };
  const { lake, start } = await setUp([held, bounded]);
  start();
  await until(() => bounded.seen.position && held.seen.calls.length);
  await lake.run('DELETE FROM orders');
  await until(() => bounded.seen.position?.snapshotId === 3);
  expect(held.seen.snapshots).toEqual([]);
});

test('settle lets a head go once it has been quiet, and never the middle of a burst', () => {
  const quietPeriod = new QuietPeriod({ quietMs: 5, maxMs: 20 });
  const seen = (id: number, nowMs: number) => quietPeriod.settled({ id, timeUs: 0 }, nowMs);
  expect([seen(1, 100), seen(2, 101), seen(3, 104), seen(3, 108), seen(3, 109)]).toEqual([1, 1, 1, 1, 3]);
  expect([4, 5, 6, 7, 8, 9, 10].map((id) => seen(id, 184 + id * 4))).toEqual([3, 3, 3, 3, 3, 9, 9]);
});
