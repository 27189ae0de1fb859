import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { LakewakeError } from '../../errors/error.js';
import { decodeCursor, encodeCursor } from '../../offsets/cursor.js';
import type { Position } from '../../source/position.js';
import { nameKey } from '../../source/schema.js';
import { parseJson } from '../../util/json.js';
import type { Compression } from './client/compression.js';
import { PartitionReader } from './client/partition-reader.js';
import type { Producer } from './client/producer.js';
import type { Topic, TopicSpec } from './client/topics.js';
import { ownTopicSpec, type Destination } from './destination.js';
import { isBeyondAscii } from './names.js';
import { topicEntry, type TopicEntry, type TopicRegistry } from './topic-registry.js';
import { openTransaction, type OpenTransaction } from './transactions.js';

const OFFSET_FORMAT = 1;
const OFFSET_KEY = Buffer.from('offset');
const BARRIER_KEY = Buffer.from('barrier');
const FIRST_WINDOW = 16;

const offsetRecord = z.object({
  format: z.literal(OFFSET_FORMAT),
  timeMs: z.int(),
  /** The topic registry. */
  ledger: z.array(topicEntry),
  /** As in `Names`. An offset without it is from a release that hashed no name. */
  unhashed: z.array(z.string()).optional(),
  transactions: z.array(openTransaction).default([]),
  cursor: z.looseObject({}),
});

/** What a transaction stores with its events. */
export interface StoredOffset {
  position: Position;
  registry: TopicEntry[];
  transactions: OpenTransaction[];
  /** The timestamp of that transaction's records. */
  timeMs: number;
}

/** Small segments, because only closed ones are compacted. The broker must not recompress what the sink reads back. */
export function offsetTopicSpec(destination: Destination): TopicSpec {
  const config = { 'cleanup.policy': 'compact', 'segment.bytes': 64 << 20, 'compression.type': 'producer' };
  return ownTopicSpec(destination, destination.names.offsets, config);
}

export function offsetTopicLost({ names, context }: Destination, state: string): LakewakeError {
  const message =
    `The offset topic ${names.offsets} ${state}, but the lake records that sink ${context.owner.sink} had reached ` +
    `snapshot ${context.snapshotInLake}. Starting again would send events twice.`;
  return new LakewakeError('OFFSET_TOPIC_LOST', message, { snapshot: context.snapshotInLake });
}

/** The one-partition compacted topic that holds a sink's offset. */
export class OffsetTopic {
  readonly #reader: PartitionReader;

  private constructor(
    private readonly destination: Destination,
    private readonly topic: Topic,
  ) {
    const { 'cleanup.policy': policy = '', 'retention.ms': ms, 'retention.bytes': bytes } = topic.config;
    if (policy.includes('delete') && (ms !== '-1' || bytes !== '-1')) {
      throw new LakewakeError('KAFKA_REFUSED', `The offset topic ${topic.name} would let the offset expire.`, {
        remedy: 'Set its `cleanup.policy` to `compact`.',
      });
    }
    this.#reader = new PartitionReader(destination.cluster, topic, 0);
  }

  /** Undefined if there is no such topic. */
  static async find(destination: Destination): Promise<OffsetTopic | undefined> {
    const { topics, cluster, names } = destination;
    const topic = await cluster.waitFor(`describe the topic ${names.offsets}`, async () => {
      const found = (await topics.find([names.offsets])).get(names.offsets);
      return found ?? ((await topics.isMissing(names.offsets)) ? null : undefined);
    });
    return topic ? new OffsetTopic(destination, topic) : undefined;
  }

  static async create(destination: Destination): Promise<OffsetTopic> {
    return new OffsetTopic(destination, await destination.topics.ensure(offsetTopicSpec(destination)));
  }

  /** The last offset that is visible now. A running sink may be further. */
  async peek(): Promise<StoredOffset | undefined> {
    return this.#lastBefore(await this.#reader.stableOffset());
  }

  /** The last committed offset, for certain: it reads back from a record that this producer has just committed. */
  async read(producer: Producer): Promise<StoredOffset | undefined> {
    producer.add(this.topic, 0, BARRIER_KEY, [Buffer.from(randomUUID())]);
    await producer.commit();
    const barrier = producer.lastBatchOffset(this.topic, 0);
    await this.destination.cluster.waitFor(
      `give back a record of ${this.topic.name}`,
      async () => (await this.#reader.stableOffset()) > barrier || undefined,
    );
    return this.#lastBefore(barrier);
  }

  /** Adds an offset to the producer's transaction. */
  add(producer: Producer, position: Position, registry: TopicRegistry, transactions: OpenTransaction[] = []): void {
    const cursor = encodeCursor(this.destination.context.owner, position);
    const head = `"format":${OFFSET_FORMAT},"timeMs":${producer.timeMs},"unhashed":${JSON.stringify(this.destination.names.unhashed)}`;
    const open = transactions.length ? `,"transactions":${JSON.stringify(transactions)}` : '';
    const value = [Buffer.from(`{${head}${open},"cursor":${cursor},"ledger":${registry.json}}`)];
    const tries: Compression[] = [cursor.length < 4096 ? 'none' : 'lz4', 'gzip'];
    if (tries.some((compression) => producer.addAlone(this.topic, 0, { key: OFFSET_KEY, value, compression }))) return;
    const message = `The offset of ${position.tables.length} tables is over the limit of ${this.topic.name}, even compressed.`;
    throw new LakewakeError('KAFKA_REFUSED', message, { remedy: "Raise that topic's `max.message.bytes`." });
  }

  /** Looks back in growing windows, since the uncompacted end of the topic may hold millions of offsets. */
  async #lastBefore(limit: number): Promise<StoredOffset | undefined> {
    const first = await this.#reader.firstOffset();
    for (let end = limit, window = FIRST_WINDOW; end > first; end -= window, window *= 4) {
      let last: Buffer | null | undefined;
      for await (const { records } of this.#reader.read(Math.max(first, end - window), end)) {
        for (const { key, value } of records) if (key?.equals(OFFSET_KEY)) last = value;
      }
      if (last !== undefined) return last ? this.#decode(last) : undefined;
    }
    return undefined;
  }

  #decode(value: Buffer): StoredOffset {
    const damaged = new LakewakeError('OFFSET_DAMAGED', `The last offset in ${this.topic.name} cannot be read.`);
    const json = parseJson(value.toString()) as { format?: unknown } | null | undefined;
    if (typeof json?.format === 'number' && json.format > OFFSET_FORMAT) {
      const message = `The offset in ${this.topic.name} has format ${json.format}, and this lakewake reads up to ${OFFSET_FORMAT}.`;
      throw new LakewakeError('OFFSET_FORMAT_NEWER', message);
    }
    const { data } = offsetRecord.safeParse(json);
    if (!data) throw damaged;
    const position = decodeCursor(this.destination.context.owner, JSON.stringify(data.cursor));
    this.destination.names.unhashed =
      data.unhashed ?? [...position.tables, ...(position.split?.tables ?? [])].filter(isBeyondAscii).map(nameKey);
    return { position, registry: data.ledger, transactions: data.transactions, timeMs: data.timeMs };
  }
}
