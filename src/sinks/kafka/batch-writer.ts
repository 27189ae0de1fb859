import { endsCopy, type Op } from '../../events/envelope.js';
import type { Wrapping } from '../../events/formats.js';
import type { StreamBatch, StreamPart } from '../../source/batch.js';
import type { Position, SplitPoint } from '../../source/position.js';
import type { Snapshot } from '../../source/snapshots.js';
import { displayName, nameKey, type TableName } from '../../source/tables.js';
import type { EventCount } from '../sink.js';
import { EventRecords, type Output } from './event-records.js';
import { eventQuery, readAhead, readEvents } from './event-rows.js';
import type { Ledger } from './ledger.js';
import { RowChecks } from './row-checks.js';
import { staleKeyQuery, staleKeysOf } from './stale-keys.js';
import type { TableTopics } from './table-topics.js';
import { loadTopicRows } from './topic-rows.js';

/** A split batch commits at least this often, so that wide rows or a slow link never meet the time-out. */
const COMMIT_EVERY_MS = 10_000;

export interface BatchOutput extends Output {
  ledger: Ledger;
  tableTopics: TableTopics;
  /** Commits what has been added, with this position. */
  commit(position: Position): Promise<void>;
}

/** Adds one batch's events to the producer. It commits on the way if the batch is split, but never at its end. */
export class BatchWriter {
  readonly #output: BatchOutput;
  readonly #batch: StreamBatch;
  readonly #snapshots: Map<number, Snapshot>;
  readonly #counts: EventCount[] = [];
  #rowsDone = 0;
  #rowsCommitted = 0;

  constructor(output: BatchOutput, batch: StreamBatch) {
    this.#output = output;
    this.#batch = batch;
    this.#snapshots = new Map(batch.snapshots.map((snapshot) => [snapshot.id, snapshot]));
  }

  async write(): Promise<EventCount[]> {
    const resumeAt = this.#batch.split?.resumeAt ?? { part: 0, events: 0 };
    for (const [index, part] of this.#batch.parts.entries()) {
      if (index >= resumeAt.part)
        await this.#writePart(part, index === resumeAt.part ? resumeAt : { part: index, events: 0 });
      else this.#rowsCommitted = this.#rowsDone += part.rows.added + part.rows.removed;
    }
    return this.#counts;
  }

