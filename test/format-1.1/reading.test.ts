import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { pipelineOn } from '../operations/pipeline.js';
import { lakewake } from '../support/cli.js';
import { follow, syncOnce } from '../support/follow.js';
import { dumpMirror } from '../support/lake.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';
import {
  BY_ID_FROM_EARLIEST,
  expectEvents,
  expectFollowed,
  expectMirror,
  expectVerified,
  installWriter,
  PYTHON_KINDS,
  pythonLake,
  verdicts,
} from './python-lake.js';

beforeAll(async () => void (await installWriter()), 1_200_000);

test('an unknown, development or older version is refused by name, with what to do', async () => {
  const lake = await pythonLake();
  const remedies = {
    '1.1-dev1': /DuckDB 2.0/,
    '2.0-dev1': /Upgrade/,
    '1.10': /Upgrade/,
    '0.3': /AUTOMATIC_MIGRATION/,
    '0.4': /1.5.*1\.0.*2\.0.*1\.1/,
  };
  for (const [version, remedy] of Object.entries(remedies)) {
    await lake.run(`sql("UPDATE ducklake_metadata SET value = '${version}' WHERE key = 'version'")`);
    await expect(syncOnce(lake, duckdbTarget().driver)).rejects.toMatchObject({
      code: 'LAKE_FORMAT_UNSUPPORTED',
      message: expect.stringContaining(`DuckLake ${version},`),
      remedy: expect.stringMatching(remedy),
    });
  }
});

test('an unknown format of a delete file is refused by name, for its table alone', async () => {
  const lake = await pythonLake();
  await lake.run(`make('main.a'); make('main.b'); add('main.a', range(50)); table('main.a').delete(col('id') < 20)`);
  await lake.run(`sql("UPDATE ducklake_delete_file SET format = 'vortex'")`);
  for (const start of ['copy', 'latest'] as const) {
    await expect(syncOnce(lake, memoryTarget().driver, { start })).rejects.toMatchObject({
      code: 'LAKE_FORMAT_UNSUPPORTED',
      message: expect.stringMatching(/main.a has a delete file of the format "vortex"/),
    });
  }
  await syncOnce(lake, memoryTarget().driver, { tables: [{ match: 'b' }] });
});

test.for(PYTHON_KINDS)("%s: a user's columns may be named like 1.0's system columns", async (kind) => {
  const lake = await pythonLake(kind);
  await expectFollowed(lake, [
    `make('main.a', row_id=Int32Type(), begin_snapshot=Int64Type(), end_snapshot=VarcharType()); add('main.a', range(8))`,
    `table('main.a').update(col('id') < 3, {'end_snapshot': 'x'})`,
    `table('main.a').delete(col('id') == 5)`,
  ]);
});

test('nested schemas of one name stay apart, and a pattern stops at its own level', async () => {
  const lake = await pythonLake();
  const names = ['sales.orders', 'sales.europe.orders', 'hr.europe.orders'];
  const { events } = await expectFollowed(
    lake,
    names.map((name, index) => `make('${name}'); add('${name}', range(${20 + index}))`),
  );
  expect([...new Set(events.map(({ source }) => source.schema))]).toEqual(['sales', 'sales.europe', 'hr.europe']);
  const selections = {
    'sales.*': ['sales.orders'],
    'sales.*.*': ['sales.europe.orders'],
    '*.europe.orders': ['hr.europe.orders', 'sales.europe.orders'],
    '"sales"."europe".orders': ['sales.europe.orders'],
    'europe.orders': [],
  };
  for (const [match, tables] of Object.entries(selections)) {
    const { driver, path } = duckdbTarget();
    await syncOnce(lake, driver, { tables: [{ match }] });
    expect(Object.keys(await dumpMirror(path)), match).toEqual(tables);
  }
});

test('a top-level schema named like a nested one is refused with both names, until one is dropped', async () => {
  const [lake, mirror, stream] = [await pythonLake(), duckdbTarget(), memoryTarget()];
  await lake.run(`make('sales.europe.orders'); add('sales.europe.orders', range(3))`);
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver);
  await lake.run(`lake.create_namespace(('Sales.Europe',))`);
  const refusal = {
    code: 'SCHEMA_NAMES_COLLIDE',
    message: expect.stringContaining('"sales"."europe" and "Sales.Europe"'),
  };
  for (const { driver } of [mirror, stream]) await expect(syncOnce(lake, driver)).rejects.toMatchObject(refusal);
  await lake.run(`lake.create_table(('Sales.Europe', 'orders'), schema=Schema(Column('id', Int64Type())))`);
  await lake.run(`lake.drop_namespace(('Sales.Europe',), cascade=True)`);
  await syncOnce(lake, mirror.driver);
  await expectMirror(mirror.path, await lake.truth());
  // The stream would have to pass the snapshot in which two tables had one name.
  await expect(syncOnce(lake, stream.driver)).rejects.toMatchObject({ code: 'SCHEMA_NAMES_COLLIDE' });
  await syncOnce(lake, stream.driver, { command: { id: 'x', kind: 'resync' } });
  expect(stream.store.events).toHaveLength(6);
});

