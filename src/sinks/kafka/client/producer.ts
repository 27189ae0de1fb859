import { hasCode, LakewakeError } from '../../../errors/error.js';
import { groupBy, sumBy } from '../../../util/grouping.js';
import type { Cluster } from './cluster.js';
import type { Compression } from './compression.js';
import { Coordinator } from './coordinator.js';
import { failUnlessNone } from './failures.js';
import type { TopicBatches } from './kafkajs.js';
import { encodeBatch, HEADER_BYTES, RecordBuffer } from './record-batch.js';
import type { PackedRecords, Value } from './record-batch.js';
import { produceRequests } from './requests.js';
import type { Topic } from './topics.js';

const BATCH_BYTES = 500_000;
const FIRST_BUFFER_BYTES = 1024;
/** One round is filled while the one before is on its way, so about twice this is held. */
const ROUND_BYTES = 4_000_000;
const SEQUENCE_LIMIT = 2 ** 31;

/** One partition's records on their way out. */
interface Lane {
  topic: Topic;
  partition: number;
  sequence: number;
  filling: RecordBuffer | undefined;
  /** A guess at the next batch's size. */
  lastBytes: number;
  packed: PackedRecords[];
  lastBatchOffset: number;
}

export interface ProducerOptions {
  transactionalId: string;
  timeoutMs: number;
  compression: Compression;
  maxRequestBytes?: number;
  onThrottle?: (waitMs: number) => void;
}

/**
 * Writes transactions. It never sends anything twice, so after any error it is spent: only a new producer and the
 * topics themselves can tell what was committed.
 */
export class Producer {
  /** Whether a quota has ever made it wait. */
  wasThrottled = false;
  readonly #lanes = new Map<string, Lane[]>();
  readonly #waiting = new Set<Lane>();
  readonly #joined = new Set<Lane>();
  #waitingBytes = 0;
  #inFlight: Promise<void> = Promise.resolve();
  #lastTimeMs = 0;
  #timeMs: number | undefined;
  #openedAtMs: number | undefined;
  #isEnding = false;
  #recordsTaken = 0;

  private constructor(
    private readonly cluster: Cluster,
    private readonly coordinator: Coordinator,
    private readonly options: ProducerOptions,
  ) {}

  /** Fences every earlier producer with this transactional id. */
  static async open(cluster: Cluster, options: ProducerOptions): Promise<Producer> {
    return new Producer(cluster, await Coordinator.fence(cluster, options.transactionalId, options.timeoutMs), options);
  }

