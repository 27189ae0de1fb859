import { copyFileSync, readdirSync, renameSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { run } from '../../../src/daemon/run.js';
import { explain } from '../../../src/errors/error.js';
import type { Sink, SinkContext, SinkDriver } from '../../../src/sinks/sink.js';
import type { Batch } from '../../../src/source/batch.js';
import { follow, settingsFor, syncOnce } from '../follow.js';
import { TestLake } from '../lake.js';
import type { MakeTarget, Target } from '../targets.js';
import { canonical, readTruth } from '../truth.js';

const tables = [{ match: '*.*', key: ['id'] }];

/** Asserts that the sink holds the lake's rows, each once. */
async function expectDelivered(target: Target, lake: TestLake) {
  if (!('events' in target)) return target.expectEqualTo(lake);
  const rows: string[] = [];
  for (const { before, after, source } of await target.events()) {
    if (before)
      expect(rows.splice(rows.indexOf(source.table + canonical(before)), 1)).toEqual([
        source.table + canonical(before),
      ]);
    if (after) rows.push(source.table + canonical(after));
  }
  const truth = [...(await readTruth(lake.connection))].flatMap(([name, table]) =>
    table.rows.map((row) => name.split('.')[1] + canonical(row)),
  );
  expect(rows.sort()).toEqual(truth.sort());
}

async function lakeWithRows() {
  const lake = await TestLake.create('duckdb');
  await lake.run(`CREATE TABLE a AS SELECT i::INT AS id, 0 AS v FROM range(50) r(i)`, `CREATE TABLE b AS FROM a`);
  return lake;
}

/** Adds a file to each table in one commit, and gives that of `b`. */
async function addFileToBoth(lake: TestLake) {
  const folder = join(lake.folder, 'data/main/b');
  const known = readdirSync(folder);
  await lake.run(
    'BEGIN',
    ...['a', 'b'].map((table) => `INSERT INTO ${table} SELECT i, 1 FROM range(50, 500) r(i)`),
    'COMMIT',
  );
  return join(
    folder,
    readdirSync(folder).find((name) => !known.includes(name))!,
  );
}

/** The same sink, told that table `b` gains another number of rows than its files hold. */
function miscounting(driver: SinkDriver, by: number) {
  const open = async (context: SinkContext): Promise<Sink> => {
    const sink: Sink = await driver.open(context);
    const apply = (batch: Batch) => {
      for (const piece of batch.kind === 'mirror' ? batch.changes : batch.parts) {
        if (piece.table.name !== 'b') continue;
        if ('rows' in piece) piece.rows = { ...piece.rows, added: piece.rows.added + by };
        else if ('rowCount' in piece) piece.rowCount += by;
      }
      return sink.apply(batch);
    };
    return { position: sink.position, apply, close: () => sink.close() };
  };
  return { ...driver, open } as SinkDriver;
}

/** What every sink promises on the `Sink` interface. */
export function testSinkContract(make: MakeTarget) {
  test('stores an offset on its first run, even on an empty lake', async () => {
    const [lake, target] = [await TestLake.create('duckdb'), await make()];
    const { position } = await syncOnce(lake, target.driver);
    expect(position?.snapshotId).toBe(0);
    expect((await follow(lake, target.driver)).follower.position).toEqual(position);
  });

  test('copies at one snapshot, and resumes from its own offset with no gap', async () => {
    const [lake, target] = [await lakeWithRows(), await make()];
    await lake.run('UPDATE a SET v = 1 WHERE id < 20', 'DELETE FROM b WHERE id = 3');
    const { position } = await syncOnce(lake, target.driver, { tables, until: 3 });
    expect(position?.snapshotId).toBe(3);
    await lake.run('INSERT INTO a VALUES (100, 1)', 'CREATE TABLE c AS FROM a', 'UPDATE a SET v = 2 WHERE id < 15');
    const again = await follow(lake, target.driver, { tables });
    expect(again.follower.position).toEqual(position);
    await again.sync();
    expect(await again.sync()).toEqual([]);
    await expectDelivered(target, lake);
  });

  test('fences the instance that opened it before', async () => {
    const [lake, target] = [await lakeWithRows(), await make()];
    const first = await follow(lake, target.driver, { tables });
    await first.sync();
    const second = await follow(lake, target.driver, { tables });
    await lake.run('UPDATE a SET v = 1 WHERE id < 20');
    await expect(first.sync()).rejects.toMatchObject({ code: 'FENCED' });
    await second.sync();
    await expectDelivered(target, lake);
  });

  test('refuses another pipeline and another lake, and its owner goes on', async () => {
    const [lake, other, target] = [await lakeWithRows(), await lakeWithRows(), await make()];
    await syncOnce(lake, target.driver, { tables });
    await expect(syncOnce(lake, target.driver, { tables, pipeline: 'another' })).rejects.toMatchObject({
      code: 'SINK_FOREIGN',
    });
    await expect(syncOnce(other, target.driver, { tables })).rejects.toMatchObject({ code: 'SINK_FOREIGN' });
    await lake.run('DELETE FROM a WHERE id < 20');
    await syncOnce(lake, target.driver, { tables });
    await expectDelivered(target, lake);
  });

  test.each(['missing', 'cut'])(
    'commits nothing of a batch with a %s file, and all of it once that is mended',
    async (damage) => {
      const [lake, target] = [await lakeWithRows(), await make()];
      const { position } = await syncOnce(lake, target.driver, { tables });
      const file = await addFileToBoth(lake);
      (damage === 'cut' ? copyFileSync : renameSync)(file, `${file}.kept`);
      if (damage === 'cut') truncateSync(file, statSync(file).size >> 1);

      const error = await syncOnce(lake, target.driver, { tables }).catch(explain);
      expect(error).toMatchObject({ code: 'FILE_UNREADABLE', message: expect.stringContaining(file) });
      renameSync(`${file}.kept`, file);
      const again = await follow(lake, target.driver, { tables });
      expect(again.follower.position).toEqual(position);
      await again.sync();
      await expectDelivered(target, lake);
    },
  );

  test.each(['its first copy', 'a later batch'])(
    'holds a table that fails in %s, delivers the others, and lets it catch up',
    async (when) => {
      const [lake, target] = [await lakeWithRows(), await make()];
      const runOnce = () => run(settingsFor(lake, target.driver, { tables, onTableError: 'hold' }), { once: true });
      if (when === 'a later batch') await runOnce();
      const file = await addFileToBoth(lake);
      renameSync(file, `${file}.kept`);
      await expect(runOnce()).rejects.toMatchObject({
        code: 'TABLE_HELD',
        message: expect.stringContaining('main.b (FILE_UNREADABLE)'),
      });
      await lake.run('UPDATE a SET v = 2 WHERE id < 30', 'INSERT INTO b VALUES (-1, 1)');
      await expect(runOnce()).rejects.toMatchObject({ code: 'TABLE_HELD' });

      const look = await follow(lake, target.driver, { tables });
      expect(look.follower.position).toMatchObject({
        snapshotId: 5,
        tables: [{ name: 'a', rows: 500 }],
        behind: [{ table: 'main.b', held: { code: 'FILE_UNREADABLE' } }],
      });
      expect(look.follower.position!.behind![0].position?.snapshotId).toBe(when === 'a later batch' ? 2 : undefined);
      await look.close();
      renameSync(`${file}.kept`, file);
      await runOnce();
      await expectDelivered(target, lake);
    },
  );

  test('follows new and renamed columns and tables, and counts what it delivers', async () => {
    const [lake, target] = [await lakeWithRows(), await make()];
    const counted = async () => {
      const { delivered } = await syncOnce(lake, target.driver, { tables });
      return delivered.flatMap(({ events }) => events.map(({ table, op, count }) => `${table} ${op} ${count}`)).sort();
    };
    expect(await counted()).toEqual(['main.a r 50', 'main.b r 50']);
    await lake.run(
      'BEGIN',
      'UPDATE a SET v = 1 WHERE id < 20',
      'DELETE FROM a WHERE id > 44',
      'INSERT INTO b VALUES (50, 0)',
      'COMMIT',
    );
    const ofA = 'events' in target ? ['main.a d 5', 'main.a u 20'] : ['main.a c 20', 'main.a d 25'];
    expect(await counted()).toEqual([...ofA, 'main.b c 1']);
    await lake.run(
      'DELETE FROM a',
      'ALTER TABLE a RENAME v TO w',
      'ALTER TABLE a ADD x INT',
      'INSERT INTO a VALUES (1, 2, 3)',
    );
    await lake.run('ALTER TABLE b RENAME TO c');
    await counted();
    await expectDelivered(target, lake);
  });

  test.for([
    ['a first copy', -1],
    ['a first copy', 1],
    ['a later batch', -1],
    ['a later batch', 1],
  ] as const)('commits nothing of %s whose rows differ from the plan by %i', async ([which, by]) => {
    const [lake, target] = [await lakeWithRows(), await make()];
    const position = which === 'a first copy' ? undefined : (await syncOnce(lake, target.driver, { tables })).position;
    await lake.run('INSERT INTO b SELECT i, 1 FROM range(50, 90) r(i)');
    await expect(syncOnce(lake, miscounting(target.driver, by), { tables })).rejects.toMatchObject({
      code: 'FILE_UNREADABLE',
      context: { table: 'main.b' },
    });
    const again = await follow(lake, target.driver, { tables });
    expect(again.follower.position).toEqual(position);
    await again.sync();
    await expectDelivered(target, lake);
  });
}
