import { expect, test } from 'vitest';
import { pipelineOn } from '../operations/pipeline.js';
import { follow } from '../support/follow.js';
import { TestLake, withDuckdbFile } from '../support/lake.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';

const FLUSH = `CALL ducklake_flush_inlined_data('lake')`;

/** A type with three rising values whose text, where the type allows, does not rise. */
const RANKS: Record<string, string> = {
  INTEGER: '7, 30, 100',
  UINTEGER: '7, 30, 100',
  UBIGINT: '7, 30, 100',
  HUGEINT: '7, 30, 100',
  DOUBLE: '7, 30, 100',
  FLOAT: '7, 30, 100',
  'DECIMAL(9,2)': '7, 30, 100',
  VARCHAR: `'B', 'a', 'é'`,
  DATE: `'2020-01-01', '10000-01-01', '100000-01-01'`,
  TIMESTAMP: `'2020-01-01', '2021-01-01', '2022-01-01'`,
  INTERVAL: `'7 days', '30 days', '100 days'`,
  'INTEGER[]': '[7], [30], [100]',
};

test.for(['sqlite', 'postgres', 'duckdb'] as const)(
  'on %s, mirrors and streams warn of just those flushes that change rows',
  async (kind) => {
    const lake = await TestLake.create(kind);
    const orders = ['rank', 'rank DESC', 'part, "rank" NULLS FIRST'];
    const cases = Object.entries(RANKS).flatMap(([type, ranks]) => orders.map((order) => ({ type, ranks, order })));
    await lake.run('BEGIN');
    for (const [n, { type, order }] of cases.entries())
      await lake.run(`CREATE TABLE t${n} (id INT, part INT, rank ${type}); ALTER TABLE t${n} SET SORTED BY (${order})`);
    await lake.run('COMMIT', 'BEGIN');
    for (const [n, { type, ranks }] of cases.entries())
      await lake.run(`INSERT INTO t${n} SELECT unnest([1, 2, 3, 4]), 0, unnest([${ranks}, NULL]::${type}[])`);
    await lake.run('COMMIT', 'BEGIN');
    // A row that is deleted from the middle of three stays there in either order.
    for (const n of cases.keys()) await lake.run(`DELETE FROM t${n} WHERE id = ${n % 4 === 3 ? 2 : 1}`);
    await lake.run('COMMIT');
    const sinks = [await follow(lake, duckdbTarget().driver), await follow(lake, memoryTarget().driver)];
    for (const sink of sinks) await sink.sync();

    const before = await lake.dump();
    await lake.run(FLUSH);
    await lake.reopen();
    const after = await lake.dump();
    const changed = Object.keys(before).filter((name) => `${before[name].rows}` !== `${after[name].rows}`);
    expect(changed.length > 0).toBe(kind !== 'duckdb');
    for (const { sync, logs } of sinks) {
      await sync();
      const warned = logs.filter(({ message }) => message.startsWith("Maintenance changed the lake's rows"));
      expect(warned.map(({ table }) => table).sort()).toEqual(changed.sort());
    }
  },
);

async function damaged(order: string, type = 'UBIGINT') {
  const lake = await TestLake.create('sqlite-wal');
  const pipeline = pipelineOn(lake);
  await lake.run(
    `CREATE TABLE s (id INT, rank ${type})`,
    `ALTER TABLE s SET SORTED BY (${order})`,
    'INSERT INTO s VALUES (1, 7), (2, 30), (3, 100)',
    'DELETE FROM s WHERE id = 1',
  );
  await pipeline.ok('run', '--once');
  const good = await pipeline.dumpMirror();
  await lake.run(FLUSH);
  return { lake, good, ...pipeline };
}

test.for([
  ['rank', 'UBIGINT', 'Maintenance changed', /The lake is damaged, not the sink[^]*Mend the lake first/],
  // A flush may also round this type, which otherwise makes a mirror reconcile.
  ['rank', 'HUGEINT', 'Maintenance changed', /The lake is damaged, not the sink[^]*Mend the lake first/],
  ['coalesce(rank, rank)', 'UBIGINT', 'Maintenance may have changed', /The lake may be damaged[^]*which side is right/],
] as const)(
  'sorted by %s of the type %s, verify blames the lake, and --repair leaves the mirror alone',
  async ([order, type, warning, blame]) => {
    const { good, cli, dumpMirror } = await damaged(order, type);
    // The flush rewrites earlier snapshots too.
    expect((await cli('verify')).stdout).toMatch(blame);
    expect((await cli('run', '--once')).stderr).toContain(warning);
    const { code, stdout } = await cli('verify', '--repair');
    expect(code).toBe(1);
    expect(stdout).toMatch(blame);
    expect(stdout).toMatch(/lake .*"id":1[^]*sink .*"id":3/);
    expect(await dumpMirror()).toEqual(good);
  },
);

test('once the lake is mended, a mirror that differs is blamed and repaired again', async () => {
  const { lake, good, ok, cli, mirror, dumpMirror } = await damaged('rank');
  await lake.run('BEGIN; DELETE FROM s WHERE id = 1; INSERT INTO s VALUES (3, 100); COMMIT');
  await ok('run', '--once');
  await ok('verify');
  await withDuckdbFile(mirror, (db) => db.run('DELETE FROM s WHERE id = 2'), 'READ_WRITE');
  expect((await cli('verify')).stdout).not.toContain('damaged');
  await ok('verify', '--repair');
  expect(await dumpMirror()).toEqual(good);
});

test("a mirror's own edits are not blamed on a damaged lake", async () => {
  const { cli, mirror } = await damaged('rank');
  await withDuckdbFile(mirror, (db) => db.run('INSERT INTO s VALUES (9, 9)'), 'READ_WRITE');
  const { stdout } = await cli('verify');
  expect(stdout).toMatch(/But 1 of these rows differ for another reason[^]*which side is right/);
  expect(stdout).not.toContain('not the sink');
});
