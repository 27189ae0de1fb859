import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { verdicts } from '../format-1.1/python-lake.js';
import { lakewake } from '../support/cli.js';
import { syncOnce } from '../support/follow.js';
import { dumpMirror, TestLake } from '../support/lake.js';
import { scale } from '../support/scale.js';
import { testRandomHistories } from '../support/suites/property.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';

// DuckDB 1.5 writes one bare vector over a file's earlier deletes, dated at the newest.

const LOST_DATES = { code: 'DELETION_VECTORS', context: { table: 'main.a' } };
const CLEAN_UP = `CALL ducklake_cleanup_old_files('lake', cleanup_all => true)`;

/** Snapshots 1 and 2 each add a file of 100 rows. */
async function setUp(attach?: string) {
  const lake = await TestLake.create('sqlite-wal', { attach });
  await lake.run(
    `CALL lake.set_option('write_deletion_vectors', true)`,
    'CREATE TABLE a AS SELECT range AS id FROM range(100)',
    'INSERT INTO a FROM range(100, 200)',
  );
  const [mirror, stream] = [duckdbTarget(), memoryTarget()];
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver);
  /** `snapshot: first id-last id` for each snapshot's deletes. */
  const deletes = () => {
    const events = stream.store.events.filter(({ op }) => op === 'd');
    return [...new Set(events.map(({ source }) => source.snapshot_id))].map((id) => {
      const ids = events.filter(({ source }) => source.snapshot_id === id).map(({ before }) => Number(before!.id));
      return `${id}: ${ids.length} of ${Math.min(...ids)}-${Math.max(...ids)}`;
    });
  };
  return { lake, mirror, stream, deletes };
}

test.for([undefined, 'ENCRYPTED'])(
  'readers that see each vector date every delete, through restarts (%s)',
  async (attach) => {
    const { lake, mirror, stream, deletes } = await setUp(attach);
    for (const where of ['id < 20', 'id = 90', 'id < 45', 'id < 60 OR id BETWEEN 100 AND 119', 'id < 100']) {
      await lake.run(`DELETE FROM a WHERE ${where}`);
      for (const { driver } of [mirror, stream]) expect((await syncOnce(lake, driver)).logs).toEqual([]);
      await mirror.expectEqualTo(lake);
      expect(await verdicts(lake, mirror.driver)).toEqual({ 'main.a': 'equal' });
    }
    expect(deletes()).toEqual([
      '3: 20 of 0-19',
      '4: 1 of 90-90',
      '5: 25 of 20-44',
      '6: 35 of 45-119',
      '7: 39 of 60-99',
    ]);
  },
);

test('a stream that is behind goes on while no vector was replaced', async () => {
  const { lake, stream, deletes } = await setUp();
  await lake.run('DELETE FROM a WHERE id < 20', 'DELETE FROM a WHERE id >= 170');
  await syncOnce(lake, stream.driver);
  expect(deletes()).toEqual(['3: 20 of 0-19', '4: 30 of 170-199']);
});

test.for([
  ['all of a commit', 'id < 20'],
  ['part of a commit', 'id < 20 OR id >= 170'],
])('a stream stops where %s lost its date, until a resync, and a mirror goes on', async ([, where]) => {
  const { lake, mirror, stream, deletes } = await setUp();
  await lake.run(`DELETE FROM a WHERE ${where}`, 'DELETE FROM a WHERE id < 45');
  for (const until of [3, undefined])
    await expect(syncOnce(lake, stream.driver, { until })).rejects.toMatchObject(LOST_DATES);
  expect(deletes()).toEqual([]);
  await expect(syncOnce(lake, mirror.driver, { until: 3 })).rejects.toMatchObject(LOST_DATES);
  await syncOnce(lake, mirror.driver);
  await mirror.expectEqualTo(lake);
  for (const command of [
    ['diff', 'a', '3', '4'],
    ['diff', 'a', '2', '3'],
    ['tail', '--after', '3'],
    ['undo', '4'],
  ])
    expect((await lakewake([...command, '--lake', lake.catalog])).stderr, command.join(' ')).toContain(
      'DELETION_VECTORS',
    );
  expect(await lakewake(['diff', 'a', '2', '4', '--lake', lake.catalog])).toMatchObject({ code: 0 });

  const before = stream.store.events.length;
  await syncOnce(lake, stream.driver, { command: { id: 'x', kind: 'resync', tables: ['main.a'] } });
  await lake.run('DELETE FROM a WHERE id < 60');
  await syncOnce(lake, stream.driver);
  expect(stream.store.events.slice(before).filter(({ op }) => op === 'r')).toHaveLength(
    where.includes('OR') ? 125 : 155,
  );
  expect(deletes()).toEqual(['5: 15 of 45-59']);
});

