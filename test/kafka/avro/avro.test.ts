import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { serve } from '../../services/http.js';
import { readBytes } from '../../services/kcat.js';
import { runJava } from '../../services/maven.js';
import { askRegistry, sharedRegistry } from '../../services/schema-registry.js';
import { lakewake } from '../../support/cli.js';
import { parseExactly } from '../../support/exact-json.js';
import { follow, syncOnce } from '../../support/follow.js';
import { TestLake } from '../../support/lake.js';
import { VALUES } from '../../support/random-history.js';
import { readTruth } from '../../support/truth.js';
import { briefly, BY_ID, contextFor, eventsIn, TestSink } from '../support.js';
import { AvroSink } from './sink.js';

const options = { tables: BY_ID };
const RESYNC = { ...options, command: { id: 'again', kind: 'resync' } } as const;

async function resync(lake: TestLake, sink: TestSink, settings?: object) {
  const following = await follow(lake, sink.driver(settings), options);
  await following.follower.step(RESYNC);
  await following.sync();
  await following.close();
}

async function stage(settings: object, ...statements: string[]) {
  const [lake, sink] = [await TestLake.create('sqlite'), await AvroSink.create(settings)];
  await lake.run(...statements);
  const command = (...args: string[]) => lakewake([...args, ...sink.config(lake)]);
  return { lake, sink, command, sync: (changes?: object) => syncOnce(lake, sink.driver(changes), options) };
}

async function latestSchema(subject: string) {
  return (await askRegistry(`subjects/${subject}/versions/latest`)).schema as string;
}

test("every type reaches Confluent's deserializer unrounded, and verify and resync read it back", async () => {
  const cells = Object.entries(VALUES).map(([type, of], index) => `CAST(${of('i')} AS ${type}) AS c${index}`);
  const { lake, sink, sync, command } = await stage(
    {},
    `CREATE TABLE t AS SELECT i AS id, ${cells.join(', ')}, range(i * 40) AS long_list, MAP {i: [{x: -i / 4}]} AS by_number,
       (-9223372036854775808 + i)::BIGINT AS least, (-1.28 * 256 ^ i)::DECIMAL(30, 2) AS edge, repeat('é"\\' || chr(1), i * 50) AS escapes
     FROM range(7) r(i)`,
    'INSERT INTO t (id) VALUES (-1)',
  );
  await sync();
  const nanos = `c${Object.keys(VALUES).indexOf('TIMESTAMP_NS')}`;
  const rows = (await readTruth(lake.connection)).get('main.t')!.rows.sort((a, b) => Number(a.id) - Number(b.id));
  const inNanos = rows.map((row) => ({
    ...row,
    [nanos]: row[nanos] && `${1700000000123456000n + BigInt(row.id as number) * 1000n}n`,
  }));
  const records = await sink.read('t');
  expect(eventsIn(records, parseExactly).map(({ after }) => after)).toEqual(inNanos);
  expect(records[1].key).toBe('{"id":0}');
  expect(await command('verify')).toMatchObject({ code: 0 });

  await lake.run('DELETE FROM t WHERE id = 3');
  await resync(lake, sink);
  const [stale, tombstone] = (await sink.read('t')).slice(8);
  expect(eventsIn([stale], parseExactly)).toMatchObject([{ op: 'd', before: inNanos[4] }]);
  expect(tombstone).toMatchObject({ key: '{"id":3}', value: null });
  expect(await command('verify')).toMatchObject({ code: 0 });
});

test('verify finds a row that the topic has wrong', async () => {
  const { lake, sync, command } = await stage({}, `CREATE TABLE t AS SELECT 1 AS id, 0.1::FLOAT AS v`);
  await sync();
  await lake.run('UPDATE t SET v = 0.2');
  const skipped = { command: { id: 'skip', kind: 'rewind', snapshotId: 2 } } as const;
  const sink = await AvroSink.create();
  await syncOnce(lake, sink.driver(), { ...options, until: 1 });
  await (await follow(lake, sink.driver(), options)).follower.step(skipped);
  const { code, stdout } = await lakewake(['verify', ...sink.config(lake)]);
  expect([code, (await command('verify')).code]).toEqual([1, 0]);
  expect(stdout).toMatch(/0\.2000000029.*0\.1000000014|0\.1000000014.*0\.2000000029/s);
});

test('names that Avro forbids are mapped without collisions', async () => {
  const { sink, sync, command } = await stage(
    {},
    `CREATE TABLE "1 t" AS SELECT 1 AS id, 2 AS "a b", 3 AS "a_b", 4 AS "a-b", 5 AS "a_u0020b", 6 AS "1st", {"名": 7, "Value": {x: 8}} AS "Value"`,
  );
  await sync();
  expect(eventsIn(await sink.read('1_t'))[0].after).toEqual({
    ...{ id: 1, a_u0020b: 2, a_b: 3, a_u002db: 4, a_u005fu0020b: 5, _u0031st: 6 },
    Value: { _u540d: 7, Value: { x: 8 } },
  });
  expect(await command('verify')).toMatchObject({ code: 0 });
});

