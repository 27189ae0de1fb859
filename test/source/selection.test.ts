import { expect, test } from 'vitest';
import { defineSettings } from '../../src/config/library.js';
import { plannerFor } from '../../src/shape/selection.js';
import { silentLogger } from '../../src/util/logger.js';
import { follow, syncOnce } from '../support/follow.js';
import { dumpMirror, TestLake } from '../support/lake.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';

const PEOPLE = `CREATE TABLE people AS SELECT range::INT AS id, 'secret' || range AS card, 0 AS v FROM range(30)`;

test.each([
  ['a renamed column', ['ALTER TABLE people RENAME card TO note']],
  ['a renamed table', ['ALTER TABLE people RENAME TO folk', 'ALTER TABLE folk RENAME TO people_2']],
  ['both renamed', ['ALTER TABLE people RENAME card TO note', 'ALTER TABLE people RENAME TO folk']],
  ['a replacement', ['CREATE OR REPLACE TABLE people AS FROM people']],
  [
    'a rename, then a replacement',
    ['ALTER TABLE people RENAME card TO note', 'CREATE OR REPLACE TABLE people AS FROM people'],
  ],
  [
    'swapped columns',
    [
      'BEGIN',
      ...[
        ['card', 'x'],
        ['v', 'card'],
        ['x', 'v'],
      ].map(([a, b]) => `ALTER TABLE people RENAME ${a} TO ${b}`),
      'COMMIT',
    ],
  ],
])('an excluded column does not leak through %s', async (_, changes) => {
  const tables = [{ match: '*.*' }, { match: 'main.people', excludeColumns: ['card'] }];
  const [lake, mirror, stream, late] = [
    await TestLake.create('duckdb'),
    duckdbTarget(),
    memoryTarget(),
    memoryTarget(),
  ];
  await lake.run(PEOPLE);
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver, { tables });
  await lake.run(...changes);
  const [name] = Object.keys(await lake.dump());
  await lake.run(`UPDATE ${name} SET id = id + 100`, `INSERT INTO ${name} VALUES (1000, 'secret', 1)`);
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver, { tables });
  await syncOnce(lake, late.driver, { tables, start: 'earliest' });
  const mirrored = await dumpMirror(mirror.path);
  expect(mirrored[name].rows).toHaveLength(31);
  for (const { store } of [stream, late]) expect(store.events.at(-1)?.after).toMatchObject({ id: 1000 });
  expect(JSON.stringify([mirrored, stream.store.events, late.store.events])).not.toContain('secret');
});

test.each(['RENAME id TO number', 'DROP id'])('%s, of a key, stops a stream and warns in a mirror', async (change) => {
  const tables = [{ match: 'people', key: ['id'] }];
  const [lake, mirror, stream] = [await TestLake.create('duckdb'), duckdbTarget(), memoryTarget()];
  await lake.run(PEOPLE);
  const [mirroring, streaming] = [
    await follow(lake, mirror.driver, { tables }),
    await follow(lake, stream.driver, { tables }),
  ];
  for (const following of [mirroring, streaming]) await following.sync();
  await lake.run(`ALTER TABLE people ${change}`, 'UPDATE people SET v = 1');
  await expect(streaming.sync()).rejects.toMatchObject({
    code: 'KEY_CHANGED',
    context: { table: 'main.people', snapshot: 2 },
  });
  await mirroring.sync();
  expect(mirroring.logs).toContainEqual(
    expect.objectContaining({ level: 'warn', message: expect.stringMatching(/key/) }),
  );
  await mirror.expectEqualTo(lake);
});

test("a newly selected table is copied at the sink's snapshot, and one that is left out stays, with a warning", async () => {
  const [lake, mirror, stream] = [await TestLake.create('duckdb'), duckdbTarget(), memoryTarget()];
  await lake.run(PEOPLE, 'CREATE TABLE more AS FROM people');
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver, { tables: [{ match: 'people' }] });
  await lake.run('DELETE FROM more WHERE id = 1', 'DELETE FROM people WHERE id = 2');
  stream.store.events = [];
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver);
  await mirror.expectEqualTo(lake);
  expect(stream.store.events.map(({ op, source }) => `${op} ${source.table} ${source.snapshot_id}`)).toEqual([
    ...Array(30).fill('r more 2'),
    'd more 3',
    'd people 4',
  ]);

  const before = await lake.dump();
  await lake.run('DELETE FROM people');
  const { logs } = await syncOnce(lake, mirror.driver, { tables: [{ match: 'more' }] });
  expect(logs).toContainEqual(expect.objectContaining({ level: 'warn', table: 'main.people' }));
  expect(await dumpMirror(mirror.path)).toEqual(before);
});

