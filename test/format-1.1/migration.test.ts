import { beforeAll, expect, test } from 'vitest';
import { mirrorTarget } from '../postgres/support/targets.js';
import { follow, syncOnce } from '../support/follow.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';
import {
  expectFollowed,
  expectMirror,
  expectVerified,
  installWriter,
  PYTHON_KINDS,
  pythonLake,
} from './python-lake.js';

beforeAll(async () => void (await installWriter()), 1_200_000);

test.for([...PYTHON_KINDS, 'sqlite-wal'] as const)(
  '%s: readers go on through a migration, which makes no snapshot',
  async (kind) => {
    const lake = await pythonLake(kind, { version: '1.0' });
    await expectFollowed(lake, [
      `make('main.a', note=VarcharType()); add('main.a', range(30)); add('main.a', [30, 31])`,
      `table('main.a').delete(col('id') == 30); migrate()`,
      `add('main.a', [32]); table('main.a').delete(col('id') == 31)`,
      `make('sales.europe.a'); add('sales.europe.a', [1])`,
    ]);
  },
);

test('a read of Postgres that a migration overtakes is tried again', async () => {
  const lake = await pythonLake('postgres', { version: '1.0' });
  await lake.run(`make('main.a'); add('main.a', [1, 2])`);
  const { catalog } = (await follow(lake, memoryTarget().driver)).follower.lake;
  let tries = 0;
  const rows = await catalog.read(async (view) => {
    const read = (query: string) => view.rows(query);
    const [{ value }] = await read(`SELECT value FROM ducklake_metadata WHERE key = 'version'`);
    if (tries++ === 0) await lake.run('migrate()');
    return read(`SELECT ${value === '1.0' ? 'row_id' : '_ducklake_row_id'} FROM ducklake_inlined_data_1_1`);
  });
  expect([tries, rows.length]).toEqual([2, 2]);
});

/** A lake in which a renamed field has lost its default of 7, as under DuckDB 1.5. */
async function lakeWithLostDefault() {
  const lake = await pythonLake('sqlite', { version: '1.0' });
  await lake.run(
    `make('main.a', s=struct(x=Int32Type())); add('main.a', range(20)); make('main.b'); add('main.b', range(20))`,
    `table('main.a').update_schema().add_column(('s', 'old'), Int32Type(), default=7).commit()`,
    `table('main.a').update_schema().rename_column(('s', 'old'), 'new').commit()`,
    `sql("UPDATE ducklake_column SET initial_default = NULL WHERE column_name = 'new'")`,
  );
  const firstRow = async () => (await lake.truth()).get('main.a')!.rows[0].s;
  expect(await firstRow()).toEqual({ x: 0, new: null });
  const migrate = async () => {
    await lake.run('migrate()');
    expect(await firstRow()).toEqual({ x: 0, new: 7 });
  };
  return { lake, migrate };
}

test('old rows that a migration gives a default reach mirrors, running or not, and a stream warns once', async () => {
  const { lake, migrate } = await lakeWithLostDefault();
  const [running, stopped, stream] = [duckdbTarget(), await mirrorTarget(), memoryTarget()];
  const readers = [await follow(lake, running.driver), await follow(lake, stream.driver)];
  for (const reader of readers) await reader.sync();
  await syncOnce(lake, stopped.driver);
  await migrate();
  const [{ batch }, ...more] = await readers[0].sync();
  expect([batch.kind === 'mirror' && batch.changes.map(({ table }) => table.name), more]).toEqual([['a'], []]);
  await expectMirror(running.path, await lake.truth());
  await syncOnce(lake, stopped.driver);
  await expectVerified(lake, stopped.driver, await lake.truth());
  await readers[1].sync();
  expect(readers[1].logs).toMatchObject([{ level: 'warn', table: 'main.a', columns: ['s'] }]);
  expect(stream.store.events).toHaveLength(40);
  expect(await syncOnce(lake, stream.driver)).toMatchObject({ logs: [], delivered: [] });
});

test('a half-delivered copy whose values a migration changed stops, and does not resume by guess', async () => {
  const { lake, migrate } = await lakeWithLostDefault();
  const stream = memoryTarget(10);
  stream.store.failAfter = 5;
  await expect(syncOnce(lake, stream.driver)).rejects.toThrow('Cut short');
  await migrate();
  await expect(syncOnce(lake, stream.driver)).rejects.toMatchObject({
    code: 'CHANGES_MISSING',
    context: { table: 'main.a' },
  });
  await syncOnce(lake, stream.driver, { command: { id: 'x', kind: 'resync', tables: ['main.a'] } });
  expect(stream.store.events).toHaveLength(5 + 40);
});
