import type { Cluster } from './cluster.js';
import { Code, failUnlessNone } from './failures.js';
import { BROKER_TIMEOUT_MS } from './kafkajs.js';
import { largestBatchIn } from './requests.js';

/** A topic as it was found. */
export interface Topic {
  name: string;
  /** The leader of each partition. */
  leaders: number[];
  /** Some of its settings. Empty if they may not be read. */
  config: Partial<Record<(typeof CONFIG_NAMES)[number], string>>;
  /** The largest record batch that it takes. */
  maxBytes: number;
}

/** How to create a topic. What is undefined is left to the broker. */
export interface TopicSpec {
  name: string;
  partitions: number | undefined;
  replicationFactor: number | undefined;
  config: Record<string, string | number | boolean>;
}

const CONFIG_NAMES = ['max.message.bytes', 'cleanup.policy', 'retention.ms', 'retention.bytes'] as const;
const TOPIC_RESOURCE = 2;
const BROKER_RESOURCE = 4;
export const KAFKA_DEFAULT_MAX_BYTES = 1_048_588;
/** A controller takes at most 10,000 partitions and settings in one request. */
const TOPICS_PER_REQUEST = 50;

/** Finds and creates topics. */
export class Topics {
  /** `maxBytes` is the user's own size limit. */
  constructor(
    private readonly cluster: Cluster,
    private readonly maxBytes: number | undefined,
    private readonly maxRequestBytes = Infinity,
  ) {}

  /** Those of the topics that exist. */
  async find(names: string[]): Promise<Map<string, Topic>> {
    const leaders = await this.cluster.leadersOf(names);
    const topics = new Map<string, Topic>();
    if (leaders.size === 0) return topics;
    const resources = [...leaders.keys()].map((name) => ({
      type: TOPIC_RESOURCE,
      name,
      configNames: [...CONFIG_NAMES],
    }));
    const reply = await this.cluster.atAny((broker) => broker.request('DescribeConfigs', { resources }));
    for (const { resourceName: name, errorCode, configEntries } of reply.resources) {
      if (errorCode !== Code.TOPIC_DENIED) failUnlessNone(errorCode, `describe the topic ${name}`);
      const config: Topic['config'] = Object.fromEntries(configEntries.map((it) => [it.configName, it.configValue]));
      const limit = Number(config['max.message.bytes'] ?? this.maxBytes ?? KAFKA_DEFAULT_MAX_BYTES);
      const maxBytes = Math.min(limit, this.maxBytes ?? limit, largestBatchIn(this.maxRequestBytes));
      topics.set(name, { name, leaders: leaders.get(name) ?? [], config, maxBytes });
    }
    return topics;
  }

  /** Whether a topic that `find` did not give is really missing. One broker's view can lag; the controller's cannot. */
  async isMissing(name: string): Promise<boolean> {
    const [reply] = await this.#request([{ name, partitions: 1, replicationFactor: undefined, config: {} }], true);
    const code = reply?.errorCode ?? Code.NONE;
    if (code === Code.TIMED_OUT || code === Code.NOT_CONTROLLER) failUnlessNone(code, `describe the topic ${name}`);
    return code !== Code.TOPIC_EXISTS;
  }

  /** The names of those topics that have ever been written to. */
  async used(topics: readonly Topic[]): Promise<Set<string>> {
    const ends = await this.#ends(new Map(topics.map(({ name, leaders }) => [name, leaders])));
    for (const { topic, errorCode } of ends) failUnlessNone(errorCode, `describe the topic ${topic}`);
    return new Set(ends.filter(({ offset }) => offset > 0).map(({ topic }) => topic));
  }

  /** Every topic that this client may see. */
  async names(): Promise<string[]> {
    const reply = await this.cluster.atAny((broker) =>
      broker.request('Metadata', { topics: [], allowAutoTopicCreation: false }),
    );
    return reply.topicMetadata.map(({ topic }) => topic);
  }

  /** One of a broker's own settings. Undefined if it may not be read. */
  async brokerConfig(name: string): Promise<string | undefined> {
    const nodeId = this.cluster.controllerId;
    if (nodeId < 0) return undefined;
    const resources = [{ type: BROKER_RESOURCE, name: String(nodeId), configNames: [name] }];
    const reply = await this.cluster.atNode(nodeId, (broker) => broker.request('DescribeConfigs', { resources }));
    return reply.resources[0]?.configEntries.find((entry) => entry.configName === name)?.configValue;
  }

  /** Throws what `create` would throw, and creates nothing. */
  async validate(specs: TopicSpec[]): Promise<void> {
    await this.#create(specs, true);
  }

  /** Creates the topics that do not exist, and waits until all of their partitions take records. */
  async create(specs: TopicSpec[]): Promise<Map<string, Topic>> {
    const names = specs.map((spec) => spec.name);
    await this.#create(specs, false);
    await this.cluster.waitFor('elect leaders for new topics', async () => (await this.#areLed(names)) || undefined);
    return this.find(names);
  }

  /** Finds a topic, or creates it. */
  async ensure(spec: TopicSpec): Promise<Topic> {
    const topic = (await this.find([spec.name])).get(spec.name) ?? (await this.create([spec])).get(spec.name);
    if (!topic) throw new Error(`The topic ${spec.name} was deleted as it was created.`);
    return topic;
  }

  async #create(specs: TopicSpec[], validateOnly: boolean): Promise<void> {
    for (let start = 0; start < specs.length; start += TOPICS_PER_REQUEST) {
      for (const reply of await this.#request(specs.slice(start, start + TOPICS_PER_REQUEST), validateOnly)) {
        if (reply.errorCode === Code.TOPIC_EXISTS) continue;
        failUnlessNone(reply.errorCode, `create the topic ${reply.topic}`, reply.errorMessage);
      }
    }
  }

  async #request(
    specs: TopicSpec[],
    validateOnly: boolean,
  ): Promise<{ topic: string; errorCode: number; errorMessage: string | null }[]> {
    const topics = specs.map(({ name, partitions, replicationFactor, config }) => ({
      topic: name,
      numPartitions: partitions,
      replicationFactor,
      configEntries: Object.entries(config).map(([key, value]) => ({ name: key, value: String(value) })),
    }));
    const reply = await this.cluster.atController((broker) =>
      broker.request('CreateTopics', { topics, validateOnly, timeout: BROKER_TIMEOUT_MS }),
    );
    return reply.topicErrors;
  }

  /** The metadata names a leader before that broker has made the partition, so each leader is asked. */
  async #areLed(names: string[]): Promise<boolean> {
    const leaders = await this.cluster.leadersOf(names);
    if (leaders.size < names.length || [...leaders.values()].flat().includes(-1)) return false;
    return (await this.#ends(leaders)).every(({ errorCode }) => errorCode === Code.NONE);
  }

  /** Where each partition ends, as its leader says. */
  async #ends(leaders: Map<string, number[]>): Promise<{ topic: string; errorCode: number; offset: number }[]> {
    const ends = [];
    for (const node of new Set([...leaders.values()].flat())) {
      const topics = [...leaders].map(([topic, each]) => ({
        topic,
        partitions: each.flatMap((leader, partition) => (leader === node ? [{ partition, timestamp: -1 }] : [])),
      }));
      const { responses } = await this.cluster.atNode(node, (broker) =>
        broker.request('ListOffsets', { isolationLevel: 0, topics }),
      );
      for (const { topic, partitions } of responses)
        for (const { errorCode, offset } of partitions) ends.push({ topic, errorCode, offset: Number(offset) });
    }
    return ends;
  }
}