  /** The timestamp of all the records in the transaction in hand. Each transaction's is later than the one before. */
  get timeMs(): number {
    return (this.#timeMs ??= this.#lastTimeMs = Math.max(Date.now(), this.#lastTimeMs + 1));
  }

  /** Keeps timestamps rising from one producer to the next, whatever their clocks say. */
  continueAfter(timeMs: number): void {
    this.#lastTimeMs = Math.max(this.#lastTimeMs, timeMs);
  }

  /** How long the broker has known of the transaction in hand. */
  get openForMs(): number {
    return this.#openedAtMs === undefined ? 0 : Date.now() - this.#openedAtMs;
  }

  /** How many records of the transaction in hand the brokers have taken. */
  get recordsTaken(): number {
    return this.#recordsTaken;
  }

  /** Whether `flush` should be awaited before more is added. */
  get isFull(): boolean {
    return this.#waitingBytes >= ROUND_BYTES;
  }

  /** Adds a record to the transaction. Gives false, and adds nothing, if it is over the topic's limit even alone. */
  add(topic: Topic, partition: number, key: Uint8Array | null, value: Value, headers?: Uint8Array): boolean {
    const lane = this.#laneOf(topic, partition);
    const maxBytes = Math.min(topic.maxBytes, BATCH_BYTES);
    const before = lane.filling?.length ?? 0;
    if (lane.filling?.add(key, value, maxBytes, headers)) {
      this.#waitingBytes += lane.filling.length - before;
      return true;
    }
    this.#pack(lane);
    const records = new RecordBuffer(lane.lastBytes);
    if (!records.add(key, value, maxBytes, headers)) return this.addAlone(topic, partition, { key, value, headers });
    lane.filling = records;
    this.#waiting.add(lane);
    this.#waitingBytes += records.length;
    return true;
  }

  /** As `add`, in a batch of its own. The limit applies to it as compressed. */
  addAlone(
    topic: Topic,
    partition: number,
    record: { key: Uint8Array | null; value: Value; headers?: Uint8Array; compression?: Compression },
  ): boolean {
    const records = new RecordBuffer(0);
    records.add(record.key, record.value, Infinity, record.headers);
    const packed = records.pack(record.compression ?? this.options.compression);
    if (HEADER_BYTES + packed.bytes.length > topic.maxBytes) return false;
    const lane = this.#laneOf(topic, partition);
    this.#pack(lane);
    lane.packed.push(packed);
    this.#waiting.add(lane);
    this.#waitingBytes += packed.bytes.length;
    return true;
  }

  /** Waits for the round in flight, and starts to send what has been added since. */
  async flush(): Promise<void> {
    await this.#inFlight;
    const lanes = [...this.#waiting];
    this.#waiting.clear();
    this.#waitingBytes = 0;
    for (const lane of lanes) this.#pack(lane);
    const records = sumBy(
      lanes.flatMap(({ packed }) => packed),
      ({ count }) => count,
    );
    const round = new Map(lanes.map((lane) => [lane, this.#takeBatches(lane)]));
    this.#inFlight = this.#unlessTimedOut(this.#send(round)).then(() => void (this.#recordsTaken += records));
    // The failure is thrown by whoever waits next.
    this.#inFlight.catch(() => undefined);
  }

  async commit(): Promise<void> {
    await this.flush();
    await this.#inFlight;
    this.#isEnding = true;
    if (this.#joined.size > 0) await this.#unlessTimedOut(this.coordinator.end('commit'));
    this.#isEnding = false;
    this.#joined.clear();
    this.#recordsTaken = 0;
    this.#timeMs = this.#openedAtMs = undefined;
  }

  /** The offset of the last batch that this producer wrote to a partition. */
  lastBatchOffset(topic: Topic, partition: number): number {
    return this.#laneOf(topic, partition).lastBatchOffset;
  }

  /**
   * Aborts an open transaction, so that it holds up no consumer. If a send has failed, its records could still land
   * after the abort, so that transaction is left to the next producer or to its time-out.
   */
  async abandon(): Promise<void> {
    await this.#inFlight;
    if (this.#joined.size > 0 && !this.#isEnding) await this.coordinator.end('abort');
  }

  #laneOf(topic: Topic, partition: number): Lane {
    let lanes = this.#lanes.get(topic.name);
    if (!lanes) this.#lanes.set(topic.name, (lanes = []));
    return (lanes[partition] ??= {
      topic,
      partition,
      sequence: 0,
      filling: undefined,
      lastBytes: FIRST_BUFFER_BYTES,
      packed: [],
      lastBatchOffset: -1,
    });
  }

  #pack(lane: Lane): void {
    if (!lane.filling) return;
    lane.packed.push(lane.filling.pack(this.options.compression));
    lane.lastBytes = Math.min(BATCH_BYTES, Math.ceil(lane.filling.length * 1.25));
    lane.filling = undefined;
  }

  #takeBatches(lane: Lane): Buffer[][] {
    const { producerId, producerEpoch } = this.coordinator.id;
    return lane.packed.splice(0).map((records) => {
      const { sequence } = lane;
      lane.sequence = (sequence + records.count) % SEQUENCE_LIMIT;
      return encodeBatch(records, { producerId: BigInt(producerId), producerEpoch, sequence, timeMs: this.timeMs });
    });
  }

  /** A leader's requests share a connection, which keeps their order. */
  async #send(round: Map<Lane, Buffer[][]>): Promise<void> {
    await this.#join([...round.keys()].filter((lane) => !this.#joined.has(lane)));
    const lanes = [...round].map(([{ topic, partition }, batches]) => ({ topic, partition, batches }));
    const byLeader = groupBy(lanes, ({ topic, partition }) => topic.leaders[partition]);
    await Promise.all(
      [...byLeader].map(([leader, own]) => this.#produce(leader, produceRequests(own, this.options.maxRequestBytes))),
    );
  }

  async #produce(leader: number | undefined, requests: TopicBatches[][]): Promise<void> {
    const { transactionalId, onThrottle } = this.options;
    const replies = await this.cluster.atNode(leader, (broker) =>
      Promise.all(
        requests.map(async (request) => {
          const reply = await broker.produce(transactionalId, request);
          this.wasThrottled ||= reply.clientSideThrottleTime > 0;
          if (reply.clientSideThrottleTime > 0) onThrottle?.(reply.clientSideThrottleTime);
          return reply;
        }),
      ),
    );
    for (const { topicName, partitions } of replies.flatMap((reply) => reply.topics)) {
      for (const { partition, errorCode, baseOffset } of partitions) {
        failUnlessNone(errorCode, `write to the topic ${topicName}`);
        const lane = this.#lanes.get(topicName)?.[partition];
        if (lane) lane.lastBatchOffset = Number(baseOffset);
      }
    }
  }

  async #join(lanes: Lane[]): Promise<void> {
    if (lanes.length === 0) return;
    const partitionsByTopic = new Map<string, number[]>(lanes.map((lane) => [lane.topic.name, []]));
    for (const lane of lanes) partitionsByTopic.get(lane.topic.name)?.push(lane.partition);
    this.#openedAtMs ??= Date.now();
    await this.coordinator.add([...partitionsByTopic].map(([topic, partitions]) => ({ topic, partitions })));
    for (const lane of lanes) this.#joined.add(lane);
  }

  /** The broker fences a producer whose transaction has timed out just as it fences one that has a rival. */
  async #unlessTimedOut(work: Promise<void>): Promise<void> {
    try {
      await work;
    } catch (error) {
      if (!hasCode(error, 'FENCED')) throw error;
      const { transactionalId, timeoutMs } = this.options;
      if (this.openForMs < timeoutMs) {
        throw new LakewakeError('FENCED', `Another instance now holds the transactional id ${transactionalId}.`);
      }
      throw new LakewakeError('SINK_UNAVAILABLE', `A Kafka transaction was open for over ${timeoutMs / 1000} s.`, {
        remedy: 'If it recurs, lower `transaction_rows` or raise `transaction_timeout`.',
      });
    }
  }
}
