import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { startKafka } from '../services/kafka.js';
import { readSettled } from '../services/kcat.js';
import { query, startPostgres } from '../services/postgres.js';
import { closeAfterTest } from '../support/cleanup.js';
import { TestLake } from '../support/lake.js';
import { scale } from '../support/scale.js';
import { until } from '../support/wait.js';
import { BUSY_TABLES, startBusyWriter } from './busy-writer.js';
import { catalogUrl, pipelineOn } from './pipeline.js';

const LEASE_MS = 2000;
const RECOVERY_LIMIT_MS = 300_000;

/** The rows that a topic's events add up to. A lost or doubled event fails on the way, or changes the sum. */
async function replay(brokers: string, topic: string) {
  const rows: string[] = [];
  for (const { value } of await readSettled(brokers, topic)) {
    const { before, after } = JSON.parse(value ?? '{}');
    if (before) {
      const index = rows.indexOf(JSON.stringify(before));
      expect(index, `the row before ${value}`).not.toBe(-1);
      rows.splice(index, 1);
    }
    if (after) rows.push(JSON.stringify(after));
  }
  return rows.sort();
}

test(
  'three sinks come through kills, freezes, restarts, rivals, holds and reloads equal to the lake',
  { timeout: scale(900_000, 7_200_000) },
  async () => {
    const [catalogServer, appServer, kafka] = await Promise.all([startPostgres(), startPostgres(), startKafka()]);
    closeAfterTest(() => Promise.all([catalogServer.close(), appServer.close(), kafka.close()]));
    vi.stubEnv('LAKEWAKE_TEST_POSTGRES_URL', catalogServer.url);
    const lake = await TestLake.create('postgres');
    vi.unstubAllEnvs();
    await lake.run(...BUSY_TABLES);
    const holding = { on_table_error: 'hold' };
    const sinks = {
      laptop: { type: 'duckdb', path: 'mirror.duckdb', ...holding },
      app: { type: 'postgres', url: appServer.url, ...holding },
      events: { type: 'kafka', brokers: kafka.brokers, partitions: 2, ...holding },
    };
    const { start, ok, dumpMirror, configure } = pipelineOn(lake, {
      lease: `${LEASE_MS}ms`,
      tables: [{ match: '*.*', key: ['id'] }],
      sinks,
    });

    const started: ReturnType<typeof start>[] = [];
    const launch = () => started[started.push(start()) - 1];
    let daemon = launch();
    let writer: ReturnType<typeof startBusyWriter> | undefined = undefined;
    let isHolding = false;
    const records = async () =>
      (await query(catalogUrl(lake), 'SELECT record FROM lakewake_offsets').catch(() => [])).map(({ record }) =>
        JSON.parse(record),
      );
    const allPass = async (snapshot: number) =>
      until(
        async () => {
          writer?.rounds();
          const now = await records();
          if (now.some(({ state }) => state === 'stopped')) throw new Error(`A sink stopped: ${JSON.stringify(now)}`);
          if (!isHolding && now.some(({ behind }) => behind))
            throw new Error(`A table is held: ${JSON.stringify(now)}`);
          return now.filter(({ snapshot_id }) => snapshot_id >= snapshot).length === 3;
        },
        `every sink to reach snapshot ${snapshot}`,
        RECOVERY_LIMIT_MS,
      ).catch((error) => {
        throw new Error(`${error.message}\n${daemon.stderr.slice(-5000)}`);
      });
    const newest = async () =>
      Number((await query(catalogUrl(lake), 'SELECT max(snapshot_id) FROM ducklake_snapshot'))[0].max);
    /** Runs an outage, and waits until the daemon has met it. */
    const outage = async (sink: string, stop: () => Promise<unknown>, restart: () => Promise<unknown>) => {
      const seen = daemon.logs().length;
      await stop();
      const met = () =>
        daemon
          .logs()
          .slice(seen)
          .some((line) => line.sink === sink && /Retrying/.test(line.msg));
      await until(met, `${sink} to fail`, RECOVERY_LIMIT_MS);
      await restart();
    };
    const takenFrom = ({ child }: typeof daemon) =>
      until(async () => (await records()).every(({ lease }) => lease && lease.holder.pid !== child.pid), 'a takeover');
    await allPass(await newest());
    writer = startBusyWriter(lake, 150);
    closeAfterTest(() => writer.stop());

    const reload = async (settings: object) => {
      const opened = () => daemon.logs().filter(({ msg }) => /^Following/.test(msg)).length;
      await until(() => opened() >= 3, 'the daemon to run every sink');
      const before = opened();
      configure(settings);
      daemon.child.kill('SIGHUP');
      await until(() => opened() >= before + 3, 'the reload');
    };
    const untilHeld = (count: number) =>
      until(async () => (await records()).filter(({ behind }) => behind).length === count, `${count} holds`);

    const faults = {
      /** `orders` is held through a crash: in Postgres by a constraint, and in Kafka by a changed key. */
      async holdAndReload() {
        isHolding = true;
        await query(appServer.url, 'ALTER TABLE orders ADD CONSTRAINT refuses CHECK (false) NOT VALID');
        const tables = [
          { match: '*.*', key: ['id'] },
          { match: 'orders', key: ['id', 'version'] },
        ];
        await reload({ sinks: { ...sinks, events: { ...sinks.events, tables } } });
        await untilHeld(2);
        await faults.kill();
        await allPass((await newest()) + 3);
        await query(appServer.url, 'ALTER TABLE orders DROP CONSTRAINT refuses');
        await reload({});
        await untilHeld(0);
        isHolding = false;
      },
      async kill() {
        expect((await daemon.kill('SIGKILL')).signal).toBe('SIGKILL');
        daemon = launch();
      },
      /** The frozen instance wakes with its batches in hand, and runs beside its heir before it is killed. */
      async freeze() {
        const frozen = daemon;
        frozen.child.kill('SIGSTOP');
        daemon = launch();
        await takenFrom(frozen);
        await sleep(Math.random() * LEASE_MS);
        frozen.child.kill('SIGCONT');
        await allPass((await newest()) + 1);
        expect((await frozen.kill('SIGKILL')).signal).toBe('SIGKILL');
      },
      async rival() {
        const first = daemon;
        daemon = launch();
        await daemon.logged(/^Standing by|^Following/);
        expect((await first.kill('SIGTERM')).code).toBe(0);
      },
      crashOfPostgres: () =>
        outage(
          'app',
          () => appServer.stop('immediate'),
          () => appServer.start(),
        ),
      async crashOfCatalog() {
        await writer.stop();
        await outage(
          'laptop',
          () => catalogServer.stop('immediate'),
          () => catalogServer.start(),
        );
        await lake.reopen();
        writer.start();
      },
      crashOfKafka: () =>
        outage(
          'events',
          () => kafka.nodes[0].stop('SIGKILL'),
          () => kafka.nodes[0].start(),
        ),
    };
    const { kill, freeze, rival, crashOfPostgres, crashOfCatalog, crashOfKafka, holdAndReload } = faults;
    const order = [kill, freeze, crashOfPostgres, rival, crashOfCatalog, crashOfKafka, holdAndReload];
    order.push(
      ...[kill, kill, freeze, kill, rival, kill, freeze, kill, kill, crashOfPostgres, kill, freeze, kill, rival],
    );
    for (let dealt = 0; dealt < scale(7, 100); dealt++) {
      // This only chooses where in a batch the fault lands.
      await sleep(Math.random() * 300);
      await order[dealt % order.length]();
      await allPass((await newest()) + 1);
    }

    await until(() => writer.rounds() > 30, 'every kind of maintenance');
    await ok('verify');
    await writer.stop();
    await allPass(await newest());
    expect((await daemon.kill()).code).toBe(0);
    expect((await ok('verify')).match(/: equal/g)).toHaveLength(5);
    expect(await dumpMirror()).toEqual(await lake.dump());
    for (const table of ['orders', 'clicks']) {
      const rows = await lake.rows(`SELECT to_json(t)::VARCHAR AS json FROM ${table} t`);
      expect(await replay(kafka.brokers, `shop.main.${table}`)).toEqual(rows.map(({ json }) => json).sort());
    }
    // A mirror that had been wrong could have repaired itself before anyone looked.
    const repairs = started.flatMap((each) => each.logs()).filter(({ level, reason }) => level >= 40 && reason);
    expect(repairs).toEqual([]);
    expect(Number((await lake.rows('SELECT min(snapshot_id) AS id FROM lake.snapshots()'))[0].id)).toBeGreaterThan(0);
  },
);
