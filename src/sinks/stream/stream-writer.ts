import { readBulkyEvents } from '../../events/bulky-events.js';
import { debeziumFormat } from '../../events/debezium-format.js';
import { endsCopy, eventsOf } from '../../events/envelope.js';
import { readEvents, type PartQuery } from '../../events/event-rows.js';
import type { Encoder, EventFormat, EventRow, Op, Origin } from '../../events/format.js';
import type { StreamBatch, StreamPart } from '../../source/batch.js';
import { withoutRowIds } from '../../source/plan/split.js';
import type { Position, SplitPoint } from '../../source/position.js';
import { displayName, type TableName } from '../../source/schema.js';
import { sumBy } from '../../util/grouping.js';
import { onFilesOf } from '../../source/rows/file-faults.js';
import { requirePlannedRows, withProgress } from '../row-counts.js';
import type { BackgroundTurns, EventCount, Sink, SinkContext } from '../sink.js';
import { EventChecks, refuseDeletedLiveKeys } from './event-checks.js';
import type { ByteChannel, SqlChannel, Transport } from './transport.js';

/** One part on its way out. */
interface Lane extends PartQuery {
  channel: ByteChannel;
  encode: Encoder;
  checks: EventChecks;
  /** Its events so far, with those of earlier runs. */
  events: number;
  counts: Record<Op, number>;
  /** The index of the event that ends a copy, or -1. */
  lastOfCopy: number;
}

function sizeOf({ rows }: StreamPart): number {
  return rows.added + rows.removed;
}

/** Makes a sink of a transport. The writer sees to order, splitting, resuming, keys, sizes and counts. */
export function streamSink(context: SinkContext, transport: Transport): Sink<StreamBatch> {
  return {
    position: transport.position,
    apply: (batch) => new StreamWriter(transport, batch, context).write(),
    background: transport.interleaves
      ? {
          copy: (batch, turns) =>
            new StreamWriter(transport, batch, { ...context, onProgress: turns.onProgress }, turns).write(),
        }
      : undefined,
    idle: async (position) => transport.idle?.(position),
    close: async () => transport.close?.(),
  };
}

class StreamWriter {
  readonly #format: EventFormat;
  readonly #origin: Origin;
  readonly #beganMs = Date.now();
  readonly #counts: EventCount[] = [];
  #rowsDone = 0;
  #uncommittedRows = 0;

  constructor(
    private readonly transport: Transport,
    private readonly batch: StreamBatch,
    private readonly context: SinkContext,
    private readonly turns?: BackgroundTurns,
  ) {
    this.#format = transport.format ?? debeziumFormat;
    this.#origin = { pipeline: context.owner.name, snapshots: new Map(batch.snapshots.map((one) => [one.id, one])) };
  }

