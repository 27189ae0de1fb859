import { expect, test } from 'vitest';
import { jsonLines, lakewake } from '../support/cli.js';
import { syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { briefly, BY_ID as tables, eventsIn, TestSink } from './support.js';

const resync = { id: 'first', kind: 'resync' } as const;

async function delivered() {
  const [lake, sink] = [await TestLake.create('duckdb'), await TestSink.create()];
  await lake.run('CREATE TABLE t AS SELECT 1 AS id, 2 AS v');
  await syncOnce(lake, sink.driver(), { tables });
  return { lake, sink };
}

test('a half-sent copy counts as lag, keeps a resync pending, and is not lost by a rewind', async () => {
  const [lake, sink] = [await TestLake.create('duckdb'), await TestSink.create({ transaction_rows: 10 })];
  await lake.run(`CREATE TABLE t AS SELECT i::INT AS id, repeat('x', (i = 25)::INT * 5000) AS v FROM range(40) r(i)`);
  const small = sink.config(lake, {}, { max_message_bytes: 2000 });
  expect((await lakewake(['resync', ...small])).code).toBe(0);
  for (let run = 0; run < 2; run++) {
    const { stderr } = await lakewake(['run', '--once', ...small]);
    expect(jsonLines(stderr).find(({ code }) => code)).toMatchObject({
      code: 'EVENT_TOO_LARGE',
      remedy: expect.stringContaining('`lakewake resume --sink test`'),
    });
  }
  const [status] = JSON.parse((await lakewake(['status', '--json', ...small])).stdout).sinks;
  expect(status).toMatchObject({ snapshot_id: 1, lag_snapshots: 1, pending: { command: 'resync' } });
  await syncOnce(lake, sink.driver(), { tables, command: { id: 'back', kind: 'rewind', snapshotId: 1 } });
  expect(new Set(eventsIn(await sink.read('t')).map(({ after }) => after?.id)).size).toBe(40);
});

test.each([false, true])('a resync deletes the keys of a table that is gone (expired: %s)', async (isExpired) => {
  const { lake, sink } = await delivered();
  await lake.run('DROP TABLE t', 'CREATE TABLE u (id INT)');
  if (isExpired) await lake.run(`CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 DAY)`);
  const { position } = await syncOnce(lake, sink.driver(), { tables, command: resync });
  expect(position?.tables.map(({ name }) => name)).toEqual(['u']);
  expect(briefly(await sink.read('t'))).toEqual(['r 1/2', isExpired ? 'd ' : 'd 1/2', 'tombstone {"id":1}']);
});

test('a renamed sink is refused, and a resync sends one copy', async () => {
  const { lake, sink } = await delivered();
  const renamed = { tables, sinkName: 'events' };
  await expect(syncOnce(lake, sink.driver(), renamed)).rejects.toMatchObject({
    code: 'SINK_FOREIGN',
    remedy: expect.stringContaining('name this sink test'),
  });
  await syncOnce(lake, sink.driver(), { ...renamed, command: resync });
  expect(briefly(await sink.read('t'))).toEqual(['r 1/2', 'r 1/2']);
});

test('a topic that was deleted and made again is noticed', async () => {
  const { lake, sink } = await delivered();
  await sink.deleteTopic(sink.topic('t'));
  await sink.createTopic(sink.topic('t'), 1);
  await lake.run('INSERT INTO t VALUES (3, 4)');
  await expect(syncOnce(lake, sink.driver(), { tables })).rejects.toMatchObject({ code: 'TOPIC_LOST' });
});