test.for([
  ['cleanup has removed it', ['DELETE FROM a WHERE id < 45', CLEAN_UP]],
  ['the catalog lists a wrong path', ['BEGIN', 'DELETE FROM a WHERE id < 45', 'DELETE FROM a WHERE id < 70', 'COMMIT']],
] as const)('without the replaced vector, as when %s, a stream stops and a mirror reconciles', async ([, steps]) => {
  const { lake, mirror, stream } = await setUp();
  await lake.run('DELETE FROM a WHERE id < 20');
  for (const { driver } of [mirror, stream]) await syncOnce(lake, driver);
  await lake.run(...steps);
  await expect(syncOnce(lake, stream.driver)).rejects.toMatchObject(LOST_DATES);
  await syncOnce(lake, mirror.driver);
  await mirror.expectEqualTo(lake);
});

test('a new mirror whose first snapshot cannot be told starts at the newest', async () => {
  const { lake } = await setUp();
  await lake.run('DELETE FROM a WHERE id < 20', 'DELETE FROM a WHERE id < 45');
  await lake.run(`CALL ducklake_expire_snapshots('lake', versions => [0, 1, 2])`);
  const mirror = duckdbTarget();
  const { delivered } = await syncOnce(lake, mirror.driver, { start: 'earliest' });
  expect(delivered.map(({ batch }) => batch.to.snapshotId)).toEqual([4]);
  await mirror.expectEqualTo(lake);
});

test('a missing, cut or altered vector delivers nothing, and names the file', async () => {
  const { lake, mirror } = await setUp();
  const before = await lake.dump();
  await lake.run('DELETE FROM a WHERE id < 20');
  const folder = join(lake.folder, 'data/main/a');
  const path = join(
    folder,
    readdirSync(folder).find((name) => name.endsWith('.puffin'))!,
  );
  const whole = readFileSync(path);
  const altered = whole.map((byte, index) => (index === whole.length - 6 ? byte + 1 : byte));
  for (const bytes of [undefined, '', whole.subarray(0, -3), altered, 'PFA1 and no more']) {
    if (bytes === undefined) rmSync(path);
    else writeFileSync(path, bytes);
    const refusal = { code: 'FILE_UNREADABLE', message: expect.stringContaining(path) };
    await expect(syncOnce(lake, mirror.driver)).rejects.toMatchObject(refusal);
  }
  expect(await dumpMirror(mirror.path)).toEqual(before);
  writeFileSync(path, whole);
  await syncOnce(lake, mirror.driver);
  await mirror.expectEqualTo(lake);
});

test('a flush that carries a merged date into Parquet stops a stream that is behind, and not one that is live', async () => {
  const { lake, stream, deletes } = await setUp();
  const late = memoryTarget();
  await syncOnce(lake, late.driver);
  const flush = `CALL ducklake_flush_inlined_data('lake')`;
  for (const step of ['id < 20', 'id < 45', 'id = 90'].map((where) => `DELETE FROM a WHERE ${where}`).concat(flush)) {
    await lake.run(step);
    await syncOnce(lake, stream.driver);
  }
  await expect(syncOnce(lake, late.driver)).rejects.toMatchObject(LOST_DATES);
  await lake.run('DELETE FROM a WHERE id < 60');
  await syncOnce(lake, stream.driver);
  expect(deletes()).toEqual(['3: 20 of 0-19', '4: 25 of 20-44', '5: 1 of 90-90', '7: 15 of 45-59']);
});

test('a flush that loses no date stops no stream', async () => {
  const { lake, stream, deletes } = await setUp();
  await lake.run(
    'DELETE FROM a WHERE id < 20',
    'DELETE FROM a WHERE id = 90',
    `CALL ducklake_flush_inlined_data('lake')`,
  );
  await syncOnce(lake, stream.driver);
  expect(deletes()).toEqual(['3: 20 of 0-19', '4: 1 of 90-90']);
});

// A mirror must be exact. A stream must be exact for as long as it goes on.
testRandomHistories(
  { live: [memoryTarget, duckdbTarget], late: [memoryTarget, duckdbTarget] },
  { count: scale(2, 60), offset: 7000, vectors: true },
);
