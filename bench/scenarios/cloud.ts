// The catalog, the sink and the object store are each a round trip of 30 ms away.
import assert from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { distant } from '../../test/services/distance.js';
import { query } from '../../test/services/postgres.js';
import { startS3 } from '../../test/services/s3.js';
import { closeAfterTest } from '../../test/support/cleanup.js';
import { TestLake } from '../../test/support/lake.js';
import { until } from '../../test/support/wait.js';
import { median, mediansInTurn, seconds } from '../measure.js';
import { millis, report } from '../report.js';
import { KEYED, newSink, open, SINK_KINDS, startRun, type BenchSink } from '../sinks.js';
import { lakeWithOrders, orders, ORDERS_COLUMNS, type Stage } from '../stage.js';

const ROUND_TRIP_MS = 30;

/** A lake and a new Postgres mirror, as lakewake reaches them from afar. */
async function fromAfar(stage: Stage, lake: TestLake) {
  const near = await newSink(stage, 'Postgres');
  const url = near.settings.url as string;
  const [catalog, mirror] = [await distant(lake.catalog, ROUND_TRIP_MS), await distant(url, ROUND_TRIP_MS)];
  const sink: BenchSink = { ...near, settings: { type: 'postgres', url: mirror.url } };
  /** The round trips that `work` takes, and its seconds. */
  const measure = async (work: () => Promise<unknown>) => {
    for (const server of [catalog, mirror]) server.reset();
    const took = await seconds(work);
    // What was sent and not waited for counts too.
    await sleep(2 * ROUND_TRIP_MS);
    return { took, catalog: catalog.roundTrips, sink: mirror.roundTrips };
  };
  return { lake: { catalog: catalog.url }, sink, url, measure };
}

const trips = ({ catalog, sink }: { catalog: number; sink: number }) =>
  `${catalog} catalog and ${sink} sink round trips`;

export async function distantCommit(stage: Stage) {
  const rounds = stage.size(7, 1);
  for (const place of ['inlined', 'in a file']) {
    for (const tables of [KEYED, undefined]) {
      const lake = await lakeWithOrders(1000);
      if (place !== 'inlined') await lake.run(`CALL lake.set_option('data_inlining_row_limit', 0)`);
      const far = await fromAfar(stage, lake);
      const following = await open(far.lake, far.sink, { tables });
      await following.sync();
      const commits = {
        insert: (id: number) => `INSERT INTO orders ${orders(1000 + id, 1001 + id)}`,
        update: (id: number) => `UPDATE orders SET qty = qty + 1 WHERE id = ${id}`,
        delete: (id: number) => `DELETE FROM orders WHERE id = ${100 + id}`,
      };
      for (const [op, sql] of Object.entries(commits)) {
        const steps = [];
        for (let round = 0; round <= rounds; round++) {
          await lake.run(sql(round));
          steps.push(await far.measure(() => following.follower.step()));
        }
        const of = (measure: 'took' | 'catalog' | 'sink') => median(steps.slice(1).map((step) => step[measure]));
        const work = `One ${op} ${place}, ${tables ? 'with' : 'without'} a key`;
        report(work, `${millis(of('took'))}; ${trips({ catalog: of('catalog'), sink: of('sink') })}`);
      }
      await following.close();
      await far.sink.assertArrived(lake, 0);
    }
  }
}

/** The built command, with default settings. */
export async function distantDaemon(stage: Stage) {
  const lake = await lakeWithOrders(1000);
  const far = await fromAfar(stage, lake);
  const runOnce = async () => {
    const { code, stderr } = await startRun(far.lake, [far.sink], { flags: ['--once'] }).exited;
    assert.equal(code, 0, stderr);
  };
  await runOnce();
  const idle = await far.measure(runOnce);
  report('`run --once` with nothing to do', `${idle.took.toFixed(1)} s; ${trips(idle)}`);

  const daemon = startRun(far.lake, [far.sink]);
  const waits = [];
  for (let id = 1000; id < 1000 + stage.size(32, 2); id++) {
    // So that commits fall anywhere between two polls.
    await sleep(200 + ((id * 73) % 200));
    await lake.run(`INSERT INTO orders ${orders(id, id + 1)}`);
    const committedMs = Date.now();
    await until(async () => (await query(far.url, `SELECT FROM orders WHERE id = ${id}`)).length, 'the row');
    const [{ committed_at }] = await query(far.url, 'SELECT committed_at FROM _lakewake.offsets');
    waits.push((committed_at - committedMs) / 1000);
  }
  await daemon.kill();
  await far.sink.assertArrived(lake, 0);
  report('From a commit to its row in the mirror, with `poll_interval: 200ms`', millis(median(waits.slice(1))));
}

