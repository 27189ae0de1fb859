import { createHash } from 'node:crypto';
import { crc32c } from '@node-rs/crc32';
import type { ErrorContext } from '../../errors/error.js';
import { excerpt } from '../../events/debezium-format.js';
import { sourceOf } from '../../events/envelope.js';
import type { EventRow } from '../../events/format.js';
import { ownRange, type StreamPart } from '../../source/batch.js';
import { displayName, nameKey } from '../../source/schema.js';
import type { ByteChannel, PartStart } from '../stream/transport.js';

const OPENING = '{"events":[';
const COMMA = 0x2c;
const NULL = Buffer.from('null');

function digest(text: string, digits: number): string {
  return createHash('sha256').update(text).digest('hex').slice(0, digits);
}

/** The events of one request. */
export interface Body {
  id: string;
  bytes: Buffer;
  /** Marks are not counted. */
  events: number;
  /** Of the first event. */
  first: ErrorContext | undefined;
}

/** Collects events, each with its id and its key, until they are taken as a request's body. */
export class BodyWriter {
  #buffer = Buffer.allocUnsafe(65_536);
  #taken = Buffer.allocUnsafe(65_536);
  #length = 0;
  #events = 0;
  #ids = '';
  #first: ErrorContext | undefined;

  /** Undefined if nothing was added. Its bytes are valid until something is added after the next one is taken. */
  take(): Body | undefined {
    if (this.#length === 0) return undefined;
    this.#text(']}');
    const bytes = this.#buffer.subarray(0, this.#length);
    [this.#buffer, this.#taken] = [this.#taken, this.#buffer];
    const body = { id: `msg_${digest(this.#ids, 32)}`, bytes, events: this.#events, first: this.#first };
    [this.#length, this.#events, this.#first, this.#ids] = [0, 0, undefined, ''];
    return body;
  }

  /**
   * An event's id is its place among its table's events in the snapshot, so a repeat has the same one. It also holds a
   * checksum of the rows, so that no other event can pass for a repeat after snapshots have expired.
   */
  channel(part: StreamPart, { batch, origin, events: sent }: PartStart, stream: string): ByteChannel {
    const { table, isCopy } = part;
    const { snapshotId, steeredBy } = ownRange(batch).to;
    const prefix = digest(JSON.stringify([stream, nameKey(table), isCopy && steeredBy]), 16);
    let place = { snapshot: snapshotId, events: sent };
    return {
      send: (row: EventRow, value) => {
        const { snapshot, op, key, before, after } = row;
        if (place.snapshot !== snapshot) place = { snapshot, events: 0 };
        const checksum = crc32c(after ?? NULL, before ? crc32c(before) : 0)
          .toString(16)
          .padStart(8, '0');
        this.#open(`${prefix}-${snapshot}-${op}${++place.events}-${checksum}`);
        this.#bytes(key ?? NULL);
        const envelopeAt = this.#length;
        for (const piece of value) this.#bytes(piece);
        // The envelope's members join the id and the key, so its brace becomes a comma.
        this.#buffer[envelopeAt] = COMMA;
        this.#first ??= { table: displayName(table), key: key ? excerpt(key) : undefined, snapshot };
        this.#events++;
      },
      markResync: (edge) => {
        const source = sourceOf(origin.pipeline, table, origin.snapshots.get(snapshotId)!, 'true');
        this.#open(`${prefix}-${snapshotId}-${edge}`);
        this.#text(`null,"before":null,"after":null,"op":"resync_${edge}","ts_ms":${Date.now()},"source":${source}}`);
      },
    };
  }

  #open(id: string): void {
    this.#ids += id;
    this.#text(`${this.#length ? ',' : OPENING}{"id":"${id}","key":`);
  }

  #text(text: string): void {
    this.#makeRoom(3 * text.length);
    this.#length += this.#buffer.write(text, this.#length);
  }

  #bytes(bytes: Uint8Array): void {
    this.#makeRoom(bytes.length);
    this.#buffer.set(bytes, this.#length);
    this.#length += bytes.length;
  }

  #makeRoom(bytes: number): void {
    if (this.#length + bytes > this.#buffer.length)
      this.#buffer = Buffer.concat([this.#buffer.subarray(0, this.#length)], 2 * (this.#length + bytes));
  }
}
