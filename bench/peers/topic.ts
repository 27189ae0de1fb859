import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Cluster } from '../../src/sinks/kafka/client/cluster.js';
import { PartitionReader } from '../../src/sinks/kafka/client/partition-reader.js';
import { Topics } from '../../src/sinks/kafka/client/topics.js';
import { ensureProgram } from '../../test/services/packages.js';

/** Creates a topic of one partition. `endOffset` is cheap enough to poll while a producer is timed. */
export async function createTopic(brokers: string, name: string) {
  const cluster = await Cluster.connect(brokers.split(','), {}, new AbortController().signal);
  const topic = await new Topics(cluster, undefined).ensure({ name, partitions: 1, replicationFactor: 1, config: {} });
  const reader = new PartitionReader(cluster, topic, 0);
  return { endOffset: (): Promise<number> => reader.stableOffset(), close: (): void => cluster.close() };
}

async function startKcat(brokers: string, topic: string, args: string[]) {
  const settings = ['isolation.level=read_committed', 'check.crcs=true'].flatMap((each) => ['-X', each]);
  const command = ['-b', brokers, '-q', '-C', '-t', topic, ...settings, ...args];
  return spawn(await ensureProgram('kcat'), command, { stdio: ['ignore', 'pipe', 'inherit'] });
}

/** How many committed records a topic has, by kcat. */
export async function countRecords(brokers: string, topic: string): Promise<number> {
  const kcat = await startKcat(brokers, topic, ['-e', '-f', '.']);
  let count = 0;
  kcat.stdout.on('data', (dots: Buffer) => (count += dots.length));
  await once(kcat, 'close');
  return count;
}

/** A topic's committed records from an offset on, by kcat: each one's offset, a space and its value, which is one line. */
export async function readRecords(brokers: string, topic: string, offset: number): Promise<AsyncIterable<string>> {
  const kcat = await startKcat(brokers, topic, ['-e', '-o', String(offset), '-f', '%o %s\\n']);
  return createInterface({ input: kcat.stdout });
}

/**
 * The time from each of `count` commits to its record's arrival at a `read_committed` kcat, in milliseconds. `commit`
 * must add one record to the topic, and resolve once it has committed. `warmUp` commits go first, untimed.
 */
export async function measureLatency(
  brokers: string,
  topic: string,
  { count, warmUp, commit }: { count: number; warmUp: number; commit: (index: number) => Promise<unknown> },
): Promise<number[]> {
  const kcat = await startKcat(brokers, topic, ['-u', '-o', 'beginning', '-f', '%o\\n']);
  const lines = createInterface({ input: kcat.stdout });
  const arrivals: number[] = [];
  lines.on('line', () => arrivals.push(performance.now()));
  try {
    const earlier = await countRecords(brokers, topic);
    const latencies: number[] = [];
    for (let index = 0; index < warmUp + count; index++) {
      await commit(index);
      const committedAt = performance.now();
      while (arrivals.length <= earlier + index) await once(lines, 'line', { signal: AbortSignal.timeout(120_000) });
      latencies.push(arrivals[earlier + index] - committedAt);
      // A random pause, so that commits fall anywhere in a poller's interval.
      await new Promise((resolve) => setTimeout(resolve, Math.random() * 50));
    }
    return latencies.slice(warmUp);
  } finally {
    kcat.kill();
  }
}
