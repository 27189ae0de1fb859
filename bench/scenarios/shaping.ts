import assert from 'node:assert';
import type { TableRule } from '../../src/shape/rules.js';
import { mediansInTurn, seconds } from '../measure.js';
import { millis, perSecond, report } from '../report.js';
import { newSink, open, type SinkKind } from '../sinks.js';
import { TestLake } from '../../test/support/lake.js';
import { orders, type Stage } from '../stage.js';

/** First copies of a table with 100 partitions: whole, with a filter that keeps one, and with one column hashed. */
export async function shaping(stage: Stage, kind: SinkKind) {
  const rows = stage.size(4_000_000, 2000);
  const lake = await TestLake.create('postgres');
  const tenants = `SELECT *, (id % 100)::INT AS tenant, 'user' || id || '@example.org' AS email FROM (${orders(0, rows)})`;
  await lake.run(
    `CREATE TABLE orders AS ${tenants} LIMIT 0`,
    'ALTER TABLE orders SET PARTITIONED BY (tenant)',
    `INSERT INTO orders ${tenants}`,
  );
  const copy = (shape: Partial<TableRule>, kept: number) => async () => {
    const sink = await newSink(stage, kind);
    const following = await open(lake, sink, { tables: [{ match: 'orders', key: ['id'], ...shape }] });
    const time = await seconds(() => following.sync());
    const [state] = following.follower.position!.tables;
    await following.close();
    assert.equal(state.shownRows ?? state.rows, kept);
    await sink.assertArrived(lake, kept, 'orders', shape.where);
    return time;
  };
  const [whole, filtered, hashed] = await mediansInTurn(kind === 'DuckDB' ? stage.size(3, 1) : 1, [
    copy({}, rows),
    copy({ where: 'tenant = 7' }, rows / 100),
    copy({ mask: { email: 'hash' }, maskKey: 'a key for the benchmark' }, rows),
  ]);
  report(`Copy of 1%, ${kind}`, millis(filtered), { other: `the whole: ${millis(whole)}`, ratio: filtered / whole });
  const other = `without: ${perSecond(rows, whole)}`;
  report(`Copy with a hash, ${kind}`, perSecond(rows, hashed), { other, ratio: whole / hashed });
}
