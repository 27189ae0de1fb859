import { createHash } from 'node:crypto';
import { LakewakeError } from '../../errors/error.js';
import { AFTER_MEMBER, BEFORE_MEMBER, closingOf, sourceOf, type CopyMark, type Op } from '../../events/envelope.js';
import { PAYLOAD_MEMBER, type Wrapping } from '../../events/formats.js';
import type { Snapshot } from '../../source/snapshots.js';
import { displayName, type TableName } from '../../source/tables.js';
import { partitionOf } from './client/partitioner.js';
import type { Producer } from './client/producer.js';
import { byteLengthOf } from './client/record-batch.js';
import type { Topic } from './client/topics.js';
import type { Destination } from './destination.js';
import type { EventRow } from './event-rows.js';

const NULL = Buffer.from('null');
const AFTER = Buffer.from(AFTER_MEMBER);
const EXCERPT_CHARACTERS = 1000;

/** Where records are added. */
export interface Output {
  destination: Destination;
  producer: Producer;
  /** Set with `on_oversize: dead_letter`. */
  deadLetters: Topic | undefined;
}

function excerpt(bytes: Uint8Array): string {
  const text = Buffer.from(bytes.subarray(0, 16 * EXCERPT_CHARACTERS)).toString();
  return text.length > EXCERPT_CHARACTERS ? `${text.slice(0, EXCERPT_CHARACTERS)}…` : text;
}

/** A record's key for people: without its schema, and cut if it is very long. */
export function keyText(key: Uint8Array): string {
  const bytes = Buffer.from(key);
  const payloadAt = bytes.subarray(0, 11).toString() === '{"schema":{' ? bytes.indexOf(PAYLOAD_MEMBER) : -1;
  return excerpt(payloadAt < 0 ? bytes : bytes.subarray(payloadAt + PAYLOAD_MEMBER.length, -1));
}

/** Puts the envelope around a table's rows. What is the same for many events is made once, and never enters DuckDB. */
export class EventRecords {
  readonly #output: Output;
  readonly #table: TableName;
  readonly #topic: Topic;
  readonly #snapshots: Map<number, Snapshot>;
  readonly #opening: Buffer;
  readonly #ending: string;
  #closing = { snapshot: -1, op: '', mark: '', timeMs: 0, bytes: NULL };

  constructor(
    output: Output,
    to: { table: TableName; topic: Topic; wrapping: Wrapping; snapshots: Map<number, Snapshot> },
  ) {
    this.#output = output;
    this.#table = to.table;
    this.#topic = to.topic;
    this.#snapshots = to.snapshots;
    this.#opening = Buffer.from(to.wrapping[0] + BEFORE_MEMBER);
    this.#ending = to.wrapping[1];
  }

  /** Adds an event to the transaction, and after a keyed delete its tombstone. */
  add(row: EventRow, mark: CopyMark, partition = partitionOf(row.key, this.#topic.leaders.length)): void {
    const { producer, destination } = this.#output;
    const value = [
      this.#opening,
      row.before ?? NULL,
      AFTER,
      row.after ?? NULL,
      this.#closingOf(row.snapshot, row.op, mark),
    ];
    const fits = producer.add(this.#topic, partition, row.key, value);
    if (!fits) this.#refuse(row, byteLengthOf(value) + (row.key?.length ?? 0));
    // A delete that went to the dead letters must still remove its key.
    if (row.op === 'd' && row.key && (destination.settings.tombstones || !fits)) {
      producer.add(this.#topic, partition, row.key, null);
    }
  }

  #closingOf(snapshot: number, op: Op, mark: CopyMark): Buffer {
    const { timeMs } = this.#output.producer;
    const last = this.#closing;
    if (last.snapshot === snapshot && last.op === op && last.mark === mark && last.timeMs === timeMs) return last.bytes;
    const commit = this.#snapshots.get(snapshot);
    if (!commit) throw new Error(`A row names snapshot ${snapshot}, which its batch lacks.`);
    const source = sourceOf(this.#output.destination.context.owner.name, this.#table, commit, mark);
    this.#closing = { snapshot, op, mark, timeMs, bytes: Buffer.from(closingOf(op, timeMs, source) + this.#ending) };
    return this.#closing.bytes;
  }

  /** Stops the sink, or adds a dead letter in the event's place. */
  #refuse(row: EventRow, bytes: number): void {
    const { producer, deadLetters, destination } = this.#output;
    const { name: topic, maxBytes } = this.#topic;
    const context = {
      table: displayName(this.#table),
      key: row.key ? keyText(row.key) : undefined,
      snapshot: row.snapshot,
    };
    const which = context.key
      ? `the row ${context.key} of ${context.table}`
      : `a row of ${context.table}, which has no key,`;
    const message = `The event for ${which} in snapshot ${row.snapshot} has ${bytes} bytes, and ${topic} takes ${maxBytes}.`;
    const image = row.after ?? row.before ?? NULL;
    const facts = {
      error: 'EVENT_TOO_LARGE',
      topic,
      schema: this.#table.schema,
      table: this.#table.name,
      op: row.op,
      snapshot_id: row.snapshot,
      bytes,
      max_bytes: maxBytes,
      row_sha256: createHash('sha256').update(image).digest('hex'),
      row_start: row.key ? undefined : excerpt(image),
    };
    // The key is spliced in, because parsing it would round its numbers.
    const key = context.key?.endsWith('…') ? JSON.stringify(context.key) : (context.key ?? 'null');
    const letter = [Buffer.from(`{"key":${key},${JSON.stringify(facts).slice(1)}`)];
    const letterKey = Buffer.from(JSON.stringify([topic, row.snapshot, row.op, facts.row_sha256]));
    if (!deadLetters || !producer.add(deadLetters, 0, letterKey, letter)) {
      throw new LakewakeError('EVENT_TOO_LARGE', message, context);
    }
    destination.context.log.warn(
      { ...context, code: 'EVENT_TOO_LARGE' },
      `${message} It is reported in ${deadLetters.name}.`,
    );
  }
}