test.for(PYTHON_KINDS)('%s: an inlined VARIANT is decoded, alone and inside a struct', async (kind) => {
  const lake = await pythonLake(kind);
  const { events } = await expectFollowed(lake, [
    `make('main.a', doc=VariantType()); add('main.a', range(7))`,
    `table('main.a').delete(col('id') == 3)`,
    // As DuckDB 2.0 inlines a struct, which ducklakepy reads and does not write.
    String.raw`make('main.b', s=struct(v=VariantType(), n=NullType())); add('main.a', [20])
[[name]] = sql(f"SELECT table_name FROM ducklake_inlined_data_tables WHERE table_id = {table('main.b').table_id}")
head = lake.current_snapshot().snapshot_id
sql(f"UPDATE ducklake_snapshot_changes SET changes_made = changes_made || ',inlined_insert:{table('main.b').table_id}' WHERE snapshot_id = {head}")
sql(f"INSERT INTO {name} VALUES (0, {head}, NULL, 1, " + r"""'{''v'': \x01\x00\x00\x0C*, ''n'': NULL}')""")`,
  ]);
  expect(
    events
      .slice(0, 4)
      .map(({ after }) => after!.doc)
      .sort(),
  ).toEqual(['"hi"', '42', 'true', '{"a":7}']);
  expect(events.at(-1)!.after).toEqual({ id: 1, s: { v: '42', n: null } });
});

test.for(PYTHON_KINDS)('%s: a VARIANT that a flush wrote as a plain group is decoded', async (kind) => {
  const lake = await pythonLake(kind);
  const { truths } = await expectFollowed(lake, [
    `make('main.a', doc=VariantType()); add('main.a', range(7))`,
    `table('main.a').delete(col('id') == 3)`,
    // ducklakepy flushes a variant only once its column is dropped.
    `table('main.a').update_schema().drop_column('doc').commit(); lake.flush_inlined_data('main.a')`,
  ]);
  const [stream, mirror] = [memoryTarget(), duckdbTarget()];
  await syncOnce(lake, stream.driver, BY_ID_FROM_EARLIEST);
  expectEvents(await stream.events(), [...truths.keys()], truths);
  const [until, truth] = [...truths].findLast(([, tables]) => tables.get('main.a')?.columns.length === 2)!;
  await syncOnce(lake, mirror.driver, { until });
  await expectMirror(mirror.path, truth);
  await expectVerified(lake, mirror.driver, truth);
});

test.for(PYTHON_KINDS)('%s: a column of the type null is promoted, in files and inlined rows', async (kind) => {
  const lake = await pythonLake(kind);
  await expectFollowed(lake, [
    `make('main.a', n=NullType(), m=NullType(), k=NullType()); add('main.a', range(30)); add('main.a', [30, 31])`,
    `table('main.a').update_schema().set_column_type('n', DateType()).set_column_type('m', BlobType()).commit()`,
    `table('main.a').update_schema().set_column_type('k', Int32Type()).commit(); add('main.a', [32])`,
    `table('main.a').delete(col('id') > 25)`,
  ]);
});

const NANOSECONDS = `t=TimeNsType(), z=TimestampTzNsType(), naive=TimestampNsType(), us=TimestampTzType()`;

test.for([false, true])('every nanosecond in a file arrives, at any depth (encrypted: %s)', async (encrypted) => {
  const lake = await pythonLake('sqlite', { encrypted });
  await lake.run(`write_old_pages()`);
  const { events } = await expectFollowed(lake, [
    `make('main.a', ${NANOSECONDS}, s=struct(t=TimeNsType(), l=ListType(Column('element', TimestampTzNsType()))))`,
    `add('main.a', range(40))`,
    `table('main.a').delete(col('id') > 20)`,
    `make('main.b', ${NANOSECONDS}); add('main.b', range(5)); lake.flush_inlined_data('main.b')`,
  ]);
  expect(events.find(({ after }) => after?.id === 0)!.after).toMatchObject({
    t: '12:34:56.123456789',
    z: '2023-11-14T22:13:20.123456789Z',
  });
});

