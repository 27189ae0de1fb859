import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, LakewakeError } from '../../../errors/error.js';
import { Code, connectionFailure, failUnlessNone } from './failures.js';
import { BrokerConnection, type Address, type Security } from './kafkajs.js';

/** How long to wait for something that a healthy cluster does by itself, such as electing a new topic's leaders. */
const PATIENCE_MS = 60_000;
/** After an abort, a transaction may still be ended tidily for this long. */
const GRACE_MS = 1500;
const DEFAULT_PORT = 9092;

export function parseAddress(text: string): Address {
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(text) ?? [];
  return { host: bracketed ?? plain ?? text, port: Number(port ?? DEFAULT_PORT) };
}

/** Connections to a cluster's brokers. Its view of the cluster is not kept fresh: after an error, make another. */
export class Cluster {
  readonly #connections = new Map<string, { connection: BrokerConnection; opening: Promise<void> | undefined }>();
  readonly #nodes = new Map<number, Address>();
  #controllerId = -1;
  #isClosed = false;

  private constructor(
    private seed: Address,
    private readonly security: Security,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener('abort', this.#closeSoon);
  }

  /** Connects to whichever of the brokers answers first. */
  static async connect(brokers: string[], security: Security, signal: AbortSignal): Promise<Cluster> {
    signal.throwIfAborted();
    const seeds = brokers.map(parseAddress);
    const cluster = new Cluster(parseAddress(brokers[0] ?? ''), security, signal);
    try {
      cluster.seed = await Promise.any(seeds.map((seed) => cluster.at(seed, () => Promise.resolve(seed))));
      return cluster;
    } catch (error) {
      cluster.close();
      const errors = (error as AggregateError).errors as unknown[];
      throw errors.find((each) => !hasCode(each, 'SINK_UNAVAILABLE')) ?? errors[0];
    }
  }

  /** The broker that passes requests to the controller, as of the last `leadersOf`. */
  get controllerId(): number {
    return this.#controllerId;
  }

  /** Uses the connection to an address, opening it anew if the broker has closed it, as it does with idle ones. */
  async at<Reply>(address: Address, use: (connection: BrokerConnection) => Promise<Reply>): Promise<Reply> {
    try {
      if (this.#isClosed) throw new Error('the connection was closed');
      const name = `${address.host}:${address.port}`;
      let entry = this.#connections.get(name);
      if (!entry || !(entry.opening ?? entry.connection.isOpen)) {
        entry?.connection.close();
        const connection = new BrokerConnection({ host: address.host, port: address.port }, this.security);
        this.#connections.set(name, (entry = { connection, opening: connection.open() }));
      }
      await entry.opening;
      entry.opening = undefined;
      return await use(entry.connection);
    } catch (error) {
      this.signal.throwIfAborted();
      throw connectionFailure(error, address, this.security);
    }
  }

  atAny<Reply>(use: (connection: BrokerConnection) => Promise<Reply>): Promise<Reply> {
    return this.at(this.seed, use);
  }

  /** Call `leadersOf` first. */
  atController<Reply>(use: (connection: BrokerConnection) => Promise<Reply>): Promise<Reply> {
    return this.at(this.#nodes.get(this.#controllerId) ?? this.seed, use);
  }

  async atNode<Reply>(
    nodeId: number | undefined,
    use: (connection: BrokerConnection) => Promise<Reply>,
  ): Promise<Reply> {
    const address = this.#nodes.get(nodeId ?? -1);
    if (!address) throw new LakewakeError('SINK_UNAVAILABLE', 'A Kafka partition has no leader.');
    return this.at(address, use);
  }

  /** For each of these topics that exists, the leader of each partition. */
  async leadersOf(topics: string[]): Promise<Map<string, number[]>> {
    const leaders = new Map<string, number[]>();
    if (topics.length === 0) return leaders;
    const reply = await this.atAny((broker) => broker.request('Metadata', { topics, allowAutoTopicCreation: false }));
    for (const { nodeId, host, port } of reply.brokers) this.#nodes.set(nodeId, { host, port });
    this.#controllerId = reply.controllerId;
    for (const { topic, topicErrorCode, partitionMetadata } of reply.topicMetadata) {
      if (topicErrorCode === Code.UNKNOWN_TOPIC) continue;
      failUnlessNone(topicErrorCode, `describe the topic ${topic}`);
      const partitions = partitionMetadata.toSorted((a, b) => a.partitionId - b.partitionId);
      leaders.set(
        topic,
        partitions.map((partition) => partition.leader),
      );
    }
    return leaders;
  }

  /** Repeats `attempt` until it gives something. */
  async waitFor<Result>(what: string, attempt: () => Promise<Result | undefined>): Promise<Result> {
    const deadline = performance.now() + PATIENCE_MS;
    for (let pauseMs = 1; ; pauseMs = Math.min(pauseMs * 1.5, 200)) {
      const result = await attempt();
      if (result !== undefined) return result;
      if (performance.now() > deadline) {
        throw new LakewakeError('SINK_UNAVAILABLE', `Gave up waiting for Kafka to ${what}.`);
      }
      await sleep(pauseMs, undefined, { signal: this.signal });
    }
  }

  close(): void {
    this.#isClosed = true;
    this.signal.removeEventListener('abort', this.#closeSoon);
    for (const { connection } of this.#connections.values()) connection.close();
  }

  readonly #closeSoon = (): void => {
    setTimeout(() => this.close(), GRACE_MS).unref();
  };
}
