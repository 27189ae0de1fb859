import { setImmediate } from 'node:timers/promises';
import { onSink } from '../../errors/codes.js';
import { LakewakeError } from '../../errors/error.js';
import { debeziumFormat } from '../../events/debezium-format.js';
import { KeptOffset } from '../../offsets/kept-offset.js';
import type { OffsetStore } from '../../offsets/store.js';
import { ownRange, type StreamBatch, type StreamPart } from '../../source/batch.js';
import { awaitingCopy, type Position, type TableState } from '../../source/position.js';
import { displayName, nameKey } from '../../source/schema.js';
import { nap } from '../../util/alarm.js';
import { BatchTooLarge, type Sink, type SinkContext } from '../sink.js';
import { streamSink } from '../stream/stream-writer.js';
import type { ByteChannel, PartStart, Transport } from '../stream/transport.js';
import type { Pace } from './pace.js';
import { Receiver, type Signed } from './receiver.js';
import { BodyWriter, type Body } from './request-body.js';
import type { WebhookSettings } from './settings.js';

/** How long a close waits for the reply to a request that is under way. */
const CLOSE_LIMIT_MS = 1500;

/** What outlives the open sink. */
export interface Memory {
  pace: Pace;
  reached?: { stream: string; snapshotId: number };
}

export function storeOf({ offsetStore, owner }: SinkContext): OffsetStore {
  if (offsetStore) return offsetStore;
  throw new LakewakeError(
    'OFFSETS_DISABLED',
    `Sink ${owner.sink} keeps its offset in the lake, and was given no store.`,
  );
}

export async function openWebhook(
  settings: WebhookSettings,
  context: SinkContext,
  memory: Memory,
): Promise<Sink<StreamBatch>> {
  const offset = await KeptOffset.open(storeOf(context), context.owner);
  const { stream, snapshotId: snapshot } = memory.reached ?? {};
  // The offset goes back with a restored catalog, so only this process can tell.
  if (
    stream === offset.stream &&
    context.snapshotInLake !== undefined &&
    offset.position &&
    offset.position.snapshotId < snapshot!
  )
    throw new LakewakeError(
      'LAKE_REWOUND',
      `The receiver was sent snapshot ${snapshot}, and the offset has gone back since.`,
      { snapshot },
    );
  return streamSink(context, new WebhookTransport(settings, context, offset, memory));
}

/** The position from which a copy is taken at the same snapshot again, so that its events are the same ones. */
function aboutToCopy({ from, to, own, parts, split }: StreamBatch): Position | undefined {
  if (own || split?.resumeAt || !parts.some(({ isCopy }) => isCopy)) return undefined;
  const due = new Map<string, TableState['copy']>(
    parts.map((part) => [nameKey(part.table), part.isResync ? 'again' : 'now']),
  );
  const states = new Map(
    [...(from?.tables ?? []).filter((state) => due.has(nameKey(state))), ...to.tables].map((state) => [
      nameKey(state),
      state,
    ]),
  );
  return {
    ...to,
    tables: [...states].map(([name, state]) => (due.has(name) ? awaitingCopy(state, due.get(name)) : state)),
  };
}

/** A receiver knows its rows by their keys' JSON. */
function refuseChangedKeys(batch: StreamBatch): void {
  for (const { before, after } of batch.shapeChanges) {
    if (!before?.key.length || !after?.key.length) continue;
    if (debeziumFormat.keySignature(before, '') === debeziumFormat.keySignature(after, '')) continue;
    const [table, snapshot] = [displayName(after), batch.snapshots[0]?.id];
    const message = `The key of ${table} has a new type in snapshot ${snapshot}, and is written differently in events.`;
    throw new LakewakeError('KEY_CHANGED', message, {
      table,
      snapshot,
      remedy: `Run ${onSink('resync')} for the table.`,
    });
  }
}

/**
 * Posts one request for each commit, and then moves the offset. A crash between the two repeats that request. In a split
 * batch the next request is made while this one is under way, and leaves only once the offset has moved.
 */
class WebhookTransport implements Transport {
  readonly checksKeys = true;
  readonly inSnapshotOrder = true;
  readonly isRepeatable = true;
  readonly position: Position | undefined;
  readonly #closing = new AbortController();
  readonly #receiver: Receiver;
  readonly #bodies = new BodyWriter();
  #underWay: Promise<void> = Promise.resolve();
  /** Set until the batch's first request. */
  #unsent: StreamBatch | undefined;

  constructor(
    settings: WebhookSettings,
    private readonly context: SinkContext,
    private readonly offset: KeptOffset,
    private readonly memory: Memory,
  ) {
    this.position = offset.position;
    const signal = AbortSignal.any([context.signal, this.#closing.signal]);
    this.#receiver = new Receiver(settings, { ...context, signal }, memory.pace);
  }

  get batchRows(): number {
    return this.memory.pace.batchRows;
  }

  begin(batch: StreamBatch): void {
    refuseChangedKeys(batch);
    this.#unsent = batch;
  }

  channel(part: StreamPart, start: PartStart): ByteChannel {
    return this.#bodies.channel(part, start, this.offset.stream);
  }

  async commit(position: Position, completed?: StreamBatch): Promise<void> {
    const body = this.#bodies.take();
    const request = body && this.#receiver.sign(body.id, body.bytes);
    await this.#underWay;
    const { from, to } = completed ? ownRange(completed) : {};
    // After a rewind, the receiver is meant to take the events again.
    const startsOver = !!from && !!to && from.steeredBy !== to.steeredBy && completed?.parts.length === 0;
    const posted = body && request ? this.#post(body, request) : Promise.resolve();
    this.#underWay = posted.then(async () => {
      await this.offset.move(position, { startsOver });
      this.memory.reached = { stream: this.offset.stream, snapshotId: position.snapshotId };
    });
    // The failure is thrown by whoever waits next.
    this.#underWay.catch(() => undefined);
    // The request leaves only on a turn of the event loop, and the next one is made while it is away.
    await (completed ? this.#underWay : setImmediate());
  }

  async close(): Promise<void> {
    await Promise.race([this.#underWay.catch(() => undefined), nap(CLOSE_LIMIT_MS, this.#closing.signal)]);
    this.#closing.abort();
  }

  async #post({ events, first, bytes }: Body, request: Signed): Promise<void> {
    const [unsent, { pace }] = [this.#unsent, this.memory];
    this.#unsent = undefined;
    const start = unsent && aboutToCopy(unsent);
    if (unsent) await (start ? this.offset.move(start) : this.offset.requireUnfenced());
    if (await this.#receiver.post(request, { beforeRetry: () => this.offset.requireUnfenced() }))
      return pace.noteAccepted();
    const refusal = `The webhook at ${this.#receiver.origin} answered 413 to ${bytes.length} bytes`;
    if (events > 1) {
      pace.halve(events);
      this.context.log.warn({ batch_size: pace.batchRows }, `${refusal}, so its batches are halved.`);
      throw new BatchTooLarge();
    }
    // The other tables must not pay for this one row.
    pace.reset();
    const remedy = `Raise the receiver's limit or leave the large column out, then run ${onSink('resume')}.`;
    if (!first) throw new LakewakeError('WEBHOOK_REFUSED', `${refusal}.`);
    const row = `${first.key ? `the row ${first.key}` : 'a row'} of ${first.table} in snapshot ${first.snapshot}`;
    throw new LakewakeError('EVENT_TOO_LARGE', `${refusal}, which hold only the event for ${row}.`, {
      ...first,
      remedy,
    });
  }
}