test('an encrypted file that breaks the engine stops its sink alone, says what to do, and frees the mirror', async () => {
  const lake = await pythonLake('sqlite', { encrypted: true });
  await lake.run(`make('main.a', note=VarcharType()); add('main.a', range(400)); make('main.b')`);
  const sinks = {
    laptop: { type: 'duckdb', path: 'mirror.duckdb' },
    other: { type: 'duckdb', path: 'other.duckdb', tables: [{ match: 'b' }] },
  };
  const { start, cli, sinkWhen, mirror } = pipelineOn(lake, { sinks });
  const daemon = start();
  const { last_error: error } = await sinkWhen(({ state }) => state === 'stopped');
  expect(error).toMatchObject({ code: 'FILE_UNSUPPORTED', remedy: expect.stringContaining('pyarrow 26') });
  await lake.run(`add('main.b', [1])`);
  await sinkWhen(({ snapshot_id }) => snapshot_id === 4, 'other');
  expect(await dumpMirror(mirror)).toEqual({});
  expect(await daemon.kill()).toMatchObject({ signal: null });
  expect(await cli('run', '--once')).toMatchObject({ code: 1 });
});

test('the nanoseconds that DuckDB 2.0 wrote arrive, the end of a day and infinity among them, in a file that is added', async () => {
  const [lake, stream, mirror] = [await pythonLake(), memoryTarget(), duckdbTarget()];
  const file = join(lake.folder, 'data/outside.parquet');
  await lake.run(
    `make('main.a', t=TimeNsType(), z=TimestampTzNsType()); add('main.a', range(100, 120)); table('main.a').delete(col('id') > 0)`,
    // The id's bytes in the footer's statistics are those of a TIME(NANOS).
    `run_in_duckdb("""COPY (SELECT z::TIMESTAMPTZ_NS AS z, 1008472700::BIGINT AS id, t::TIME_NS AS t FROM (VALUES
      ('24:00:00', 'infinity'), ('00:00:00.000000001', '1969-12-31 23:59:59.999999999+00')) v(t, z)) TO '${file}'""")`,
    `table('main.a').add_files('${file}')`,
  );
  for (const { driver } of [stream, mirror]) await syncOnce(lake, driver);
  expect(stream.store.events.map(({ after }) => Object.values(after!).join(' ')).sort()).toEqual([
    '1008472700 00:00:00.000000001 1969-12-31T23:59:59.999999999Z',
    '1008472700 24:00:00.000000000 infinity',
  ]);
  expect(await verdicts(lake, mirror.driver)).toEqual({ 'main.a': 'equal' });
});

test('`verify` reads a 1.0 lake with the newer types, and one in which a type is unknown and left out', async () => {
  const [lake, mirror] = [await pythonLake('sqlite', { version: '1.0' }), duckdbTarget()];
  await lake.run(`make('main.a', t=TimeNsType(), x=Int32Type()); add('main.a', range(30)); add('main.a', [30])`);
  await lake.run(`sql("UPDATE ducklake_column SET column_type = 'hologram' WHERE column_name = 'x'")`);
  const options = { tables: [{ match: 'a', excludeColumns: ['x'] }] };
  await syncOnce(lake, mirror.driver, options);
  expect(await verdicts(lake, mirror.driver, options)).toEqual({ 'main.a': 'equal' });
});

test("a container's deletes each keep their snapshot, for a late reader and for `verify`", async () => {
  const [lake, mirror] = [await pythonLake(), duckdbTarget()];
  await lake.run(`lake.set_option('write_deletion_vectors', True); make('main.a'); add('main.a', range(200_000))`);
  await lake.run(`for end in (20, 23, 150_000, 150_030): table('main.a').delete(col('id') < end)`);
  await lake.run(`lake.flush_inlined_data('main.a')`);
  expect(await lake.run(`sql("SELECT format, begin_snapshot, partial_max FROM ducklake_delete_file")`)).toEqual([
    ['puffin', 3, 6],
  ]);
  const following = await follow(lake, mirror.driver);
  const rows = [];
  for (const until of [2, 3, 4, 5, 6]) {
    await following.sync({ until });
    rows.push(following.follower.position!.tables[0].rows);
    expect(await verdicts(lake, mirror.driver)).toEqual({ 'main.a': 'equal' });
  }
  expect(rows).toEqual([200_000, 199_980, 199_977, 50_000, 49_970]);
  const { stdout } = await lakewake(['tail', '--after', '5', '--json', '--lake', lake.catalog]);
  expect(stdout.trim().split('\n')).toHaveLength(30);
});

test('a table with epoch partitions is read', async () => {
  const lake = await pythonLake();
  await expectFollowed(lake, [
    `from ducklakepy.partitioning import epoch_day
make('main.a', day=DateType()); table('main.a').set_partitioning(epoch_day('day')); add('main.a', range(12))`,
  ]);
});
