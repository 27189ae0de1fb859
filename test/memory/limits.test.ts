import { describe, expect, test } from 'vitest';
import { TestSink } from '../kafka/support.js';
import { pipelineOn } from '../operations/pipeline.js';
import { mirrorTarget } from '../postgres/support/targets.js';
import { jsonLines } from '../support/cli.js';
import { follow, syncOnce } from '../support/follow.js';
import { TestLake, withDuckdbFile } from '../support/lake.js';
import { scale } from '../support/scale.js';
import { duckdbTarget } from '../support/targets.js';
import { webhookTarget } from '../webhook/receiver.js';

const tables = [{ match: 't', key: ['id'] }];
const small = { tables, memoryLimitBytes: 64e6 };

/** Rows of 32 kB that do not compress. */
function documents(first: number, end: number) {
  const body = `array_to_string(list_transform(range(500), lambda j: sha256(concat(i, '-', j))), '')`;
  return `SELECT i::INT AS id, 0 AS v, ${body} AS body FROM range(${first}, ${end}) r(i)`;
}

function manyColumns(count: number, rows: number) {
  const cells = Array.from({ length: count }, (_, index) => [`i + ${index}`, `concat('v', i, ${index})`][index % 2]);
  return `SELECT i::INT AS id, 0 AS v, ${cells.map((cell, index) => `${cell} AS c${index}`).join(', ')} FROM range(${rows}) r(i)`;
}

test.each([
  ['large values', documents(0, 200)],
  ['many columns', manyColumns(100, scale(100, 2100))],
])('%s are inserted and updated in little memory, with no second try', async (_, rows) => {
  const [lake, stream] = [await TestLake.create('duckdb'), await webhookTarget(5000)()];
  const mirrors = [duckdbTarget(), await mirrorTarget()];
  await lake.run(`CREATE TABLE t AS FROM (${rows}) LIMIT 0`);
  const followers = await Promise.all([stream, ...mirrors].map(({ driver }) => follow(lake, driver, small)));
  for (const commit of ['SELECT 1', `INSERT INTO t ${rows}`, 'UPDATE t SET v = id % 2']) {
    await lake.run(commit);
    for (const following of followers) await following.sync();
  }
  for (const mirror of mirrors) await mirror.expectEqualTo(lake);
  const events = await stream.events();
  const latest = new Map(events.map(({ after }) => [after!.id, after]));
  expect(events).toHaveLength(latest.size * 1.5);
  const asText = (row: object | null) => Object.values(row!).join();
  expect([...latest.values()].map(asText)).toEqual((await lake.rows('FROM t ORDER BY id')).map(asText));
});

test.each(['i', 'i * 7919 % 60000'])(
  'an update of many rows, with the ids %s, is not stored, and is deleted in ranges if it can be',
  async (id) => {
    const [lake, mirror] = [await TestLake.create('duckdb'), duckdbTarget()];
    const cells = Array.from({ length: 20 }, (_, index) => `(i % 3)::TINYINT AS c${index}`).join(', ');
    await lake.run(`CREATE TABLE t AS SELECT ${id} // 2 AS id, 0 AS v, 'a' AS word, ${cells} FROM range(60000) r(i)`);
    const following = await follow(lake, mirror.driver, { memoryLimitBytes: 64e6 });
    await following.sync();
    const totals = 'SELECT count(*), sum(hash(t))::TEXT FROM t';
    for (const [change, rows] of [
      ['v = 1', 60_000],
      [`word = if(id < 5, 'b', 'a')`, 10],
    ] as const) {
      await lake.run(`UPDATE t SET ${change}`);
      const [{ events }] = await following.sync();
      expect(events.map(({ count }) => count)).toEqual([rows, rows]);
      const mirrored = await withDuckdbFile(mirror.path, (connection) => connection.runAndReadAll(totals));
      expect(mirrored.getRowObjectsJson()).toEqual(await lake.rows(totals));
    }
    expect(following.logs.filter(({ level }) => level === 'warn')).toEqual([]);
  },
);

test('a backlog is cut by its bytes, but a mirror skips the rows that came and went', async () => {
  const [lake, mirror, stream] = [await TestLake.create('duckdb'), duckdbTarget(), await webhookTarget(5000)()];
  await lake.run(`CREATE TABLE t AS ${documents(0, 0)}`);
  // At this level a batch has an eighth of the limit.
  const options = { tables, memoryLimitBytes: 40e6, frugality: 1 };
  const followers = [await follow(lake, mirror.driver, options), await follow(lake, stream.driver, options)];
  const endsOfBatches = async (...commits: string[]) => {
    await lake.run(...commits);
    const ends = [];
    for (const following of followers) ends.push((await following.sync()).map(({ batch }) => batch.to.snapshotId));
    await mirror.expectEqualTo(lake);
    return ends;
  };
  await endsOfBatches();
  const inserts = [0, 60, 120].map((first) => `INSERT INTO t ${documents(first, first + 60)}`);
  expect(await endsOfBatches(...inserts)).toEqual([
    [3, 4],
    [3, 4],
  ]);
  const updates = Array<string>(3).fill('UPDATE t SET v = v + 1 WHERE id < 60');
  expect(await endsOfBatches(...updates)).toEqual([[7], [5, 6, 7]]);
});

