import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, truncateSync, statSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { check } from '../../src/admin/check.js';
import { findSettings } from '../../src/config/find.js';
import { give } from '../../src/control/commands.js';
import { withLakeView } from '../../src/control/lake-view.js';
import { silentLogger } from '../../src/util/logger.js';
import { briefly, TestSink } from '../kafka/support.js';
import { newDatabase, openClient } from '../postgres/support/database.js';
import { listTopics } from '../services/kcat.js';
import { query, sharedPostgres } from '../services/postgres.js';
import { follow, syncOnce } from '../support/follow.js';
import { TestLake, withDuckdbFile } from '../support/lake.js';
import { until } from '../support/wait.js';
import { pipelineOn } from './pipeline.js';

const tables = [{ match: '*.*', key: ['id'] }];
const options = { log: silentLogger, rehearseForMs: 240_000 };
const LONG_TEXT = "(SELECT string_agg(md5(i::VARCHAR), '') FROM range(200) r(i))";

/** A lake with one table, and one sink named `test`. */
async function pipeline(sink: object) {
  const lake = await TestLake.create('sqlite-wal');
  await lake.run(`CREATE TABLE t AS SELECT 'a' AS id, 1 AS n, 'x' AS v`);
  const commands = pipelineOn(lake, { name: 'lakewake', tables, sinks: { test: sink } });
  const settings = () => findSettings({}, {}, lake.folder);
  const ofSink = () => {
    const [{ driver, name, tables }] = settings().sinks;
    return [lake, driver, { tables, sinkName: name }] as const;
  };
  const results = () => check(settings(), options);
  const problems = async () => (await results()).filter(({ level }) => level === 'error');
  return {
    ...commands,
    lake,
    results,
    problems,
    sync: () => syncOnce(...ofSink()),
    open: () => follow(...ofSink()),
    resync: () =>
      withLakeView(settings(), options, async (view) =>
        give(await view.store(), { name: 'lakewake', sink: ofSink()[2].sinkName }, { command: 'resync' }),
      ),
    /** `check` must foretell the very error that the sink then stops on. */
    async expectForetold(code: string) {
      const foretold = await problems();
      const error = await syncOnce(...ofSink()).catch((error) => error);
      expect(error).toMatchObject({ code });
      expect(foretold).toMatchObject([{ code, message: error.message }]);
    },
    async expectPassed() {
      const all = await results();
      expect(all.filter(({ level }) => level !== 'ok')).toEqual([]);
      expect(all.at(-1)?.message).toContain(`passed its rehearsal, up to snapshot ${await lake.head()}`);
    },
  };
}

async function toPostgres(settings: object = {}) {
  const database = await newDatabase();
  return { database, ...(await pipeline({ type: 'postgres', url: database.url, ...settings })) };
}

async function toKafka(settings: object = {}) {
  const kafka = await TestSink.create();
  const sink = { type: 'kafka', brokers: kafka.brokers, topic_prefix: kafka.prefix, ...settings };
  return { kafka, sink, ...(await pipeline(sink)) };
}

describe('Postgres', () => {
  test.each(['mirror', 'changelog'])(
    'a %s is left as it was and is not fenced, and U+0000 is foretold',
    async (mode) => {
      const { lake, database, open, expectPassed, expectForetold } = await toPostgres({ mode });
      const relations = () => database.values('SELECT relname FROM pg_class WHERE oid >= 16384 ORDER BY 1');
      await expectPassed();
      expect(await relations()).toEqual([]);

      const running = await open();
      await running.sync();
      await lake.run('UPDATE t SET n = 2', 'ALTER TABLE t ADD w INT', 'CREATE TABLE u AS SELECT 1 AS id');
      const written = [mode === 'mirror' ? 't' : '_lakewake.changelog', '_lakewake.sinks', '_lakewake.offsets'];
      const state = () => Promise.all([relations(), ...[...written, 'pg_sequences'].map(database.contents)]);
      const before = await state();
      await expectPassed();
      expect(await state()).toEqual(before);
      await running.sync();

      await lake.run('ALTER TABLE t DROP w', `INSERT INTO t VALUES ('b', 1, chr(0))`);
      await expectForetold('VALUE_UNSUPPORTED');
    },
  );

  test("a user's view over a retyped column", async () => {
    const { lake, database, sync, expectForetold } = await toPostgres();
    await sync();
    await database.rows('CREATE VIEW mine AS SELECT n FROM t');
    await lake.run('ALTER TABLE t ALTER n TYPE BIGINT');
    await expectForetold('SINK_REFUSED');
  });

  test('an overlong key, in the first copy', async () => {
    const { lake, expectForetold } = await toPostgres();
    await lake.run(`INSERT INTO t VALUES (${LONG_TEXT}, 1, 'x')`);
    await expectForetold('VALUE_UNSUPPORTED');
  });

  test('a deferred foreign key, which only a commit would check', async () => {
    const { lake, database, sync, expectForetold } = await toPostgres();
    await sync();
    await database.rows(`CREATE TABLE pins (id text REFERENCES t DEFERRABLE); INSERT INTO pins VALUES ('a')`);
    await lake.run('DELETE FROM t');
    await expectForetold('SINK_REFUSED');
  });

  test('forced row-level security, though there is nothing to deliver', async () => {
    const [role, server] = [`lakewake_${randomBytes(4).toString('hex')}`, await sharedPostgres()];
    await query(server.url, `CREATE ROLE ${role} LOGIN PASSWORD 'p4ssword'`);
    onTestFinished(async () => void (await query(server.url, `DROP ROLE ${role}`)));
    const database = await newDatabase(`OWNER ${role}`);
    const url = Object.assign(new URL(database.url), { username: role, password: 'p4ssword' }).href;
    const { lake, sync, problems } = await pipeline({ type: 'postgres', url });
    await sync();
    await database.rows('ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY');
    const [problem] = await problems();
    expect(problem.message).toContain('row-level security');
    await lake.run('UPDATE t SET n = 2');
    await expect(sync()).rejects.toMatchObject({ code: 'POSTGRES_DENIED' });
    await database.rows(problem.remedy!.split(';')[0]);
    expect(await problems()).toEqual([]);
  });

  test('it gives way to a reader, whether that comes first or second', async () => {
    const { lake, database, sync, results } = await toPostgres();
    const unrehearsed = (text: string) => ({ isUnrehearsed: true, message: expect.stringContaining(text) });
    await sync();
    await database.rows(`CREATE FUNCTION hang() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(1000); END' LANGUAGE plpgsql;
      CREATE TRIGGER hang AFTER UPDATE ON t EXECUTE FUNCTION hang()`);
    await lake.run('ALTER TABLE t ADD w INT', 'UPDATE t SET w = 1');
    const reader = await openClient(database.url);
    await reader.query('BEGIN; TABLE t');
    expect((await results()).at(-1)).toMatchObject(unrehearsed('holds a lock'));
    await reader.query('COMMIT');

    const checking = results();
    const hanging = `SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'`;
    await until(async () => (await database.rows(hanging)).length, 'the rehearsal to hold the table');
    expect(await database.contents('t')).toEqual(['(a,1,x)']);
    expect((await checking).at(-1)).toMatchObject(unrehearsed('gave way'));
  });
});