test("the newest schema reads every earlier record through added, dropped, renamed and widened columns, says Avro's checker", async () => {
  const { lake, sink, sync, command } = await stage(
    {},
    'CREATE TABLE t (id INT, n SMALLINT, f FLOAT, u UINTEGER, d DECIMAL(5, 2), day DATE, s STRUCT(a INT), gone TEXT)',
  );
  const steps = [
    'ALTER TABLE t ADD note TEXT',
    'ALTER TABLE t DROP gone',
    'ALTER TABLE t RENAME n TO m',
    'ALTER TABLE t ALTER m TYPE BIGINT',
    'ALTER TABLE t RENAME m TO count',
    'ALTER TABLE t ALTER f TYPE DOUBLE',
    'ALTER TABLE t ALTER u TYPE UBIGINT',
    'ALTER TABLE t ALTER d TYPE DECIMAL(9, 2)',
    'ALTER TABLE t ALTER d TYPE DECIMAL(12, 4)',
    'ALTER TABLE t ALTER day TYPE TIMESTAMP',
    'ALTER TABLE t RENAME s TO nested',
    'ALTER TABLE t ALTER nested TYPE STRUCT(a BIGINT, b TEXT)',
  ];
  await lake.run(`INSERT INTO t VALUES (0, 1, 0.5, 2, 0.65, '1970-01-04', {a: 5}, 'x')`);
  await sync();
  for (const [index, step] of steps.entries()) {
    await lake.run(step, `INSERT INTO t SELECT * REPLACE (${index + 1} AS id) FROM t WHERE id = 0`);
    // Each second change meets a sink that knows only what the registry tells it.
    if (index % 2) await sync();
  }
  const subject = `${sink.topic('t')}-value`;
  const versions = await askRegistry(`subjects/${subject}/versions`);
  await lake.run('UPDATE t SET note = id WHERE id = 12');
  await sync();
  expect([versions.length, await askRegistry(`subjects/${subject}/versions`)]).toEqual([13, versions]);

  const lines = [];
  for (const { value } of await readBytes(sink.brokers, sink.topic('t'))) {
    const { schema } = await askRegistry(`schemas/ids/${value!.readInt32BE(1)}`);
    lines.push([await latestSchema(subject), schema, value!.subarray(5).toString('base64')].join('\t'));
  }
  writeFileSync(join(lake.folder, 'records'), lines.join('\n'));
  const read = (await runJava('avro', 'ResolveAvro.java', [join(lake.folder, 'records')])).trim().split('\n');
  // The bytes of 0.65 are "A". An old value keeps the branch of its own type.
  expect(JSON.parse(read[0])).toEqual({
    id: 0,
    count: 1,
    f: 0.5,
    u: 2,
    d: 'A',
    day: 3,
    nested: { a: 5, b: null },
    note: null,
  });
  expect(JSON.parse(read.at(-1)!)).toMatchObject({ count: 1, day: 3 * 864e8, note: '12' });
  expect(eventsIn(await sink.read('t')).at(-1)!.after).toMatchObject({
    u: '2',
    d: '0.6500',
    day: '1970-01-04T00:00:00.000000',
  });
  expect(await command('verify')).toMatchObject({ code: 0 });
});

test("a registry's refusal stops that table alone, says why, and is foretold by check", async () => {
  const { lake, sink, command } = await stage(
    {},
    `CREATE TABLE t AS SELECT 1 AS id, 'x' AS v`,
    'CREATE TABLE other AS SELECT 1 AS id',
  );
  expect((await command('check')).stdout).toContain("would take every table's schemas");
  expect(await askRegistry(`subjects/${sink.topic('t')}-value/versions`)).toMatchObject({ error_code: 40401 });
  expect(await command('run', '--once')).toMatchObject({ code: 0 });
  await lake.run('CREATE OR REPLACE TABLE t AS SELECT 1 AS id, 7 AS v', 'INSERT INTO other VALUES (2)');
  expect((await command('check')).stdout).toContain('SCHEMA_REFUSED');

  const holding = sink.config(lake, {}, { on_table_error: 'hold' });
  const { code, stderr } = await lakewake(['run', '--once', ...holding]);
  expect(code).toBe(1);
  expect(stderr).toMatch(/SCHEMA_REFUSED.*main\.t.*refused a new schema for .*t-value: Incompatible/);
  expect(briefly(await sink.read('other'))).toEqual(['r 1', 'c 2']);
  const moved = sink.config(lake, {}, { on_table_error: 'hold', topics: { 'main.t': sink.topic('t2') } });
  await lakewake(['resync', 't', ...moved]);
  expect(await lakewake(['run', '--once', ...moved])).toMatchObject({ code: 0 });
  expect(briefly(await sink.read('t2'))).toEqual(['r 1/7']);
});

test('a type that Avro would accept and misread is refused, whatever the registry says', async () => {
  const { lake, sync } = await stage({}, `CREATE TABLE t AS SELECT 1 AS id, TIMESTAMP '2020-01-01' AS v`);
  await sync();
  await lake.run('ALTER TABLE t ALTER v TYPE TIMESTAMP_NS');
  await expect(sync()).rejects.toMatchObject({ code: 'SCHEMA_REFUSED', context: { table: 'main.t', column: 'v' } });
  await sync({ schema_registry: { url: await sharedRegistry(), allow_new_meaning: true } });
});