test('a new exclusion takes the column out of a mirror, and stops a stream until a resync', async () => {
  const tables = [{ match: 'people', excludeColumns: ['card'] }];
  const [lake, mirror, stream] = [await TestLake.create('duckdb'), duckdbTarget(), memoryTarget()];
  await lake.run(PEOPLE);
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver);
  await syncOnce(lake, mirror.driver, { tables });
  expect((await dumpMirror(mirror.path))['main.people'].columns).toEqual(['id INTEGER', 'v INTEGER']);
  await expect(syncOnce(lake, stream.driver, { tables })).rejects.toMatchObject({ code: 'EXCLUSIONS_CHANGED' });
  stream.store.events = [];
  await syncOnce(lake, stream.driver, { tables, command: { id: 'x', kind: 'resync', tables: ['main.people'] } });
  expect(stream.store.events.map(({ after }) => Object.keys(after!))).toEqual(Array(30).fill(['id', 'v']));
});

test('an exclusion outlives a rename, a rebuild and the expiry of both', async () => {
  const tables = [{ match: 'main.people', excludeColumns: ['card'] }];
  const [lake, mirror, stream] = [await TestLake.create('duckdb'), duckdbTarget(), memoryTarget()];
  const expire = `CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 DAY)`;
  const rebuild = 'CREATE OR REPLACE TABLE people AS FROM people';
  for (const commits of [
    [PEOPLE],
    ['ALTER TABLE people RENAME card TO pan'],
    [rebuild],
    [expire, rebuild],
    [rebuild, expire],
  ]) {
    await lake.run(...commits);
    await syncOnce(lake, mirror.driver, { tables });
    const command = commits.at(-1) === expire ? ({ id: 'x', kind: 'resync' } as const) : undefined;
    await syncOnce(lake, stream.driver, { tables, command });
    expect(JSON.stringify([await dumpMirror(mirror.path), stream.store.events])).not.toContain('secret');
  }
  expect(stream.store.events).toHaveLength(60);
});

test('a mistyped exclusion is refused before any row leaves, whenever its table comes', async () => {
  const [lake, mirror, stream] = [await TestLake.create('duckdb'), duckdbTarget(), memoryTarget()];
  const tables = [{ match: 'main.people', excludeColumns: ['crad'] }];
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver, { tables });
  await lake.run(PEOPLE, 'DELETE FROM people');
  for (const { driver } of [mirror, stream, memoryTarget()])
    await expect(syncOnce(lake, driver, { tables })).rejects.toThrow(/no column "crad"/);
  const planner = plannerFor((await follow(lake, stream.driver)).follower.lake, tables, { log: silentLogger });
  await expect(planner.between(1, 2, { net: true })).rejects.toThrow(/no column "crad"/);
  expect([stream.store.events, await dumpMirror(mirror.path)]).toEqual([[], {}]);
});

test('under a pattern, an exclusion that fits no column is a warning, and one of a field is refused', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run('CREATE TABLE t (id INT, address STRUCT(zip VARCHAR))');
  const excluding = (column: string) =>
    syncOnce(lake, memoryTarget().driver, { tables: [{ match: '*.*', excludeColumns: [column] }] });
  expect((await excluding('adress')).logs).toMatchObject([
    { level: 'warn', message: expect.stringContaining('adress') },
  ]);
  await expect(excluding('address.zip')).rejects.toMatchObject({ code: 'SETTINGS_INVALID' });
});

test("the general exclusions hold for a sink's own tables, and select none", async () => {
  const [lake, { path }] = [await TestLake.create('duckdb'), duckdbTarget()];
  await lake.run(PEOPLE, 'CREATE TABLE more AS FROM people');
  const general = [{ match: '*.*', exclude_columns: 'card' }];
  const sinks = { own: { type: 'duckdb' as const, path, tables: ['people'] } };
  const [{ driver, tables }] = defineSettings({ lake: lake.catalog, tables: general, sinks }).sinks;
  await syncOnce(lake, driver, { tables });
  expect(await dumpMirror(path)).toEqual({
    'main.people': { columns: ['id INTEGER', 'v INTEGER'], rows: expect.any(Array) },
  });
});
