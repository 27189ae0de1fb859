import { setTimeout as sleep } from 'node:timers/promises';
import { LakewakeError } from '../../errors/error.js';
import type { StreamBatch } from '../../source/batch.js';
import type { Position } from '../../source/position.js';
import { nameKey } from '../../source/tables.js';
import type { EventCount, Sink, SinkContext } from '../sink.js';
import { BatchWriter, type BatchOutput } from './batch-writer.js';
import { Producer } from './client/producer.js';
import type { Topic } from './client/topics.js';
import { connect, type Destination } from './destination.js';
import { Ledger } from './ledger.js';
import { addHeartbeat, addShapeChange, noticeTopicSpecs } from './notices.js';
import { OffsetTopic, offsetTopicLost, type StoredOffset } from './offset-topic.js';
import type { KafkaOptions } from './settings.js';
import { TableTopics } from './table-topics.js';

const ABORT_LIMIT_MS = 1500;

interface Opened {
  producer: Producer;
  offsetTopic: OffsetTopic;
  stored: StoredOffset | undefined;
  notices: Partial<Record<keyof ReturnType<typeof noticeTopicSpecs>, Topic>>;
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
  });
  const offsetTopic = found ?? (await OffsetTopic.create(destination));
  const stored = await offsetTopic.read(producer);
  if (!stored && !isNew) throw offsetTopicLost(destination, 'holds no offset');
  producer.continueAfter(stored?.timeMs ?? 0);
  const notices: Opened['notices'] = {};
  for (const [use, spec] of Object.entries(noticeTopicSpecs(destination))) {
    notices[use as keyof typeof notices] = await topics.ensure(spec);
  }
  return { producer, offsetTopic, stored, notices };
}

function placeOf(position: Position | undefined): string {
  return JSON.stringify([position?.snapshotId, position?.split?.part, position?.split?.events]);
}

/**
 * Publishes events and their offset in one Kafka transaction. A crash can leave a transaction open, which
 * `read_committed` consumers never see and the next instance aborts, and new topics that are still empty.
 */
export class KafkaSink implements Sink<StreamBatch> {
  readonly position: Position | undefined;
  readonly #output: BatchOutput;
  readonly #offsetTopic: OffsetTopic;
  readonly #notices: Opened['notices'];
  #committed: Position | undefined;
  #lastHeartbeatMs = -Infinity;

  private constructor(destination: Destination, { producer, offsetTopic, stored, notices }: Opened) {
    this.position = this.#committed = stored?.position;
    this.#offsetTopic = offsetTopic;
    this.#notices = notices;
    const ledger = new Ledger(destination, stored?.ledger ?? []);
    this.#output = {
      destination,
      producer,
      ledger,
      tableTopics: new TableTopics(destination, ledger),
      deadLetters: notices.deadLetters,
      commit: (position) => this.#commit(position),
    };
  }

  static async open(options: KafkaOptions, context: SinkContext): Promise<KafkaSink> {
    const destination = await connect(options, context);
    try {
      return new KafkaSink(destination, await fenceAndRead(destination));
    } catch (error) {
      destination.cluster.close();
      throw error;
    }
  }

  async apply(batch: StreamBatch): Promise<EventCount[]> {
    if (placeOf(batch.from) !== placeOf(this.#committed)) {
      throw new LakewakeError('FENCED', 'The sink does not stand where the batch starts.');
    }
    const { ledger, tableTopics } = this.#output;
    await tableTopics.prepare(batch);
    if (!batch.from) ledger.noteStart(batch);
    const writer = new BatchWriter(this.#output, batch);
    if (!batch.split?.resumeAt) this.#announceShapes(batch, writer);
    const counts = await writer.write();
    for (const change of batch.shapeChanges) {
      ledger.noteShape(change, batch.to.snapshotId);
      if (change.before && !change.after) tableTopics.forget(change.before);
    }
    await this.#commit(batch.to);
    return counts;
  }

  async idle(position: Position): Promise<void> {
    if (this.#beatIfDue(position)) await this.#output.producer.commit();
  }

  async close(): Promise<void> {
    const limit = new AbortController();
    const attempts = [this.#output.producer.abandon(), sleep(ABORT_LIMIT_MS, undefined, { signal: limit.signal })];
    await Promise.race(attempts).catch(() => undefined);
    limit.abort();
    this.#output.destination.cluster.close();
  }

  /** A changed key stops the sink at the snapshot that changed it, and not at some later row. */
  #announceShapes(batch: StreamBatch, writer: BatchWriter): void {
    const withParts = new Set(batch.parts.map((part) => nameKey(part.table)));
    const snapshot = batch.snapshots.at(-1) ?? batch.head;
    for (const change of batch.shapeChanges) {
      if (change.after && !withParts.has(nameKey(change.after))) writer.requireContinuity(change.after, []);
      if (this.#notices.schemaChanges) addShapeChange(this.#output, this.#notices.schemaChanges, change, snapshot);
    }
  }

  async #commit(position: Position): Promise<void> {
    const { producer, ledger } = this.#output;
    this.#beatIfDue(position);
    this.#offsetTopic.add(producer, position, ledger);
    await producer.commit();
    this.#committed = position;
  }

  #beatIfDue(position: Position): boolean {
    const intervalMs = this.#output.destination.settings.heartbeat_interval ?? Infinity;
    if (!this.#notices.heartbeats || performance.now() - this.#lastHeartbeatMs < intervalMs) return false;
    addHeartbeat(this.#output, this.#notices.heartbeats, position);
    this.#lastHeartbeatMs = performance.now();
    return true;
  }
}
