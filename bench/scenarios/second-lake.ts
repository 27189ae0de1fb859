import assert from 'node:assert';
import { ducklakeDriver } from '../../src/sinks/ducklake/index.js';
import { follow } from '../../test/support/follow.js';
import { mediansInTurn, seconds } from '../measure.js';
import { perSecond, report } from '../report.js';
import { KEYED } from '../sinks.js';
import { TestLake } from '../../test/support/lake.js';
import { lakeWithOrders, type Stage } from '../stage.js';

const TOTALS = 'SELECT count(*) AS n, sum(id) AS ids, sum(qty) AS qty FROM orders';

/** One commit of inserts into another lake, beside an INSERT … SELECT between two lakes. */
export async function secondLake(stage: Stage) {
  const rows = stage.size(2_000_000, 2000);
  const lake = await lakeWithOrders(rows);
  const deliver = async () => {
    const target = await TestLake.create('postgres');
    const driver = ducklakeDriver({ type: 'ducklake', catalog: target.catalog, baseFolder: '/' });
    const following = await follow(lake, driver, { tables: KEYED });
    await following.sync({ until: 1 });
    const time = await seconds(() => following.sync());
    await following.close();
    assert.deepEqual(await target.rows(TOTALS), await lake.rows(TOTALS));
    return time;
  };
  const insert = async () => {
    const target = await lakeWithOrders();
    await target.run(lake.attachSql.replace(' AS lake ', ' AS source '), 'DESCRIBE source.orders');
    return seconds(() => target.run('INSERT INTO orders FROM source.orders'));
  };
  const [own, bare] = await mediansInTurn(stage.size(5, 1), [deliver, insert]);
  report('Inserts, another lake', perSecond(rows, own), {
    other: `INSERT … SELECT: ${perSecond(rows, bare)}`,
    ratio: bare / own,
  });
}
