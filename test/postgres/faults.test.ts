import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { postgresProgram, startPostgres } from '../services/postgres.js';
import { Relay } from '../services/relay.js';
import { follow, syncOnce } from '../support/follow.js';
import { scratchFolder, TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';
import { databaseAt, newDatabase, openClient, type Database } from './support/database.js';
import { column, copyOf, driverFor, openDirect, table } from './support/direct.js';
import { BY_ID, lakeAndDatabase, warnings } from './support/pipeline.js';

const UNAVAILABLE = { code: 'SINK_UNAVAILABLE', policy: 'retry' };
const OFFSET = 'SELECT snapshot_id::int FROM _lakewake.offsets';
const id = column('id', 'int64');
const numbers = (count: number) => copyOf(table('t', [id]), `SELECT i AS c${id.id} FROM range(${count}) r(i)`, count);

async function relayTo({ url }: Database) {
  const through = new URL(url);
  const relay = await Relay.start(through.hostname, Number(through.port || 5432));
  onTestFinished(() => relay.stop());
  through.host = `127.0.0.1:${relay.port}`;
  through.searchParams.set('sslmode', 'disable');
  return { relay, url: through.href };
}

/** Holds a sink's next COPY after its first rows. Resolves with a function that lets it go on. */
function holdCopy(relay: Relay) {
  let chunks = 0;
  return new Promise<() => void>((held) => {
    relay.onRequest = (chunk) => {
      if ((chunks || chunk.includes('FROM STDIN')) && ++chunks === 3) return new Promise<void>(held as never);
    };
  });
}

describe.for(['mirror', 'changelog'])('as a %s', (mode) => {
  const count = `SELECT count(*)::int FROM ${mode === 'mirror' ? 't' : '_lakewake.changelog'}`;

  test('a backend killed during COPY commits nothing, and the next run all', async () => {
    const { lake, database, open, syncOnce } = await lakeAndDatabase('CREATE TABLE t AS SELECT -1::BIGINT AS id');
    const { relay, url } = await relayTo(database);
    const sink = await open({ url, mode });
    await sink.sync();
    await lake.run('INSERT INTO t FROM range(50000)');
    const holding = holdCopy(relay);
    const failing = sink.sync().catch((error) => error);
    const release = await holding;
    const kill = 'SELECT pg_terminate_backend(pid) FROM pg_stat_progress_copy WHERE datname = current_database()';
    expect(await database.values(kill)).toEqual([true]);
    release();
    expect(await failing).toMatchObject(UNAVAILABLE);
    expect(await database.values(count)).toEqual([1]);
    await syncOnce({ mode });
    expect(await database.values(count)).toEqual([50_001]);
  });

  test('a commit whose reply is lost is not made again', async () => {
    const { lake, database, open, syncOnce } = await lakeAndDatabase('CREATE TABLE t AS SELECT 1 AS n');
    const { relay, url } = await relayTo(database);
    const sink = await open({ url, mode });
    await sink.sync();
    await lake.run('INSERT INTO t VALUES (1)');
    relay.onRequest = (chunk, { client, server }) => {
      if (!chunk.includes('COMMIT\0')) return;
      relay.onRequest = undefined;
      server.unpipe(client).once('data', () => client.destroy());
      server.resume();
    };
    await expect(sink.sync()).rejects.toMatchObject(UNAVAILABLE);
    expect(await database.values(OFFSET)).toEqual([await lake.head()]);
    expect((await syncOnce({ mode })).delivered).toEqual([]);
    expect(await database.values(count)).toEqual([2]);
  });

  test('restored from a backup, it resumes from its own offset', async () => {
    const { lake, database, syncOnce } = await lakeAndDatabase('CREATE TABLE t AS SELECT 1 AS n');
    await syncOnce({ mode });
    const [backup, restored] = [join(scratchFolder(), 'backup'), await newDatabase()];
    await promisify(execFile)(await postgresProgram('pg_dump'), ['-Fc', '-f', backup, database.url]);
    await lake.run('INSERT INTO t VALUES (2)');
    await syncOnce({ mode });
    await lake.run('INSERT INTO t VALUES (3)', ...(mode === 'mirror' ? ['UPDATE t SET n = 0 WHERE n = 1'] : []));
    await promisify(execFile)(await postgresProgram('pg_restore'), ['--exit-on-error', '-d', restored.url, backup]);
    const { delivered, logs } = await syncOnce({ url: restored.url, mode }, { snapshotInLake: 2 });
    expect(delivered[0].batch.from?.snapshotId).toBe(1);
    expect(await restored.values(count)).toEqual([3]);
    expect(warnings(logs)).toEqual([]);
  });
});

test('a server that crashes and restarts is an outage, and nothing is lost', async () => {
  const [server, lake] = await Promise.all([startPostgres(), TestLake.create('duckdb')]);
  onTestFinished(() => server.close());
  const driver = driverFor({ url: server.url });
  await lake.run('CREATE TABLE t AS SELECT 1 AS id');
  const mirror = await follow(lake, driver, { tables: BY_ID });
  await mirror.sync();
  await server.stop('immediate');
  await lake.run('INSERT INTO t VALUES (2)');
  await expect(mirror.sync()).rejects.toMatchObject(UNAVAILABLE);
  await expect(syncOnce(lake, driver, { tables: BY_ID })).rejects.toMatchObject(UNAVAILABLE);
  await server.start();
  await syncOnce(lake, driver, { tables: BY_ID });
  expect(await databaseAt(server.url).contents('t')).toEqual(['(1)', '(2)']);
});

test('a database put back under an open sink is noticed before any write', async () => {
  const database = await newDatabase();
  const { apply } = await openDirect({ url: database.url });
  await apply(numbers(1));
  await database.rows('UPDATE _lakewake.sinks SET commits = commits - 1');
  await expect(apply(numbers(2))).rejects.toMatchObject({
    ...UNAVAILABLE,
    message: expect.stringContaining('restored'),
  });
  expect(await database.contents('t')).toEqual(['(0)']);
});

test('a reply that never comes does not hang the sink', async () => {
  const database = await newDatabase();
  const { relay, url } = await relayTo(database);
  const { apply } = await openDirect({ url }, { leaseMs: 3000 });
  await apply(numbers(1));
  relay.onRequest = (chunk, { client, server }) => {
    if (!chunk.includes('COMMIT\0')) return;
    relay.onRequest = undefined;
    server.unpipe(client);
  };
  await expect(apply(numbers(2))).rejects.toMatchObject(UNAVAILABLE);
  expect(await database.values(OFFSET)).toEqual([2]);
});

test('a newcomer ends an instance that froze during COPY, which then knows that it was fenced', async () => {
  const database = await newDatabase();
  const { relay, url } = await relayTo(database);
  const frozen = await openDirect({ url });
  await frozen.apply(numbers(0));
  const holding = holdCopy(relay);
  const failing = frozen.apply(numbers(200_000)).catch((error) => error);
  const release = await holding;
  await (await openDirect({ url: database.url })).apply(numbers(3));
  release();
  expect(await failing).toMatchObject({ code: 'FENCED' });
  expect(await database.contents('t')).toEqual(['(0)', '(1)', '(2)']);
});

test('an instance that freezes inside a transaction loses its locks', async () => {
  const database = await newDatabase();
  const { relay, url } = await relayTo(database);
  const { apply } = await openDirect({ url }, { leaseMs: 3000 });
  await apply(numbers(1));
  const held = new Promise<() => void>((held) => {
    relay.onRequest = (chunk) =>
      (chunk.includes('COMMIT\0') || chunk.includes('pg_stat_activity')) && new Promise(held as never);
  });
  const failing = apply({ kind: 'drop', table: { schema: 'main', name: 't' } }).catch((error) => error);
  const release = await held;
  expect(await database.contents('t')).toEqual(['(0)']);
  relay.onRequest = undefined;
  release();
  expect(await failing).toMatchObject(UNAVAILABLE);
});

describe('the first copy', () => {
  test.each([
    ['POSTGRES_KEY_VIOLATED', `(1, 'twice')`],
    ['VALUE_UNSUPPORTED', '(2, chr(0))'],
  ])('after %s, it moves on to a snapshot where the row is mended', async (code, row) => {
    const { lake, database, syncOnce } = await lakeAndDatabase(
      `CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b AS FROM (VALUES (1, 'fine'), ${row}) b(id, v)`,
    );
    await expect(syncOnce()).rejects.toMatchObject({ code });
    await lake.run(`DELETE FROM b WHERE v <> 'fine'`);
    // A broken key is retried, and the first retry is what learns that the lake has moved.
    if (code === 'POSTGRES_KEY_VIOLATED') await expect(syncOnce()).rejects.toMatchObject({ code });
    await syncOnce();
    expect(await database.contents('b')).toEqual(['(1,fine)']);
  });

  test('appears all at once, and a restart keeps finished tables though the lake has moved on', async () => {
    const { lake, database, open, syncOnce } = await lakeAndDatabase(
      'CREATE TABLE a AS SELECT 1 AS id, 0 AS v; CREATE TABLE b AS SELECT i AS id FROM range(50000) r(i)',
    );
    await database.rows('ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO PUBLIC');
    const { relay, url } = await relayTo(database);
    const first = await open({ url });
    relay.onRequest = (chunk, { client }) => chunk.includes('FROM STDIN') && client.destroy();
    await expect(first.sync()).rejects.toMatchObject(UNAVAILABLE);
    expect(await database.rows(`SELECT to_regclass('a') AS a, to_regclass('b') AS b, (${OFFSET})`)).toEqual([
      { a: null, b: null, snapshot_id: null },
    ]);
    const staged = await database.values('SELECT relation::oid FROM _lakewake.first_copies');

    await lake.run('UPDATE a SET v = 1');
    await syncOnce();
    expect(await database.values(`SELECT 'a'::regclass::oid`)).toEqual(staged);
    expect(await database.contents('a')).toEqual(['(1,1)']);
    expect(
      await database.values(`SELECT count(*)::int FROM b WHERE has_table_privilege('public', 'b', 'SELECT')`),
    ).toEqual([50_000]);
    expect(await database.values(`SELECT tablename FROM pg_tables WHERE tablename LIKE 'copy\\_%'`)).toEqual([]);
  });

  test('starts afresh if the settings changed meanwhile, so that an excluded column does not leak', async () => {
    const { database, syncOnce } = await lakeAndDatabase(
      `CREATE TABLE a AS SELECT 1 AS id, 'secret' AS card; CREATE TABLE b AS SELECT i AS id FROM range(50000) r(i)`,
    );
    const { relay, url } = await relayTo(database);
    relay.onRequest = (chunk, { client }) => chunk.includes('FROM STDIN') && client.destroy();
    await expect(syncOnce({ url })).rejects.toMatchObject(UNAVAILABLE);
    expect(await database.rows('TABLE _lakewake.first_copies')).toHaveLength(1);
    await syncOnce({}, { tables: [{ match: '*.*', excludeColumns: ['card'] }] });
    expect(await database.values(`SELECT attrelid::regclass FROM pg_attribute WHERE attname = 'card'`)).toEqual([]);
    expect(await database.contents('a')).toEqual(['(1)']);
  });
});

test('a transaction outlives the idle limit while DuckDB works', async () => {
  const database = await newDatabase();
  const { apply, context } = await openDirect({ url: database.url }, { leaseMs: 4000 });
  await apply(numbers(1));
  const watcher = await openClient(database.url);
  const age = `SELECT FROM pg_stat_activity WHERE application_name = 'lakewake' AND datname = current_database()
    AND state = 'idle in transaction' AND xact_start < now() - interval '6 seconds'`;
  const load = context.engine.load.bind(context.engine);
  context.engine.load = async (name) => {
    await until(async () => (await watcher.query(age)).rowCount, 'an old transaction');
    await load(name);
  };
  await apply(numbers(50_000));
  expect(await database.values('SELECT count(*)::int FROM t')).toEqual([50_000]);
});
