import type { EventFormat } from '../../events/format.js';
import type { StreamBatch, StreamPart } from '../../source/batch.js';
import type { Position } from '../../source/position.js';
import { nameKey } from '../../source/schema.js';
import { sumBy } from '../../util/grouping.js';
import type { Rehearsal, SinkContext } from '../sink.js';
import { streamSink } from '../stream/stream-writer.js';
import type { ByteChannel, PartStart, Transport } from '../stream/transport.js';
import type { Compression } from './client/compression.js';
import { HEADER_BYTES, RecordBuffer } from './client/record-batch.js';
import { largestBatchIn } from './client/requests.js';
import { KAFKA_DEFAULT_MAX_BYTES, Topics, type Topic, type TopicSpec } from './client/topics.js';
import { connect, type Destination } from './destination.js';
import { OffsetTopic, type StoredOffset } from './offset-topic.js';
import type { KafkaOptions } from './settings.js';
import { TableTopics } from './table-topics.js';
import { headersFor } from './topic-channel.js';
import { TopicRegistry } from './topic-registry.js';

/** The most that a record takes beside its key and value. */
const RECORD_FRAME_BYTES = 32;

/** Has the broker validate the topics that would be created, and describes them as they would be. */
class UncreatedTopics extends Topics {
  constructor(private readonly real: Destination) {
    super(real.cluster, real.settings.max_message_bytes, real.settings.max_request_bytes);
  }

  override async create(specs: TopicSpec[]): Promise<Map<string, Topic>> {
    if (!specs.length) return new Map();
    await this.validate(specs);
    const { max_message_bytes: ownLimit, max_request_bytes: requestBytes = Infinity } = this.real.settings;
    const usual = (await this.brokerConfig('message.max.bytes')) ?? ownLimit ?? KAFKA_DEFAULT_MAX_BYTES;
    const topics = specs.map(({ name, partitions = 1, config }): Topic => {
      const limit = Number(config['max.message.bytes'] ?? usual);
      const maxBytes = Math.min(limit, ownLimit ?? limit, largestBatchIn(requestBytes));
      return { name, leaders: Array<number>(partitions).fill(0), config: {}, maxBytes };
    });
    return new Map(topics.map((topic) => [topic.name, topic]));
  }
}

/** As the producer judges it: the limit applies to a record alone in its batch, compressed. */
function fits(
  { key, value, headers }: { key: Uint8Array | null; value: Uint8Array[]; headers?: Uint8Array },
  maxBytes: number,
  compression: Compression,
): boolean {
  const bytes = (key?.length ?? 0) + (headers?.length ?? 0) + sumBy(value, ({ length }) => length);
  if (HEADER_BYTES + RECORD_FRAME_BYTES + bytes <= maxBytes) return true;
  const records = new RecordBuffer(0);
  records.add(key, value, Infinity, headers);
  return HEADER_BYTES + records.pack(compression).bytes.length <= maxBytes;
}

/** Refuses what the sink's transport refuses, and drops the events. A producer of its own would fence the sink. */
class DryTransport implements Transport {
  readonly checksKeys = true;
  readonly position: Position | undefined;
  readonly format: EventFormat;
  readonly #registry: TopicRegistry;
  readonly #tableTopics: TableTopics;
  #batch: StreamBatch | undefined;

  constructor(
    private readonly destination: Destination,
    stored: StoredOffset | undefined,
  ) {
    this.position = stored?.position;
    this.format = destination.format;
    this.#registry = new TopicRegistry(destination, stored?.registry ?? []);
    this.#tableTopics = new TableTopics({ ...destination, topics: new UncreatedTopics(destination) }, this.#registry);
  }

  async begin(batch: StreamBatch): Promise<void> {
    this.#batch = batch;
    await this.#tableTopics.prepare(batch);
    if (batch.split?.resumeAt) return;
    const withParts = new Set(batch.parts.map((part) => nameKey(part.table)));
    for (const { after } of batch.shapeChanges)
      if (after && !withParts.has(nameKey(after))) this.#registry.requireContinuity(after, batch, 0);
  }

  channel({ table, isCopy }: StreamPart, start: PartStart): ByteChannel {
    const { settings, context } = this.destination;
    const { name, maxBytes, leaders } = this.#tableTopics.of(table);
    const halfSent = start.events > 0 && this.#registry.conflict(table, start.batch.to.snapshotId);
    if (halfSent) throw halfSent;
    if (!isCopy) this.#registry.requireContinuity(table, start.batch, start.part);
    this.#registry.noteEvents(table, { partitions: leaders.length, isCopy });
    const headersOf = headersFor(settings, table);
    return {
      subject: name,
      maxBytes,
      send: (row, value) =>
        fits({ key: row.key, value, headers: headersOf(row) }, maxBytes, settings.compression) ? undefined : false,
      divert() {
        if (settings.on_oversize !== 'dead_letter') return false;
        context.log.warn({}, `Some events are too large for ${name}, and would go to the dead letters.`);
        return true;
      },
    };
  }

  commit(position: Position): Promise<void> {
    for (const change of position === this.#batch?.to ? this.#batch.shapeChanges : []) {
      this.#registry.noteShape(change, position.snapshotId);
      if (change.before && !change.after) this.#tableTopics.forget(change.before);
    }
    return Promise.resolve();
  }

  close(): Promise<void> {
    this.destination.cluster.close();
    return Promise.resolve();
  }
}

export async function rehearseKafka(options: KafkaOptions, context: SinkContext): Promise<Rehearsal<StreamBatch>> {
  const destination = await connect(options, context, 'try');
  try {
    const stored = await (await OffsetTopic.find(destination))?.peek();
    const untried = "Nothing was sent, so the brokers' write permissions and quotas were not tried.";
    return { ...streamSink(context, new DryTransport(destination, stored)), untried };
  } catch (error) {
    destination.cluster.close();
    throw error;
  }
}
