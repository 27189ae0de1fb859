// These run the built command, and watch its process.
import assert from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TestLake } from '../../test/support/lake.js';
import { until } from '../../test/support/wait.js';
import { cpuSeconds, residentMb, seconds } from '../measure.js';
import { perSecond, report } from '../report.js';
import { newSink, SINK_KINDS, startRun, type BenchSink, type SinkKind } from '../sinks.js';
import { lakeWithOrders, orders, type Stage } from '../stage.js';

const WATCH_EVERY_MS = 50;

export async function runOnce(lake: TestLake, sink: BenchSink, memoryLimit = '1GB') {
  let [peakMb, log] = [0, ''];
  const took = await seconds(async () => {
    const running = startRun(lake, [sink], { flags: ['--once'], settings: { memory_limit: memoryLimit } });
    // A child stays listed until this process has reaped it, which also sets its exit code.
    while (running.child.exitCode === null && running.child.signalCode === null) {
      peakMb = Math.max(peakMb, residentMb(running.child.pid!, 'peak'));
      await sleep(WATCH_EVERY_MS);
    }
    const { code, stderr } = await running.exited;
    assert.equal(code, 0, stderr);
    log = stderr;
  });
  return { took, peakMb, log };
}

async function insertThenUpdate(stage: Stage, kind: SinkKind, rows: number) {
  const [lake, sink] = [await lakeWithOrders(), await newSink(stage, kind)];
  const { took: startUp } = await runOnce(lake, sink);
  await lake.run(`INSERT INTO orders ${orders(0, rows)}`);
  const inserts = await runOnce(lake, sink);
  await lake.run('UPDATE orders SET qty = qty + 1 WHERE id % 2 = 0');
  const updates = await runOnce(lake, sink);
  await sink.assertArrived(lake, rows * 1.5);
  return { startUp, inserts: { ...inserts, rows }, updates: { ...updates, rows: rows / 2 } };
}

/** Commits that are far larger than `memory_limit`, beside ones of a tenth their size. */
export async function hugeCommits(stage: Stage, kind: SinkKind) {
  const rows = stage.size(20_000_000, 2000);
  const [tenth, whole] = [await insertThenUpdate(stage, kind, rows / 10), await insertThenUpdate(stage, kind, rows)];
  report(`Start-up: a first \`run --once\` on an empty table, ${kind}`, `${whole.startUp.toFixed(1)} s`);
  for (const op of ['inserts', 'updates'] as const) {
    const [small, large] = [tenth[op], whole[op]];
    const work = `${large.rows.toLocaleString('en')} ${op} in one commit, ${kind}`;
    report(`${work}: peak memory`, `${large.peakMb.toFixed(0)} MB`, {
      other: '`memory_limit: 1GB`',
      ratio: large.peakMb / 1000,
    });
    report(`${work}: speed`, perSecond(large.rows, large.took), {
      other: `a tenth of the rows: ${perSecond(small.rows, small.took)}`,
      ratio: (10 * small.took) / large.took,
    });
  }
}

/** A daemon that has copied a table into three sinks, and has nothing more to do. */
export async function idle(stage: Stage) {
  const [lake, watchedSeconds] = [await lakeWithOrders(1000), stage.size(40, 1)];
  const sinks = await Promise.all(SINK_KINDS.map((kind) => newSink(stage, kind)));
  const daemon = startRun(lake, sinks);
  await until(() => daemon.stderr.match(/Copied a table/g)?.length === sinks.length, 'the first copies');
  await sleep(watchedSeconds * 500);
  const pid = daemon.child.pid!;
  const before = cpuSeconds(pid);
  await sleep(watchedSeconds * 1000);
  const [percent, mb] = [((cpuSeconds(pid) - before) / watchedSeconds) * 100, residentMb(pid, 'now')];
  await daemon.kill();
  for (const sink of sinks) await sink.assertArrived(lake, 1000);
  report('Idle with three sinks: memory', `${mb.toFixed(0)} MB`);
  report('Idle with three sinks: processor', `${percent.toFixed(1)}% of a core`);
}
