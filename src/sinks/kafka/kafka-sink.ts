import { setTimeout as sleep } from 'node:timers/promises';
import { LakewakeError } from '../../errors/error.js';
import { HEARTBEAT, TRANSACTION } from '../../events/debezium-schemas.js';
import type { EventFormat } from '../../events/format.js';
import { ownRange, type StreamBatch, type StreamPart } from '../../source/batch.js';
import type { Position } from '../../source/position.js';
import { displayName, nameKey } from '../../source/schema.js';
import { sumBy } from '../../util/grouping.js';
import type { Followed, Leftover } from '../leftovers.js';
import type { Sink, SinkContext } from '../sink.js';
import { streamSink } from '../stream/stream-writer.js';
import type { ByteChannel, PartStart, Transport } from '../stream/transport.js';
import { Producer } from './client/producer.js';
import type { Topic } from './client/topics.js';
import { connect, type Destination } from './destination.js';
import { addShapeChange, noticeTopicSpecs, noticeWriter, type NoticeWriter } from './notices.js';
import { OffsetTopic, offsetTopicLost, type StoredOffset } from './offset-topic.js';
import type { KafkaOptions } from './settings.js';
import { deleteStaleKeys } from './stale-keys.js';
import { TableTopics } from './table-topics.js';
import { topicChannel, type Output } from './topic-channel.js';
import { TopicRegistry } from './topic-registry.js';
import { SnapshotTransactions } from './transactions.js';

const ABORT_LIMIT_MS = 1500;
/** A split batch commits at least this often, so that wide rows or a slow link never meet the time-out. */
const COMMIT_EVERY_MS = 10_000;

/** The most rows to plan for one transaction. It outlives the connection, and shrinks if the brokers are slow. */
interface Pace {
  batchRows: number;
}

interface Opened {
  producer: Producer;
  offsetTopic: OffsetTopic;
  stored: StoredOffset | undefined;
  notices: Partial<Record<keyof ReturnType<typeof noticeTopicSpecs>, Topic>>;
  beat: NoticeWriter | undefined;
  transactions: SnapshotTransactions | undefined;
}

function rowsOf({ parts }: StreamBatch): number {
  return sumBy(parts, ({ rows }) => rows.added + rows.removed);
}

async function fenceAndRead(destination: Destination): Promise<Opened> {
  const { settings, context, names, cluster, topics } = destination;
  const isNew = context.snapshotInLake === undefined;
  const found = await OffsetTopic.find(destination);
  if (!found && !isNew) throw offsetTopicLost(destination, 'does not exist');
  // Refuses another pipeline's offset before fencing that pipeline.
  await found?.peek();
  const producer = await Producer.open(cluster, {
    transactionalId: names.offsets,
    timeoutMs: settings.transaction_timeout,
    compression: settings.compression,
    maxRequestBytes: settings.max_request_bytes,
    onThrottle(waitMs) {
      context.onAlive?.();
      context.onThrottle?.(waitMs);
    },
  });
  const offsetTopic = found ?? (await OffsetTopic.create(destination));
  const stored = await offsetTopic.read(producer);
  if (!stored && !isNew) throw offsetTopicLost(destination, 'holds no offset');
  producer.continueAfter(stored?.timeMs ?? 0);
  const notices: Opened['notices'] = {};
  for (const [use, spec] of Object.entries(noticeTopicSpecs(destination))) {
    notices[use as keyof typeof notices] = await topics.ensure(spec);
  }
  const beat = notices.heartbeats && (await noticeWriter(destination, producer, notices.heartbeats, HEARTBEAT));
  const mark = notices.transactions && (await noticeWriter(destination, producer, notices.transactions, TRANSACTION));
  const transactions = mark && new SnapshotTransactions(stored?.transactions ?? [], (id, value) => mark({ id }, value));
  return { producer, offsetTopic, stored, notices, beat, transactions };
}

export async function openKafka(options: KafkaOptions, context: SinkContext, pace: Pace): Promise<Sink<StreamBatch>> {
  const destination = await connect(options, context, 'register');
  try {
    const transport = new KafkaTransport(destination, await fenceAndRead(destination), pace);
    return { ...streamSink(context, transport), leftovers: (position) => transport.leftovers(position) };
  } catch (error) {
    destination.cluster.close();
    throw error;
  }
}

/**
 * Publishes events and their offset in one Kafka transaction. A crash can leave a transaction open, which
 * `read_committed` consumers never see and the next instance aborts, and new topics that are still empty.
 */
class KafkaTransport implements Transport, Output {
  readonly checksKeys = true;
  readonly interleaves = true;
  readonly position: Position | undefined;
  readonly format: EventFormat;
  readonly batchRows: number;
  readonly producer: Producer;
  readonly deadLetters: Topic | undefined;
  readonly #offsetTopic: OffsetTopic;
  readonly #notices: Opened['notices'];
  readonly #beat: Opened['beat'];
  readonly #transactions: Opened['transactions'];
  readonly #registry: TopicRegistry;
  readonly #tableTopics: TableTopics;
  #batch: StreamBatch | undefined;
  #lastHeartbeatMs = -Infinity;

  constructor(
    readonly destination: Destination,
    { producer, offsetTopic, stored, notices, beat, transactions }: Opened,
    private readonly pace: Pace,
  ) {
    this.position = stored?.position;
    this.format = destination.format;
    this.batchRows = pace.batchRows;
    this.producer = producer;
    this.deadLetters = notices.deadLetters;
    this.#offsetTopic = offsetTopic;
    this.#notices = notices;
    this.#beat = beat;
    this.#transactions = transactions;
    this.#registry = new TopicRegistry(destination, stored?.registry ?? []);
    this.#tableTopics = new TableTopics(destination, this.#registry);
  }

