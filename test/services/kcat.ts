import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { until } from '../support/wait.js';
import { ensureProgram } from './packages.js';

export interface KafkaRecord {
  topic: string;
  partition: number;
  offset: number;
  key: string | null;
  /** Null for a tombstone. */
  value: string | null;
}

export async function kcat(brokers: string, args: string[], input?: string) {
  const program = await ensureProgram('kcat');
  const running = promisify(execFile)(program, ['-b', brokers, '-q', ...args], {
    maxBuffer: 2 ** 29,
    timeout: 120_000,
  });
  running.child.stdin?.on('error', () => undefined).end(input);
  return (await running).stdout;
}

/** The topics that start with a prefix, each with its partitions' leaders. */
export async function listTopics(brokers: string, prefix: string) {
  const { topics } = JSON.parse(await kcat(brokers, ['-L', '-J', '-m', '60'])) as {
    topics: { topic: string; partitions: { leader: number }[] }[];
  };
  const wanted = topics.filter(({ topic }) => topic.startsWith(prefix));
  return new Map(wanted.map(({ topic, partitions }) => [topic, partitions.map(({ leader }) => leader)]));
}

/** A topic's records so far, as librdkafka gives them with its checksums on. Partitions follow one another. */
export async function readTopic(brokers: string, topic: string, isolation = 'read_committed'): Promise<KafkaRecord[]> {
  const settings = [`isolation.level=${isolation}`, 'check.crcs=true', 'fetch.wait.max.ms=10'];
  const lines = await kcat(brokers, ['-C', '-e', '-J', '-t', topic, ...settings.flatMap((each) => ['-X', each])]);
  return lines
    .split('\n')
    .filter(Boolean)
    .map((line) => {
      const { partition, offset, key, payload } = JSON.parse(line);
      return { topic, partition, offset, key, value: payload };
    })
    .sort((a, b) => a.partition - b.partition || a.offset - b.offset);
}

/** A commit is answered a moment before consumers can see it. This waits until no transaction is open on a topic. */
async function settle(brokers: string, topic: string) {
  const partitions = (await listTopics(brokers, topic)).get(topic);
  if (!partitions) throw new Error(`There is no topic ${topic}.`);
  const queries = partitions.flatMap((_, partition) => ['-t', `${topic}:${partition}:-1`]);
  const ends = async (isolation: string) =>
    (await kcat(brokers, ['-Q', '-m', '60', ...queries, '-X', `isolation.level=${isolation}`]))
      .split('\n')
      .sort()
      .join();
  await until(async () => (await ends('read_uncommitted')) === (await ends('read_committed')), `${topic} to settle`);
}

/** A topic's committed records. Use it after a sink has finished. */
export async function readSettled(brokers: string, topic: string): Promise<KafkaRecord[]> {
  await settle(brokers, topic);
  return readTopic(brokers, topic);
}

/** As `readSettled`, for records that are not text. */
export async function readBytes(brokers: string, topic: string) {
  await settle(brokers, topic);
  const args = ['-b', brokers, '-q', '-C', '-e', '-t', topic, '-X', 'fetch.wait.max.ms=10', '-f', '%p %o %K %S\n%k%s'];
  const { stdout } = await promisify(execFile)(await ensureProgram('kcat'), args, {
    maxBuffer: 2 ** 29,
    encoding: 'buffer',
  });
  const records = [];
  for (let at = 0; at < stdout.length;) {
    const line = stdout.toString('latin1', at, (at = stdout.indexOf('\n', at) + 1));
    const [partition, offset, ...lengths] = line.split(' ').map(Number);
    const [key, value] = lengths.map((length) => (length < 0 ? null : stdout.subarray(at, (at += length))));
    records.push({ topic, partition, offset, key, value });
  }
  return records.sort((a, b) => a.partition - b.partition || a.offset - b.offset);
}
