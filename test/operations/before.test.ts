import { expect, test } from 'vitest';
import { carryOut } from '../../src/admin/carry-out.js';
import { verify } from '../../src/admin/verify.js';
import { defineSettings, eventSink, run, withSink, type Change } from '../../src/index.js';
import { silentLogger } from '../../src/util/logger.js';
import { briefly, TestSink } from '../kafka/support.js';
import { TestLake } from '../support/lake.js';

const options = { log: silentLogger };

function collector() {
  const seen: Change[] = [];
  let stored: string | undefined;
  const destination = {
    cursor: async () => stored,
    async commit(changes: AsyncIterable<Change>, cursor: string) {
      for await (const change of changes) seen.push(change);
      stored = cursor;
    },
  };
  return { seen, destination };
}

test("a user's sink gets only the key, and a table without one stops before it gives a row away", async () => {
  const lake = await TestLake.create();
  await lake.run(
    `CREATE TABLE t AS SELECT 'old' AS v, 1::BIGINT AS id`,
    `UPDATE t SET v = 'new'`,
    'DELETE FROM t',
    'CREATE TABLE keyless AS SELECT 1 AS n',
    'DELETE FROM keyless',
  );
  const [one, other] = [collector(), collector()];
  const base = defineSettings({ lake: lake.catalog, tables: [{ match: '*', key: 'id' }] });
  const holding = { start: 'earliest', onTableError: 'hold' } as const;
  const first = withSink(base, 'one', eventSink(one.destination, { before: 'key' }), holding);
  const both = withSink(first, 'other', eventSink(other.destination), { ...holding, before: 'key' });
  await expect(run(both, { once: true })).rejects.toThrow(/KEY_MISSING/);
  for (const { seen } of [one, other]) {
    expect(seen.filter(({ before }) => before)).toMatchObject([{ op: 'u' }, { op: 'd', key: { id: 1n } }]);
    expect(seen.flatMap(({ before }) => before ?? [])).toEqual([{ id: 1n }, { id: 1n }]);
    expect(seen.flatMap(({ json }) => JSON.parse(json).before ?? [])).toEqual([{ id: 1 }, { id: 1 }]);
    expect(seen.filter(({ table }) => table === 'keyless')).toHaveLength(1);
  }
  expect(() => withSink(base, 'typo', eventSink(one.destination), { before: 'keys' as never })).toThrow(/full or key/);
});

test("a resync's deletes have only the key, and verify names a topic that is no longer fed", async () => {
  const [lake, kafka] = await Promise.all([TestLake.create(), TestSink.create()]);
  await lake.run(`CREATE TABLE t AS SELECT 1 AS id, 'secret' AS v`, 'CREATE TABLE u AS FROM t');
  const sink = { type: 'kafka', brokers: kafka.brokers, format: 'debezium-connect', before: 'key' } as const;
  const selecting = (match: string) =>
    defineSettings({ name: kafka.prefix, lake: lake.catalog, tables: [{ match, key: 'id' }], sinks: { sink } });
  await run(selecting('*'), { once: true });
  await lake.run('DELETE FROM t');
  const settings = selecting('t');
  await carryOut(settings, settings.sinks[0], { ...options, order: { command: 'resync' }, until: undefined });
  expect(briefly(await kafka.read('t'))).toEqual(['r 1/secret', 'd 1', expect.stringMatching(/^tombstone/)]);
  expect(await verify(settings, options)).toMatchObject([
    { ok: true, unselected: [{ table: 'main.u', kind: 'topic', place: kafka.topic('u') }] },
  ]);
});

test.each([
  [{ type: 'duckdb', path: 'm.duckdb', before: 'key' }, /before.*for streams only/],
  [{ type: 'postgres', retain: '90d' }, /retain.*needs mode: changelog/],
  [{ type: 'postgres', mode: 'changelog', retain: '0s' }, /retain.*from 1s/],
  [{ type: 'postgres', mode: 'changelog', adopt: true }, /adopt.*for mirrors only/],
] as const)('%j is refused', (sink, message) => {
  expect(() => defineSettings({ lake: 'lake.ducklake', sinks: { sink } })).toThrow(message);
});
