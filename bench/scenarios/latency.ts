import { until } from '../../test/support/wait.js';
import { median, percentile } from '../measure.js';
import { measureDebeziumLatency } from '../peers/debezium.js';
import { measureLatency } from '../peers/topic.js';
import { report } from '../report.js';
import { newSink, startRun } from '../sinks.js';
import { lakeWithOrders, orders, type Stage } from '../stage.js';

const spread = (ms: number[]) => `${median(ms).toFixed(0)} ms; p99 ${percentile(ms, 0.99).toFixed(0)} ms`;

/** From a commit to a `read_committed` consumer. */
export async function latency(stage: Stage) {
  const [count, warmUp] = [stage.size(150, 2), stage.size(20, 1)];
  const lake = await lakeWithOrders(1);
  const sink = await newSink(stage, 'Kafka');
  const daemon = startRun(lake, [sink], { settings: { poll_interval: '20ms' } });
  await until(() => daemon.stderr.includes('Copied a table'), 'the first copy');
  const own = await measureLatency(stage.brokers, `${sink.settings.topic_prefix}.main.orders`, {
    count,
    warmUp,
    commit: (index) => lake.run(`INSERT INTO orders ${orders(index + 1, index + 2)}`),
  });
  await daemon.kill();
  await sink.assertArrived(lake, 1 + warmUp + count);
  const debezium = await measureDebeziumLatency(stage.brokers, { count, warmUp });
  report('Commit to consumer, Kafka', spread(own), {
    other: `Debezium's defaults: ${spread(debezium)}`,
    ratio: median(own) / median(debezium),
  });
}