  get timeMs(): number {
    return this.producer.timeMs;
  }

  get isOverdue(): boolean {
    return this.producer.openForMs > Math.min(COMMIT_EVERY_MS, this.destination.settings.transaction_timeout / 4);
  }

  get isFull(): boolean {
    return this.producer.isFull;
  }

  async flush(): Promise<void> {
    await this.producer.flush();
    if (this.#batch && !this.#batch.split && this.isOverdue) this.#requireTimeFor(this.#batch);
  }

  async begin(batch: StreamBatch): Promise<void> {
    this.#batch = batch;
    await this.#tableTopics.prepare(batch);
    this.#transactions?.begin(batch);
    if (!ownRange(batch).from) this.#registry.noteStart(batch);
    if (batch.split?.resumeAt) return;
    const withParts = new Set(batch.parts.map((part) => nameKey(part.table)));
    const snapshot = batch.snapshots.at(-1) ?? batch.head;
    for (const change of batch.shapeChanges) {
      // A changed key stops the sink at the snapshot that changed it, and not at some later row.
      if (change.after && !withParts.has(nameKey(change.after)))
        this.#registry.requireContinuity(change.after, batch, 0);
      if (this.#notices.schemaChanges) addShapeChange(this, this.#notices.schemaChanges, change, snapshot);
    }
  }

  async channel(part: StreamPart, start: PartStart): Promise<ByteChannel> {
    const { table, isCopy } = part;
    const registry = this.#registry;
    const written = registry.of(table)?.written;
    const topic = this.#tableTopics.of(table);
    const partitions = topic.leaders.length;
    const mayHaveStaleKeys = isCopy && (written ? !!written.key : part.isResync && table.key.length > 0);
    // Reading a topic takes a while, and no transaction should wait for that.
    if (mayHaveStaleKeys) await start.commit();
    const halfSent = start.events > 0 && registry.conflict(table, ownRange(start.batch).to.snapshotId);
    if (halfSent) throw halfSent;
    if (!isCopy) registry.requireContinuity(table, start.batch, start.part);
    if (mayHaveStaleKeys && start.events === 0) await deleteStaleKeys(this, part, topic, start);
    if (written?.key && written.partitions !== partitions) {
      const message = `The topic now has ${partitions} partitions, not ${written.partitions}, so keys have moved among them.`;
      const consequence = "A consumer that lags may see a key's events out of order.";
      this.destination.context.log.warn({ table: displayName(table) }, `${message} ${consequence}`);
    }
    registry.noteEvents(table, { partitions, isCopy });
    const encodeKey = table.key.length ? this.format.keyEncoder?.(table, topic.name) : undefined;
    const channel = topicChannel(this, table, topic, { encodeKey });
    return this.#transactions && !isCopy ? this.#transactions.counting(channel, displayName(table)) : channel;
  }

  async commit(position: Position, completed?: StreamBatch): Promise<void> {
    for (const change of completed?.shapeChanges ?? []) {
      this.#registry.noteShape(change, ownRange(completed!).to.snapshotId);
      if (change.before && !change.after) this.#tableTopics.forget(change.before);
    }
    this.#beatIfDue(position);
    this.#transactions?.beforeCommit(position, completed);
    this.#offsetTopic.add(this.producer, position, this.#registry, this.#transactions?.open);
    await this.producer.commit();
    if (completed) this.#batch = undefined;
  }

  leftovers(position: Followed): Promise<Leftover[]> {
    return this.#registry.leftovers(position);
  }

  async idle(position: Position): Promise<void> {
    if (this.#beatIfDue(position)) await this.producer.commit();
  }

  async close(): Promise<void> {
    // A quota made the transaction time out before there was a rate to go by.
    if (
      this.#batch &&
      this.producer.wasThrottled &&
      this.producer.openForMs >= this.destination.settings.transaction_timeout
    )
      this.pace.batchRows = Math.ceil(Math.min(this.pace.batchRows, rowsOf(this.#batch)) / 4);
    const limit = new AbortController();
    const attempts = [this.producer.abandon(), sleep(ABORT_LIMIT_MS, undefined, { signal: limit.signal })];
    await Promise.race(attempts).catch(() => undefined);
    limit.abort();
    this.destination.cluster.close();
  }

  /** A batch that is not split is one transaction. If that would outlast its time-out, it is planned again, smaller. */
  #requireTimeFor(batch: StreamBatch): void {
    const { recordsTaken, openForMs } = this.producer;
    const rowsInTime = Math.floor(((recordsTaken / openForMs) * this.destination.settings.transaction_timeout) / 2);
    if (recordsTaken === 0 || rowsInTime >= rowsOf(batch)) return;
    this.pace.batchRows = Math.max(1, Math.min(this.pace.batchRows, rowsInTime >> 1));
    const message = `Kafka took only ${recordsTaken} records in ${Math.round(openForMs / 1000)} s, so a transaction now gets ${this.pace.batchRows} rows.`;
    throw new LakewakeError('SINK_UNAVAILABLE', message, {
      remedy: 'If the client has a quota, raise it, or set `transaction_rows` as low.',
    });
  }

  #beatIfDue(position: Position): boolean {
    const intervalMs = this.destination.settings.heartbeat_interval ?? Infinity;
    if (!this.#beat || performance.now() - this.#lastHeartbeatMs < intervalMs) return false;
    const serverName = this.destination.context.owner.name;
    this.#beat({ serverName }, { ts_ms: this.timeMs, snapshot_id: position.snapshotId });
    this.#lastHeartbeatMs = performance.now();
    return true;
  }
}