/** A lake on S3, and what a reader far from it needs. */
async function lakeOnS3() {
  const s3 = await startS3();
  closeAfterTest(() => s3.close());
  const dataPath = `s3://${await s3.createBucket()}/lake/`;
  const lake = await TestLake.create('postgres', { dataPath, setUp: s3.createSecretSql });
  await lake.run(`CALL lake.set_option('data_inlining_row_limit', 0)`);
  const store = await distant(s3.directEndpoint, ROUND_TRIP_MS);
  /** Times the extension's own SELECT in a new DuckDB, without its start-up. */
  const timeSelect = async (catalog: string, select: string, settings = '') => {
    const reader = await TestLake.create('duckdb', {
      dataPath,
      setUp: s3.createSecretSql.replace(s3.directEndpoint, store.url),
    });
    await reader.run(
      `LOAD postgres_scanner; RESET threads; ${settings}`,
      `ATTACH 'ducklake:${catalog}' AS far (READ_ONLY)`,
      'USE far',
    );
    const took = await seconds(() => reader.run(select));
    reader.close();
    return took;
  };
  return { lake, timeSelect, secrets: [{ ...s3.secret, endpoint: store.url }] };
}

const readAll = (table: string) => `SELECT max(hash(COLUMNS(*))) FROM ${table}`;

export async function distantFiles(stage: Stage) {
  const commits = stage.size(500, 5);
  const { lake, secrets, timeSelect } = await lakeOnS3();
  await lake.run(`CREATE TABLE orders (${ORDERS_COLUMNS})`);
  const empty = await lake.head();
  for (let n = 0; n < commits; n++) await lake.run(`INSERT INTO orders ${orders(n * 100, n * 100 + 100)}`);
  const catalog = (await distant(lake.catalog, ROUND_TRIP_MS)).url;
  for (const kind of SINK_KINDS) {
    const [select, own] = await mediansInTurn(stage.size(3, 1), [
      () => timeSelect(lake.catalog, readAll('orders'), 'SET threads = 16; SET httpfs_connection_caching = true'),
      async () => {
        const sink = await newSink(stage, kind);
        const following = await open({ catalog }, sink, { lake: { secrets } });
        await following.sync({ until: empty });
        const took = await seconds(() => following.sync());
        await following.close();
        await sink.assertArrived(lake, commits * 100);
        return took;
      },
    ]);
    report(`Catching up on ${commits} one-file commits on S3, ${kind}`, millis(own), {
      other: `the extension's SELECT with 16 threads: ${millis(select)}`,
      ratio: own / select,
    });
  }
}

export async function distantTables(stage: Stage) {
  const { lake, secrets, timeSelect } = await lakeOnS3();
  const tables = Array.from({ length: stage.size(100, 3) }, (_, index) => `orders_${index}`);
  // From 50 rows to 5,000.
  for (const [n, name] of tables.entries()) await lake.run(`CREATE TABLE ${name} AS ${orders(0, 50 * (n + 1))}`);
  const far = await fromAfar(stage, lake);
  const select = await timeSelect(far.lake.catalog, tables.map(readAll).join(' UNION ALL '));
  const following = await open(far.lake, far.sink, { lake: { secrets } });
  const copy = await far.measure(() => following.sync());
  for (const name of tables) await far.sink.assertArrived(lake, 0, name);
  report(`First copy of ${tables.length} small tables on S3, Postgres`, `${millis(copy.took)}; ${trips(copy)}`, {
    other: `one SELECT over them: ${millis(select)}`,
    ratio: copy.took / select,
  });
}