describe('Kafka', () => {
  test('it creates no topic and fences nobody, and a changed exclusion is foretold', async () => {
    const { lake, kafka, open, configure, resync, expectPassed, expectForetold } = await toKafka();
    await expectPassed();
    const topics = [...(await listTopics(kafka.brokers)).keys()];
    expect(topics.filter((topic) => topic.includes(kafka.prefix))).toEqual([]);
    const running = await open();
    await running.sync();
    await lake.run('UPDATE t SET n = 2');
    await expectPassed();
    await running.sync();
    expect(briefly(await kafka.read('t'))).toEqual(['r a/1/x', 'u a/1/x > a/2/x']);

    configure({ tables: [{ ...tables[0], exclude_columns: ['v'] }] });
    await expectForetold('EXCLUSIONS_CHANGED');
    await resync();
    await expectPassed();
  });

  test('a renamed sink, and a recreated topic before and after the next commit', async () => {
    const { lake, kafka, sink, sync, configure, problems, expectForetold } = await toKafka();
    await sync();
    configure({ sinks: { renamed: sink } });
    await expectForetold('SINK_FOREIGN');
    configure({});
    await kafka.deleteTopic(kafka.topic('t'));
    await kafka.createTopic(kafka.topic('t'), 1);
    expect(await problems()).toMatchObject([{ code: 'TOPIC_LOST', remedy: expect.stringContaining('--sink test') }]);
    await lake.run('UPDATE t SET n = 2');
    await expectForetold('TOPIC_LOST');
  });

  test('an event that is too large for a topic to come, in a later batch', async () => {
    const { lake, sync, expectForetold } = await toKafka({ topic_config: { 'max.message.bytes': 3000 } });
    await sync();
    await lake.run('ALTER TABLE t ADD w INT', `CREATE TABLE u AS SELECT 1 AS id, ${LONG_TEXT} AS v`);
    await expectForetold('EVENT_TOO_LARGE');
  });
});

describe('DuckDB', () => {
  test("the mirror keeps its bytes, a user's index is foretold, and a large file is only planned for", async () => {
    const { lake, mirror, sync, results, expectPassed, expectForetold } = await pipeline({
      type: 'duckdb',
      path: 'mirror.duckdb',
    });
    await sync();
    await withDuckdbFile(mirror, (it) => it.run('CREATE UNIQUE INDEX mine ON t (n)'), 'READ_WRITE');
    await lake.run(`INSERT INTO t VALUES ('b', 2, 'x')`);
    const [files, bytes] = [readdirSync(lake.folder), readFileSync(mirror)];
    await expectPassed();
    expect([readdirSync(lake.folder), readFileSync(mirror).equals(bytes)]).toEqual([files, true]);
    await lake.run(`INSERT INTO t VALUES ('c', 2, 'x')`);
    await expectForetold('SINK_REFUSED');
    truncateSync(mirror, statSync(mirror).size + 2 ** 29);
    expect((await results()).at(-1)).toMatchObject({ isUnrehearsed: true, message: expect.stringContaining('500 MB') });
  });

  test('the command says what it had no time for', async () => {
    const { ok, cli } = await pipeline({ type: 'duckdb', path: 'mirror.duckdb' });
    expect(await ok('check', '--rehearse-for', '1ms')).toMatch(/takes over 0.001 s[^]*not fully rehearsed: test\./);
    expect(await cli('check', '--rehearse-for', 'long')).toMatchObject({ code: 2 });
  });
});
