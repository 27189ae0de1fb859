import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { startQuack } from '../services/quack.js';
import { follow, syncOnce } from '../support/follow.js';
import { TestLake, withDuckdbFile } from '../support/lake.js';
import { duckdbTarget } from '../support/targets.js';
import { expectMirror, expectVerified, installWriter, pythonLake, startPython, verdicts } from './python-lake.js';

beforeAll(async () => void (await installWriter()), 1_200_000);

/** Has DuckDB 2.0 write a database anew, in a storage version. */
async function rewrite(path: string, storage: string) {
  const sql = `ATTACH '${path}' AS a; ATTACH '${path}.new' AS b (STORAGE_VERSION '${storage}'); COPY FROM DATABASE a TO b`;
  await (
    await startPython()
  )(`run_in_duckdb("${sql}")`);
  renameSync(`${path}.new`, path);
}

test('a 1.1 catalog in a file of DuckDB 2.0 is followed, with its own types inlined', async () => {
  const [source, mirror] = [await pythonLake(), duckdbTarget()];
  const lake = { catalog: join(source.folder, 'lake.ducklake') };
  const commit = (code: string) =>
    source.run(code, `export_catalog('${source.folder}/lake.sqlite', '${lake.catalog}')`);
  await commit(`make('sales.europe.a', n=NullType(), t=TimeNsType(), z=TimestampTzNsType(), doc=VariantType())`);
  await expect(withDuckdbFile(lake.catalog, async () => {})).rejects.toThrow('newer version');
  const following = await follow(lake, mirror.driver);
  for (const code of [
    `add('sales.europe.a', range(8))`,
    `lake.set_option('write_deletion_vectors', True); make('main.b'); add('main.b', range(50))`,
    `table('main.b').delete(col('id') < 20); table('sales.europe.a').delete(col('id') == 1)`,
  ]) {
    await commit(code);
    await following.sync();
    await expectMirror(mirror.path, await source.truth());
  }
  await expectVerified(lake, mirror.driver, await source.truth());
});

test('a 1.1 catalog behind Quack is followed', async () => {
  const [source, mirror] = [await pythonLake(), duckdbTarget()];
  const file = join(source.folder, 'lake.duckdb');
  await source.run(
    `make('sales.europe.a', doc=VariantType()); add('sales.europe.a', range(8)); make('main.b'); add('main.b', range(50))`,
    `table('main.b').delete(col('id') < 2); export_catalog('${source.folder}/lake.sqlite', '${file}', 'v1.5.0')`,
  );
  const lake = { catalog: (await startQuack(file)).uri };
  await syncOnce(lake, mirror.driver, { start: 'earliest' });
  await expectMirror(mirror.path, await source.truth());
  await expectVerified(lake, mirror.driver, await source.truth());
});

test('a 1.0 catalog that DuckDB 2.0 rewrites under a reader is followed, with a commit still in its log', async () => {
  const [lake, mirror] = [await TestLake.create('duckdb'), duckdbTarget()];
  await lake.run(
    `CREATE TABLE a (id INT, zero DOUBLE, s STRUCT("NULL" INT, TIMESTAMPTZ_NS TEXT))`,
    'INSERT INTO a (id) VALUES (0)',
  );
  const following = await follow(lake, mirror.driver);
  await following.sync();
  await lake.run(`INSERT INTO a VALUES (1, '-0.0', row(1, 'x')), (2, 1.5, NULL)`);
  const truth = await lake.dump();
  lake.close();
  await rewrite(lake.catalog, 'latest');
  await following.sync();
  await mirror.expectEqualTo({ dump: async () => truth } as TestLake);
  expect(await verdicts(lake, mirror.driver)).toEqual({ 'main.a': 'equal' });

  const python = await startPython();
  await python(
    `import duckdb; writer = duckdb.connect('${lake.catalog}')`,
    `writer.execute("INSERT INTO ducklake_snapshot SELECT * REPLACE (4 AS snapshot_id) FROM ducklake_snapshot WHERE snapshot_id = 3")`,
  );
  expect(await following.follower.lake.head()).toMatchObject({ id: 4 });
});

test('a mirror that DuckDB 2.0 rewrote has its own error, and goes on from its offset once written back', async () => {
  const [lake, mirror] = [await TestLake.create(), duckdbTarget()];
  await lake.run('CREATE TABLE a AS FROM range(50)');
  await syncOnce(lake, mirror.driver);
  await lake.run('DELETE FROM a WHERE range = 1');
  await rewrite(mirror.path, 'latest');
  const refusal = {
    code: 'MIRROR_FORMAT_NEWER',
    policy: 'stop',
    remedy: expect.stringContaining("STORAGE_VERSION 'v1.5.0'"),
  };
  await expect(syncOnce(lake, mirror.driver)).rejects.toMatchObject(refusal);
  await expect(verdicts(lake, mirror.driver)).rejects.toMatchObject(refusal);
  await rewrite(mirror.path, 'v1.5.0');
  const { delivered } = await syncOnce(lake, mirror.driver);
  expect(delivered).toMatchObject([{ batch: { from: { snapshotId: 1 } } }]);
  await mirror.expectEqualTo(lake);
});
