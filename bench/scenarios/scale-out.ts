import { setTimeout as sleep } from 'node:timers/promises';
import { distant } from '../../test/services/distance.js';
import { query } from '../../test/services/postgres.js';
import { TestLake } from '../../test/support/lake.js';
import { until } from '../../test/support/wait.js';
import { report } from '../report.js';
import { newSink, startRun } from '../sinks.js';
import { orders, type Stage } from '../stage.js';

/** What many sinks, each with a table of its own, ask of the catalog: in one process, and spread over several. */
export async function scaleOut(stage: Stage) {
  const [count, watchedSeconds, commits] = [stage.size(50, 2), stage.size(20, 1), stage.size(10, 1)];
  for (const processes of [1, stage.size(10, 2)]) {
    const lake = await TestLake.create('postgres');
    const tables = Array.from({ length: count }, (_, index) => `orders_${index}`);
    for (const table of tables) await lake.run(`CREATE TABLE ${table} AS ${orders(0, 5)}`);
    const catalog = await distant(lake.catalog, 0);
    const sinks = await Promise.all(tables.map(() => newSink(stage, 'DuckDB')));
    const daemons = Array.from({ length: processes }, (_, process) => {
      const own = tables.flatMap((table, index) =>
        index % processes === process
          ? [[table, { ...sinks[index].settings, tables: [{ match: `main.${table}` }] }]]
          : [],
      );
      const settings = { tables: undefined, sinks: Object.fromEntries(own), memory_limit: `${own.length * 100}MB` };
      return startRun({ catalog: catalog.url }, [], { settings });
    });
    const caughtUp = async () => {
      const atHead = `SELECT FROM lakewake_offsets WHERE snapshot_id = ${await lake.head()}`;
      const look = () => query(lake.catalog.slice('postgres:'.length), atHead).catch(() => []);
      await until(async () => (await look()).length === count, 'all sinks');
    };
    await caughtUp();
    catalog.reset();
    await sleep(watchedSeconds * 1000);
    const idlePerSecond = catalog.roundTrips / watchedSeconds;

    catalog.reset();
    const startedMs = performance.now();
    for (let id = 5; id < 5 + commits; id++) {
      await lake.run(`INSERT INTO ${tables[id % count]} ${orders(id, id + 1)}`);
      await caughtUp();
    }
    const perCommit = (catalog.roundTrips - (idlePerSecond * (performance.now() - startedMs)) / 1000) / commits;
    const { mostOpen } = catalog;
    for (const daemon of daemons) await daemon.kill();
    for (const [index, sink] of sinks.entries()) await sink.assertArrived(lake, 0, tables[index]);
    report(
      `The catalog's load from ${count} sinks in ${processes === 1 ? 'one process' : `${processes} processes`}`,
      `${idlePerSecond.toFixed(0)} round trips a second when idle, and ${perCommit.toFixed(0)} for a commit; at most ${mostOpen} connections`,
    );
  }
}