test('a resync, a rewind and another key all find a schema that reads what was sent', async () => {
  const { lake, sink, sync } = await stage({}, `CREATE TABLE t AS SELECT 1 AS id, 2 AS n, 1.25::DECIMAL(9, 2) AS v`);
  await sync();
  await lake.run(
    'INSERT INTO t VALUES (2, 3, 0.5)',
    'ALTER TABLE t ALTER v TYPE DECIMAL(14, 4)',
    'ALTER TABLE t ALTER n TYPE BIGINT',
  );
  await resync(lake, sink);
  expect(await latestSchema(`${sink.topic('t')}-value`)).toMatch(/"scale": ?2.*"scale": ?4/s);
  const following = await follow(lake, sink.driver(), options);
  await following.follower.step({ command: { id: 'back', kind: 'rewind', snapshotId: 1 } });
  await following.sync();
  expect(briefly(await sink.read('t')).at(-1)).toBe('c 2/3/0.50');
  await syncOnce(lake, sink.driver(), {
    tables: [{ match: 't', key: ['id', 'n'] }],
    command: { id: 'key', kind: 'resync' },
  });
  expect((await sink.read('t')).at(-1)!.key).toBe('{"id":2,"n":3}');
});

test('a key with a new schema has other bytes, so it takes a resync, which deletes the old keys', async () => {
  const { lake, sink, sync, command } = await stage({}, 'CREATE TABLE t AS SELECT 1 AS id');
  await sync();
  await lake.run('ALTER TABLE t ALTER id TYPE BIGINT');
  await expect(sync()).rejects.toMatchObject({ code: 'KEY_CHANGED' });
  await resync(lake, sink);
  expect(briefly(await sink.read('t'))).toEqual(['r 1', 'd 1', 'tombstone {"id":1}', 'r 1']);
  const [first, , tombstone, copied] = (await readBytes(sink.brokers, sink.topic('t'))).map(({ key }) => key);
  expect([first!.equals(tombstone!), first!.equals(copied!)]).toEqual([true, false]);
  expect(await command('verify')).toMatchObject({ code: 0 });
});

test('an infinite date stops the table or becomes null, and `before: key` leaves the other columns null', async () => {
  const { lake, sink, command } = await stage(
    { before: 'key' },
    `CREATE TABLE t AS SELECT 'infinity'::DATE AS day, 'nan'::DOUBLE AS f, 1 AS id`,
  );
  expect((await command('run', '--once')).stderr).toMatch(/VALUE_UNSUPPORTED.*"column":"day"/);
  const lenient = sink.config(lake, {}, { on_non_finite: 'null' });
  await lakewake(['run', '--once', ...lenient]);
  await lake.run('DELETE FROM t');
  await lakewake(['run', '--once', ...lenient]);
  expect(briefly(await sink.read('t'))).toEqual(['r /NaN/1', 'd //1', 'tombstone {"id":1}']);
});

test('heartbeats are Avro too', async () => {
  const { sink, sync } = await stage({ heartbeat_interval: '1h' }, 'CREATE TABLE t (id INT)');
  await sync();
  const [{ key, value }] = await sink.readTopic(`__debezium-heartbeat.${sink.prefix}`);
  expect([key, JSON.parse(value!).snapshot_id]).toEqual(['{"serverName":"lakewake"}', 1]);
});

test('logs in to the registry, and tells a wrong password, a wrong address and an outage apart', async () => {
  const [registry, { sink, sync }] = [await sharedRegistry(), await stage({}, 'CREATE TABLE t AS SELECT 1 AS id')];
  let isDown = false;
  const url = await serve(async ({ headers, method, url }, body, response) => {
    if (isDown) return response.writeHead(503).end();
    if (headers.authorization !== `Basic ${btoa('key:right-secret')}`)
      return response.writeHead(401).end('{"error_code":401,"message":"Unauthorized"}');
    const reply = await fetch(registry + url, {
      method,
      headers: { 'content-type': headers['content-type']! },
      body: body.length ? new Uint8Array(body) : undefined,
    });
    response.writeHead(reply.status).end(await reply.text());
  });
  const via = (changes: object) =>
    sync({ schema_registry: { url, username: 'key', password: 'right-secret', ...changes } });
  await expect(via({ password: 'wrong-secret' })).rejects.toMatchObject({
    code: 'REGISTRY_DENIED',
    message: expect.stringContaining('401'),
  });
  await expect(via({ url: `${url}/elsewhere` })).rejects.toMatchObject({ code: 'REGISTRY_DENIED' });
  isDown = true;
  await expect(via({})).rejects.toMatchObject({ code: 'SINK_UNAVAILABLE' });
  isDown = false;
  await via({});
  expect((await sink.position(await contextFor()))?.snapshotId).toBe(1);
  expect(() => sink.driver({ schema_registry: undefined })).toThrow('avro needs schema_registry');
});