  /** Throws if a table's key or topic has changed while consumers hold rows under the old one. */
  requireContinuity(table: StreamPart['table'], earlierParts: StreamPart[]): void {
    const conflict = this.#output.ledger.conflict(table, this.#batch.to.snapshotId);
    if (!conflict) return;
    const isSame = (other: TableName): boolean => nameKey(other) === nameKey(table);
    const liveRows = earlierParts
      .filter((part) => isSame(part.table))
      .reduce((sum, { rows }) => sum + rows.added - rows.removed, this.#batch.from?.tables.find(isSame)?.rows ?? 0);
    if (liveRows > 0) throw conflict;
    const message = 'The key or topic of a table changed. No row is left under the old one.';
    this.#output.destination.context.log.warn({ table: displayName(table) }, message);
  }

  async #writePart(part: StreamPart, start: SplitPoint): Promise<void> {
    const { ledger, tableTopics, destination } = this.#output;
    const { table, rows, isCopy } = part;
    const written = ledger.of(table)?.written;
    const partitions = tableTopics.of(table).leaders.length;
    const mayHaveStaleKeys = isCopy && (written ? !!written.key : part.isResync && table.key.length > 0);
    // Sorting a big part, or reading a topic, takes a while, and no transaction should wait for that.
    if (mayHaveStaleKeys || rows.added + rows.removed > destination.settings.transaction_rows)
      await this.#commitAt(start);
    const halfSent = start.events > 0 && ledger.conflict(table, this.#batch.to.snapshotId);
    if (halfSent) throw halfSent;
    if (!isCopy) this.requireContinuity(table, this.#batch.parts.slice(0, start.part));
    if (mayHaveStaleKeys && start.events === 0) await this.#deleteStaleKeys(part, start);
    if (written?.key && written.partitions !== partitions) {
      const message = `The topic now has ${partitions} partitions, not ${written.partitions}, so keys have moved among them.`;
      destination.context.log.warn(
        { table: displayName(table) },
        `${message} A consumer that lags may see a key's events out of order.`,
      );
    }
    ledger.noteEvents(table, { partitions, isCopy });
    if (rows.added + rows.removed > 0) await this.#writeEvents(part, start);
  }

  async #writeEvents(part: StreamPart, start: SplitPoint): Promise<void> {
    const { destination, producer } = this.#output;
    const { table, rows } = part;
    const records = this.#recordsOf(table, destination.format.valueWrapping(table, destination.names.topicOf(table)));
    const checks = new RowChecks(table);
    const counts: Record<Op, number> = { c: 0, u: 0, d: 0, r: 0 };
    const mark = part.isCopy ? 'true' : 'false';
    const lastOfCopy = endsCopy(this.#batch, part) ? rows.added - 1 : -1;
    const rowsAtEnd = this.#rowsDone + rows.added + rows.removed;
    this.#rowsDone += start.events;
    this.#rowsCommitted += start.events;
    let events = start.events;
    const query = eventQuery(destination, part, { byValues: !!this.#batch.split, skip: events });
    for await (const chunk of readEvents(destination.context.engine, query)) {
      let isDue = this.#isOverdue();
      for (const row of chunk) {
        // The check comes first, so that no commit falls between two rows with one key.
        checks.check(row);
        if (isDue || this.#isFull()) await this.#commitAt({ part: start.part, events });
        isDue = false;
        records.add(row, events++ === lastOfCopy ? 'last' : mark);
        counts[row.op]++;
        this.#rowsDone += row.op === 'u' ? 2 : 1;
        if (producer.isFull) await producer.flush();
      }
      checks.endChunk();
      this.#reportProgress();
    }
    // After a resume, it is not known how many of the earlier events were updates.
    const isWhole = start.events > 0 ? this.#rowsDone <= rowsAtEnd : this.#rowsDone === rowsAtEnd;
    if (!isWhole) throw new Error(`The events of ${displayName(table)} do not add up to the rows that were planned.`);
    this.#rowsCommitted += rowsAtEnd - this.#rowsDone;
    this.#rowsDone = rowsAtEnd;
    for (const op of ['d', 'u', 'c', 'r'] as const) this.#count(table, op, counts[op]);
  }

  /** It asks the topic what is left to delete, so it can be cut short and done again. */
  async #deleteStaleKeys(part: StreamPart, start: SplitPoint): Promise<void> {
    const { destination, producer, tableTopics } = this.#output;
    const topic = tableTopics.of(part.table);
    const onProgress = (): void => this.#reportProgress();
    const inTopic = await loadTopicRows(destination, topic, { upToMs: producer.timeMs - 1, onProgress });
    const records = inTopic.wrappings.map((wrapping) => this.#recordsOf(part.table, wrapping));
    const snapshot = this.#batch.snapshots.at(-1)?.id ?? this.#batch.to.snapshotId;
    let count = 0;
    for await (const chunk of readAhead(
      destination.context.engine,
      staleKeyQuery(destination, part, inTopic),
      staleKeysOf,
    )) {
      for (const { key, partition, wrapping, row: before } of chunk) {
        if (before)
          records[wrapping]?.add({ snapshot, op: 'd', key, before, after: null, fault: null }, 'false', partition);
        else producer.add(topic, partition, key, null);
        if (producer.isFull) await producer.flush();
      }
      count += chunk.length;
      if (this.#isOverdue()) await this.#commitAt(start);
      onProgress();
    }
    await inTopic.drop();
    if (count > 0) await this.#commitAt(start, { evenIfNoRows: true });
    this.#count(part.table, 'd', count);
  }

  #recordsOf(table: TableName, wrapping: Wrapping): EventRecords {
    const topic = this.#output.tableTopics.of(table);
    return new EventRecords(this.#output, { table, topic, wrapping, snapshots: this.#snapshots });
  }

  #isFull(): boolean {
    return (
      !!this.#batch.split && this.#rowsDone - this.#rowsCommitted >= this.#output.destination.settings.transaction_rows
    );
  }

  #isOverdue(): boolean {
    const { producer, destination } = this.#output;
    return producer.openForMs > Math.min(COMMIT_EVERY_MS, destination.settings.transaction_timeout / 4);
  }

  async #commitAt(point: SplitPoint, { evenIfNoRows = false } = {}): Promise<void> {
    const hasWork = evenIfNoRows || this.#rowsDone > this.#rowsCommitted || this.#output.producer.openForMs > 0;
    if (!this.#batch.split || !hasWork) return;
    await this.#output.commit(this.#batch.split.positionAt(point));
    this.#rowsCommitted = this.#rowsDone;
  }

  #count(table: TableName, op: Op, count: number): void {
    if (count > 0) this.#counts.push({ table: displayName(table), op, count });
  }

  #reportProgress(): void {
    const { context } = this.#output.destination;
    context.signal.throwIfAborted();
    context.onProgress(this.#rowsDone);
  }
}
