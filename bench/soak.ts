// Runs three sinks under a writer, and shows whether memory and open files stay flat. Linux only.
// npm run soak -- [MINUTES]
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { BUSY_TABLES, startBusyWriter } from '../test/operations/busy-writer.js';
import { pipelineOn } from '../test/operations/pipeline.js';
import { sharedKafka, uniquePrefix } from '../test/services/kafka.js';
import { sharedPostgres } from '../test/services/postgres.js';
import { beginRun } from '../test/services/shared.js';
import { TestLake } from '../test/support/lake.js';
import { until } from '../test/support/wait.js';

const SAMPLE_EVERY_MS = 5000;
const PERIODS = 5;
/** The most that the last period may exceed the second. The first is warm-up. */
const FLAT_RATIO = 1.15;
const WATCHED = {
  'resident MB': ['process_resident_memory_bytes', 1e6],
  'heap MB': ['nodejs_heap_size_used_bytes', 1e6],
  'open files': ['process_open_fds', 1],
} as const;

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function soak(minutes: number) {
  const lake = await TestLake.create('postgres');
  await lake.run(...BUSY_TABLES);
  const { start, cli } = pipelineOn(lake, {
    poll_interval: '200ms',
    http: { listen: '127.0.0.1:0' },
    tables: [{ match: '*.*', key: ['id'] }],
    sinks: {
      laptop: { type: 'duckdb', path: 'mirror.duckdb' },
      app: { type: 'postgres', url: await (await sharedPostgres()).createDatabase() },
      events: { type: 'kafka', brokers: await sharedKafka(), topic_prefix: uniquePrefix() },
    },
  });
  const daemon = start();
  try {
    await until(async () => (await daemon.get('/readyz')).status === 200, 'the daemon to be ready');
    const writer = startBusyWriter(lake, 1000);
    const periods: Record<string, number>[] = [];
    for (let period = 1; period <= PERIODS; period++) {
      const samples: Record<string, number>[] = [];
      for (const endMs = Date.now() + (minutes * 60_000) / PERIODS; Date.now() < endMs; await sleep(SAMPLE_EVERY_MS)) {
        samples.push(await daemon.metrics());
      }
      const medians = Object.entries(WATCHED).map(([title, [metric, unit]]) => [
        title,
        Math.round(median(samples.map((sample) => sample[metric])) / unit),
      ]);
      periods.push(Object.fromEntries(medians));
      console.log({ minute: (period * minutes) / PERIODS, commits: writer.rounds(), ...periods.at(-1) });
    }
    await writer.stop();
    await daemon.kill();
    const ratios = Object.keys(WATCHED).map((title) => [title, periods.at(-1)![title] / periods[1][title]] as const);
    for (const [title, ratio] of ratios) console.log(`${title}: last period / second = ${ratio.toFixed(2)}`);
    const verified = await cli('verify');
    console.log(verified.stdout);
    for (const line of daemon.logs()) if (line.level >= 40) console.log(line);
    return verified.code === 0 && ratios.every(([, ratio]) => ratio <= FLAT_RATIO);
  } finally {
    await daemon.kill('SIGKILL');
    lake.close();
  }
}

process.env.LAKEWAKE_TEST_BIN ??= resolve('dist/cli/bin.cjs');
const endRun = beginRun();
try {
  process.exitCode = (await soak(Number(process.argv[2] ?? 20))) ? 0 : 1;
} finally {
  await endRun();
}