  async write(): Promise<EventCount[]> {
    const { parts, snapshots, split, to } = this.batch;
    const resumeAt = split?.resumeAt ?? { part: 0, events: 0 };
    const mergesParts = this.transport.inSnapshotOrder && snapshots.length > 1;
    this.#rowsDone = sumBy(parts.slice(0, resumeAt.part), sizeOf) + resumeAt.events;
    for (const part of parts.slice(resumeAt.part)) await refuseDeletedLiveKeys(this.context.engine, part);
    await this.turns?.take();
    await this.transport.begin?.(this.batch);
    const lanes: Lane[] = [];
    for (const [index, part] of parts.entries()) {
      if (index < resumeAt.part) continue;
      const start = index === resumeAt.part ? resumeAt : { part: index, events: 0 };
      lanes.push(
        ...(await onFilesOf(part.table, this.#open(this.transport.isRepeatable ? withoutRowIds(part) : part, start))),
      );
      if (lanes.length && (!mergesParts || index === parts.length - 1))
        await onFilesOf(lanes.length === 1 ? lanes[0]?.part.table : undefined, this.#send(lanes.splice(0)));
    }
    await this.#commit(to, this.batch);
    return this.#counts;
  }

  /** Gives no lane for a part that has no rows, or that the transport has loaded itself. */
  async #open(part: StreamPart, start: SplitPoint): Promise<Lane[]> {
    const { table, rows } = part;
    // Sorting a big part takes a while, and no transaction should wait for that.
    if (this.turns || sizeOf(part) > (this.transport.batchRows ?? Infinity)) await this.#commitAt(start);
    const channel = await this.transport.channel(part, {
      ...start,
      batch: this.batch,
      origin: this.#origin,
      commit: (options) => this.#commitAt(start, options),
      resume: async () => this.turns?.take(),
      isOverdue: () => this.#isOverdue(),
      count: (op, count) => this.#count(table, op, count),
    });
    if ('load' in channel) return sizeOf(part) ? this.#load(part, channel).then(() => []) : [];
    if (part.isResync && start.events === 0) channel.markResync?.('start');
    if (part.isResync && sizeOf(part) === 0) channel.markResync?.('end');
    if (sizeOf(part) === 0) return [];
    const subject = channel.subject ?? displayName(table);
    const lane = { part, index: start.part, subject, skip: start.events, channel, events: start.events };
    const encode = this.#format.encoder(table, subject, this.#origin);
    const checks = new EventChecks(table, this.#format, this.transport.checksKeys);
    const lastOfCopy = endsCopy(this.batch, part) ? rows.added - 1 : -1;
    return [{ ...lane, maxBytes: channel.maxBytes, encode, checks, lastOfCopy, counts: { d: 0, u: 0, c: 0, r: 0 } }];
  }

  async #load(part: StreamPart, channel: SqlChannel): Promise<void> {
    const { added, removed } = part.rows;
    const progress = { rowsDone: this.#rowsDone, rows: sizeOf(part), shareDone: () => channel.shareDone() };
    const events = await withProgress(this.context, progress, () =>
      channel.load(eventsOf(this.batch, part, this.#origin)),
    );
    this.#rowsDone += sizeOf(part);
    // Each update stands for one removed and one added row.
    const u = Math.max(0, Math.min(sizeOf(part) - events, added, removed));
    requirePlannedRows(part.table, events + u, sizeOf(part));
    this.#countAll(part, { d: removed - u, u, [part.isCopy ? 'r' : 'c']: added - u });
  }

  async #send(lanes: Lane[]): Promise<void> {
    const transport = this.transport;
    const byIndex = new Map(lanes.map((lane) => [lane.index, lane]));
    const rowsAtEnd = this.#rowsDone + sumBy(lanes, ({ part, skip }) => sizeOf(part) - skip);
    const byValues = !!(this.batch.split ?? transport.isRepeatable);
    const options = { format: this.#format, checksKeys: !!transport.checksKeys, byValues };
    const read = lanes.some(({ part }) => part.rows.pieceBytes) ? readBulkyEvents : readEvents;
    for await (const chunk of read(this.context.engine, lanes, options)) {
      await this.turns?.take();
      let isOverdue = this.#isOverdue();
      const mostRows = (this.batch.split && transport.batchRows) ?? Infinity;
      for (const row of chunk) {
        const lane = byIndex.get(row.part)!;
        // The check comes first, so that no commit falls between two rows with one key.
        lane.checks.check(row);
        if (isOverdue || this.#uncommittedRows >= mostRows) {
          await this.#commitAt({ part: lane.index, events: lane.events }, { force: true });
          await this.turns?.take();
        }
        isOverdue = false;
        this.#sendOne(lane, row);
        if (transport.isFull) await transport.flush?.();
      }
      for (const { checks } of lanes) checks.endChunk();
      this.context.signal.throwIfAborted();
      this.context.onProgress(this.#rowsDone);
    }
    for (const { part, channel, events, counts, skip } of lanes) {
      // After a resume, it is not known how many of the earlier events were updates.
      const unknown = Math.max(0, Math.min(sizeOf(part) - events - counts.u, skip, part.rows.added, part.rows.removed));
      requirePlannedRows(part.table, events + counts.u + unknown, sizeOf(part));
      this.#countAll(part, counts);
      if (part.isResync) channel.markResync?.('end');
    }
    this.#rowsDone = rowsAtEnd;
  }

  #sendOne(lane: Lane, row: EventRow): void {
    const mark = lane.events++ === lane.lastOfCopy ? 'last' : lane.part.isCopy ? 'true' : 'false';
    const value = lane.encode(row, mark, this.transport.timeMs ?? this.#beganMs, lane.channel.transactionOf?.(row));
    lane.checks.send(lane.channel, row, value);
    lane.counts[row.op]++;
    const rows = row.op === 'u' ? 2 : 1;
    this.#rowsDone += rows;
    this.#uncommittedRows += rows;
  }

  async #commitAt(point: SplitPoint, { force = false } = {}): Promise<void> {
    // In the background, only a commit lets the other tables in.
    if (!this.batch.split || !(force || this.turns || this.#uncommittedRows > 0)) return;
    await this.#commit(this.batch.split.positionAt(point));
    this.#uncommittedRows = 0;
  }

  #commit(position: Position, completed?: StreamBatch): Promise<void> {
    const store = (whole: Position): Promise<void> => this.transport.commit(whole, completed);
    return this.turns ? this.turns.commit(position, store) : store(position);
  }

  #isOverdue(): boolean {
    return !!(this.transport.isOverdue || this.turns?.isAwaited());
  }

  #countAll({ table }: StreamPart, counts: Partial<Record<Op, number>>): void {
    for (const [op, count] of Object.entries(counts)) this.#count(table, op as Op, count);
  }

  #count(table: TableName, op: Op, count: number): void {
    if (count > 0) this.#counts.push({ table: displayName(table), op, count });
  }
}
