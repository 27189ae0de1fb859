import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { ident, literal } from '../../src/engine/sql.js';
import type { TableRule } from '../../src/shape/rules.js';
import { duckdbDriver } from '../../src/sinks/duckdb/index.js';
import { newDatabase } from '../postgres/support/database.js';
import { driverFor } from '../postgres/support/direct.js';
import { follow, syncOnce } from '../support/follow.js';
import { dumpMirror, scratchFolder, withDuckdbFile } from '../support/lake.js';
import { stepsOf, writersPython, type Step } from './writer.js';

// The first run installs the writers.
beforeAll(async () => void (await writersPython()), 1_200_000);

async function expectMirrored(path: string, { name, files }: Step) {
  expect(Object.keys(await dumpMirror(path)).sort(), name).toEqual(Object.keys(files).sort());
  await withDuckdbFile(path, async (connection) => {
    for (const [table, file] of Object.entries(files)) {
      const [mirrored, written] = [`FROM ${ident(...table.split('.'))}`, `FROM read_parquet(${literal(file)})`];
      const [got, wanted] = [await connection.run(mirrored), await connection.run(written)];
      expect(got.columnNames(), `${table} after ${name}`).toEqual(wanted.columnNames());
      const differences = `(${mirrored} EXCEPT ALL ${written}) UNION ALL (${written} EXCEPT ALL ${mirrored})`;
      expect((await connection.runAndReadAll(differences)).getRowsJson(), `${table} after ${name}`).toEqual([]);
    }
  });
}

/**
 * Follows a writer step by step with a mirror and a stream, then again from behind. Returns, for each step, how many
 * events of each kind each table gave.
 */
async function followWriter(
  script: string,
  {
    rules = [],
    onStep,
  }: { rules?: TableRule[]; onStep?: (step: Step, lake: { catalog: string }) => Promise<void> } = {},
) {
  const folder = scratchFolder();
  const lake = { catalog: `sqlite:${join(folder, 'lake.sqlite')}` };
  const tables = [{ match: '*.*', key: ['id'] }, ...rules];
  const database = await newDatabase();
  const logs: { level: string; message: string }[] = [];
  const mirror = async (file: string, until?: number) => {
    const result = await syncOnce(lake, duckdbDriver({ type: 'duckdb', path: file }, { baseFolder: folder }), {
      tables,
      until,
    });
    logs.push(...result.logs);
    return result.position!.snapshotId;
  };
  const openStream = (sinkName: string) =>
    follow(lake, driverFor({ url: database.url, mode: 'changelog', changelog_table: sinkName }), {
      tables,
      sinkName,
      start: 'earliest',
    });

  const events: Record<string, Record<string, number>> = {};
  const steps: (Step & { snapshotId: number })[] = [];
  let live: Awaited<ReturnType<typeof openStream>> | undefined;
  for await (const step of stepsOf(script, folder)) {
    steps.push({ ...step, snapshotId: await mirror('live.duckdb') });
    await expectMirrored(join(folder, 'live.duckdb'), step);
    live ??= await openStream('live');
    const counts: Record<string, number> = (events[step.name] = {});
    for (const { table, op, count } of (await live.sync()).flatMap((delivered) => delivered.events)) {
      counts[`${table} ${op}`] = (counts[`${table} ${op}`] ?? 0) + count;
    }
    await onStep?.(step, lake);
  }

  for (const step of [steps[0], steps[steps.length >> 1], steps.at(-1)!]) {
    await mirror('late.duckdb', step.snapshotId);
    await expectMirrored(join(folder, 'late.duckdb'), step);
  }
  await mirror('copy.duckdb');
  await expectMirrored(join(folder, 'copy.duckdb'), steps.at(-1)!);
  const late = await openStream('late');
  await late.sync();
  const logged = (name: string) =>
    database.contents(`(SELECT snapshot_id, table_name, op, before, after FROM ${name})`);
  expect(await logged('late')).toEqual(await logged('live'));
  // A mirror that mended itself would hide a wrong reading.
  expect([...logs, ...live!.logs, ...late.logs].filter(({ level }) => level !== 'info')).toEqual([]);
  return { events, logs };
}

test('dbt: a rebuild gives only the rows that differ, and Postgres keeps what was built on the table', async () => {
  const app = await newDatabase();
  const { events, logs } = await followWriter('with_dbt.py', {
    async onStep({ name }, lake) {
      await syncOnce(lake, driverFor({ url: app.url }), { tables: [{ match: '*.*', key: ['id'] }] });
      if (name !== 'build') return;
      await app.rows(`CREATE VIEW totals AS SELECT count(*)::int FROM rebuilt; GRANT SELECT ON rebuilt TO PUBLIC;
        CREATE INDEX by_customer ON rebuilt (customer); CREATE TABLE versions AS SELECT id, xmin::text AS made FROM rebuilt`);
    },
  });
  expect(events.rebuild).toEqual({
    'main.rebuilt d': 5,
    'main.rebuilt u': 10,
    'main.rebuilt c': 20,
    'main.merged u': 10,
    'main.merged c': 20,
    'main.replaced_by_key u': 10,
    'main.replaced_by_key c': 20,
  });
  expect(events['full-refresh']).toEqual({ 'main.merged d': 5, 'main.replaced_by_key d': 5 });
  expect(logs.filter(({ message }) => /Dropping/.test(message))).toEqual([]);
  expect(
    await app.rows(`SELECT (TABLE totals) AS total, has_table_privilege('public', 'rebuilt', 'SELECT') AS granted,
      to_regclass('by_customer')::text AS index,
      (SELECT count(*)::int FROM rebuilt r JOIN versions v ON v.id = r.id AND made = r.xmin::text) AS untouched`),
  ).toEqual([{ total: 1015, granted: true, index: 'by_customer', untouched: 985 }]);
});

test('dlt: append, replace and merge arrive, and its own tables are skipped aloud', async () => {
  const { events, logs } = await followWriter('with_dlt.py', { rules: [{ match: '*_staging.*', skip: true }] });
  expect(events.overlapping).toMatchObject({ 'shop.appended c': 100, 'shop.replaced d': 100, 'shop.replaced c': 100 });
  expect(JSON.stringify(logs)).toContain('_dlt_loads');
});

test('ducklake-dataframe: every write gives its true difference', async () => {
  const { events } = await followWriter('with_dataframe.py');
  expect(events).toEqual({
    create: { 'main.orders c': 100 },
    append: { 'main.orders c': 100 },
    delete: { 'main.orders d': 10 },
    'delete-again': { 'main.orders d': 10 },
    'inlined-delete': { 'main.orders d': 1 },
    'delete-after-inlined': { 'main.orders d': 19 },
    update: { 'main.orders u': 5 },
    'inlined-insert': { 'main.orders c': 2 },
    'inlined-insert-again': { 'main.orders c': 1 },
    merge: { 'main.orders u': 2, 'main.orders c': 1 },
    overwrite: { 'main.orders d': 111 },
    'delete-after-overwrite': { 'main.orders d': 1 },
    columns: {},
    rewrite: { 'main.orders d': 1 },
    rename: { 'main.orders d': 51, 'main.sales c': 51 },
  });
});

test('ducklake-sdk: every write gives its true difference', async () => {
  const { events } = await followWriter('with_sdk.py');
  expect(events).toEqual({
    file: { 'main.orders c': 100 },
    inlined: { 'main.orders c': 2 },
    'no-rows': {},
    transaction: { 'main.orders c': 100 },
    columns: { 'main.orders c': 1 },
    // The old rows have columns that the new table lacks.
    replace: { 'main.orders d': 203, 'main.orders c': 97 },
  });
});
