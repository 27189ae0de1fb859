import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { classPath, java, LIGHT_JVM, properties } from './maven.js';
import { freePort } from './ports.js';
import { startServer } from './server-process.js';
import { once, runFolder } from './shared.js';

export interface KafkaOptions {
  /** How many brokers. The first is also the controller. */
  size?: number;
  /** For a single broker: listeners beside the plain one, by name. Clients are sent to `advertisedPort` if it is set. */
  listeners?: Record<string, { protocol: string; port: number; advertisedPort?: number }>;
  /** Broker settings, over the defaults. */
  settings?: Record<string, string | number | boolean>;
  /** More arguments for Kafka's storage tool, such as `--add-scram`. */
  formatArgs?: string[];
  jvmArgs?: string[];
  /** A full JVM with a larger heap, for benchmarks. */
  isFast?: boolean;
}

/** One broker of a private cluster. */
export class Broker {
  readonly address: string;
  readonly #launch: () => ReturnType<typeof startServer>;
  #stop: Awaited<ReturnType<typeof startServer>> | undefined;

  constructor(address: string, launch: () => ReturnType<typeof startServer>) {
    this.address = address;
    this.#launch = launch;
  }

  async start() {
    this.#stop ??= await this.#launch();
  }

  /** SIGTERM hands the broker's partitions over first; SIGKILL is a crash. */
  async stop(signal: 'SIGTERM' | 'SIGKILL' = 'SIGKILL') {
    await this.#stop?.(signal);
    this.#stop = undefined;
  }
}

/** Starts a private Kafka cluster on free loopback ports. Broker `n` has the node id `n + 1`. */
export async function startKafka(options: KafkaOptions = {}) {
  const { size = 1, listeners = {}, settings = {}, formatArgs = [], jvmArgs = [], isFast = false } = options;
  const program = await java();
  const jvm = [...(isFast ? ['-Xmx1g'] : ['-Xmx512m', ...LIGHT_JVM]), ...jvmArgs, '-cp', await classPath('kafka')];
  const folder = mkdtempSync(join(runFolder(), 'kafka-'));
  const controller = `127.0.0.1:${await freePort()}`;
  const clusterId = `A${randomBytes(16).toString('base64url').slice(1)}`;
  const more = Object.entries(listeners);
  const protocols = [
    'PLAINTEXT:PLAINTEXT',
    'CONTROLLER:PLAINTEXT',
    ...more.map(([name, it]) => `${name}:${it.protocol}`),
  ];

  const prepare = async (nodeId: number) => {
    const address = `127.0.0.1:${await freePort()}`;
    const bound = [`PLAINTEXT://${address}`, ...more.map(([name, it]) => `${name}://127.0.0.1:${it.port}`)];
    const advertised = [bound[0], ...more.map(([name, it]) => `${name}://127.0.0.1:${it.advertisedPort ?? it.port}`)];
    const config = join(folder, `${nodeId}.properties`);
    const defaults = {
      'process.roles': nodeId === 1 ? 'broker,controller' : 'broker',
      'node.id': nodeId,
      'controller.quorum.voters': `1@${controller}`,
      'controller.listener.names': 'CONTROLLER',
      'listener.security.protocol.map': protocols.join(','),
      listeners: [...bound, ...(nodeId === 1 ? [`CONTROLLER://${controller}`] : [])].join(','),
      'advertised.listeners': advertised.join(','),
      'log.dirs': join(folder, `data-${nodeId}`),
      'default.replication.factor': size,
      'min.insync.replicas': Math.max(1, size - 1),
      'offsets.topic.replication.factor': size,
      'offsets.topic.num.partitions': 1,
      'transaction.state.log.replication.factor': size,
      'transaction.state.log.min.isr': Math.max(1, size - 1),
      'transaction.state.log.num.partitions': size,
      'group.initial.rebalance.delay.ms': 0,
      'auto.create.topics.enable': false,
      'log.cleaner.dedupe.buffer.size': 16 << 20,
      'log.index.size.max.bytes': 1 << 20,
    };
    writeFileSync(config, properties({ ...defaults, ...settings }));
    const format = ['kafka.tools.StorageTool', 'format', '-t', clusterId, '-c', config, ...formatArgs];
    await promisify(execFile)(program, [...jvm, ...format]);
    let starts = 0;
    return new Broker(address, () => {
      const logFile = join(folder, `${nodeId}-${++starts}.log`);
      const isReady = async () => readFileSync(logFile, 'utf8').includes('Kafka Server started');
      const quiet = [
        '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn',
        '-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info',
      ];
      return startServer({ program, args: [...quiet, ...jvm, 'kafka.Kafka', config], logFile, isReady });
    });
  };

  const nodes = await Promise.all(Array.from({ length: size }, (_, index) => prepare(index + 1)));
  await Promise.all(nodes.map((node) => node.start()));
  return {
    nodes,
    /** As `host:port,host:port`. */
    brokers: nodes.map((node) => node.address).join(','),
    async close() {
      await Promise.all(nodes.map((node) => node.stop()));
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** The `host:port` of the broker that the whole run shares, or $LAKEWAKE_TEST_KAFKA_BROKERS. Use your own topic prefix. */
export async function sharedKafka(): Promise<string> {
  return process.env.LAKEWAKE_TEST_KAFKA_BROKERS ?? once('kafka', async () => (await startKafka()).brokers);
}

export function uniquePrefix() {
  return `t${randomBytes(5).toString('hex')}`;
}