test('a mirror that is written anew for many columns keeps what was added to it', async () => {
  const [lake, { driver, path, expectEqualTo }] = [await TestLake.create('duckdb'), duckdbTarget()];
  await lake.run('CREATE TABLE a AS SELECT 1 AS id');
  await syncOnce(lake, driver);
  const own = `CREATE INDEX i ON a (id); CREATE VIEW w AS FROM a; CREATE MACRO m(x) AS x + 1; COMMENT ON TABLE a IS 'mine'`;
  await withDuckdbFile(path, (connection) => connection.run(own), 'TYPE duckdb');
  await lake.run(`CREATE TABLE t AS ${manyColumns(70, 20)}`);
  await syncOnce(lake, driver, small);
  await expectEqualTo(lake);
  const facts = await withDuckdbFile(path, (connection) =>
    connection.runAndReadAll(`SELECT m(id), (SELECT index_name FROM duckdb_indexes()),
      (SELECT comment FROM duckdb_tables() WHERE table_name = 'a'),
      (SELECT max(block_size)::INT FROM pragma_database_size()) FROM w`),
  );
  expect(facts.getRowsJS()).toEqual([[2, 'i', 'mine', 16_384]]);
});

describe('when memory runs out', () => {
  async function runOn(rows: string, settings: object = {}) {
    const lake = await TestLake.create('sqlite-wal', { attach: 'DATA_INLINING_ROW_LIMIT 0' });
    await lake.run(`CREATE TABLE t AS ${rows}`);
    const pipeline = pipelineOn(lake, { tables, memory_limit: '32MB', ...settings });
    const { code, stderr } = await pipeline.cli('run', '--once');
    expect(stderr).not.toMatch(/\bSET\b/);
    return { lake, pipeline, code, logs: jsonLines(stderr).filter((line) => line.code === 'OUT_OF_MEMORY') };
  }

  test('rows that their file hides the size of arrive in smaller pieces', async () => {
    const stream = await TestSink.create();
    const rows = `SELECT range::INT AS id, repeat('x', 30000) AS body FROM range(500)`;
    const { code, logs } = await runOn(rows, {
      sinks: { events: { type: 'kafka', brokers: stream.brokers, topic_prefix: stream.prefix } },
    });
    expect([code, logs[0]?.msg]).toEqual([0, expect.stringContaining('smaller pieces')]);
    expect(await stream.read('t')).toHaveLength(500);
  });

  test('a value that cannot fit is named, with a limit that will do', async () => {
    const { lake, pipeline, code, logs } = await runOn(
      `SELECT 1 AS id, 'a' AS name, repeat('secret', 6000000) AS body`,
    );
    const { table, column, msg, remedy } = logs.at(-1);
    expect([code, table, column, msg.includes('secret')]).toEqual([1, 'main.t', 'body', false]);
    pipeline.configure({ memory_limit: /memory_limit: (\w+)/.exec(remedy)?.[1] });
    await pipeline.ok('run', '--once');
    expect(await pipeline.dumpMirror()).toEqual(await lake.dump());
  });
});

test('a value that is too large to write as JSON is too large for Kafka, and can be a dead letter', async () => {
  const lake = await TestLake.create('duckdb', { attach: 'DATA_INLINING_ROW_LIMIT 0' });
  await lake.run(
    `CREATE TABLE t AS SELECT range::INT AS id, repeat('x', if(range = 1, 9000000, 1)) AS body FROM range(3)`,
  );
  const options = { tables, memoryLimitBytes: 64e6 };
  const [stopping, diverting] = [await TestSink.create(), await TestSink.create({ on_oversize: 'dead_letter' })];
  await expect(syncOnce(lake, stopping.driver(), options)).rejects.toMatchObject({
    code: 'EVENT_TOO_LARGE',
    message: expect.stringMatching(/\{"id":1\} of main.t in snapshot 1 has 9000\d{3} bytes/),
  });
  const { logs } = await syncOnce(lake, diverting.driver(), options);
  expect(logs).toContainEqual(expect.objectContaining({ code: 'EVENT_TOO_LARGE', key: '{"id":1}' }));
  expect((await diverting.read('t')).map(({ key }) => key).sort()).toEqual(['{"id":0}', '{"id":2}']);
});
