// Kafka's record batch, format 2: https://kafka.apache.org/documentation/#recordbatch
import { crc32c } from '@node-rs/crc32';
import { LakewakeError } from '../../../errors/error.js';
import { CODECS, COMPRESSIONS, type Compression } from './compression.js';
import { Code, refusal } from './failures.js';

/** A record's value in pieces, which saves joining them. Null is a tombstone. */
export type Value = readonly Uint8Array[] | null;

export const HEADER_BYTES = 61;
/** Where the header's fields lie. The length counts from `leaderEpoch`, and the checksum covers all from `attributes`. */
const AT = {
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  crc: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  firstTime: 27,
  maxTime: 35,
  producerId: 43,
  producerEpoch: 51,
  sequence: 53,
  count: 57,
};
const NO_HEADERS = Buffer.of(0);
const CODEC_MASK = 0x07;
const TRANSACTIONAL = 0x10;
const CONTROL = 0x20;

function varintBytes(value: number): number {
  return value < 64 ? 1 : value < 8192 ? 2 : value < 1 << 20 ? 3 : value < 1 << 27 ? 4 : 5;
}

function byteLengthOf(value: Value): number {
  let length = 0;
  if (value) for (const piece of value) length += piece.length;
  return length;
}

/** Records that are compressed, and lack only their header. */
export interface PackedRecords {
  bytes: Buffer;
  count: number;
  compression: Compression;
}

/** Writes records straight into one buffer. They share a timestamp. */
export class RecordBuffer {
  #buffer: Buffer;
  #length = 0;
  #count = 0;

  constructor(expectedBytes: number) {
    this.#buffer = Buffer.allocUnsafe(expectedBytes);
  }

  /** A record's headers, as `add` takes them. */
  static headers(headers: Record<string, string>): Uint8Array {
    const texts = Object.entries(headers).flatMap((pair) => pair.map((text) => Buffer.from(text)));
    const encoded = new RecordBuffer(5 * (texts.length + 1) + byteLengthOf(texts));
    encoded.#writeVarint(texts.length / 2);
    for (const text of texts) {
      encoded.#writeVarint(text.length);
      encoded.#write(text);
    }
    return encoded.#buffer.subarray(0, encoded.#length);
  }

  get length(): number {
    return this.#length;
  }

  /** Adds a record, unless the batch would then be over `maxBytes`. */
  add(key: Uint8Array | null, value: Value, maxBytes: number, headers: Uint8Array = NO_HEADERS): boolean {
    const keyBytes = key?.length ?? 0;
    const valueBytes = byteLengthOf(value);
    const bodyBytes =
      2 +
      headers.length +
      varintBytes(this.#count) +
      varintBytes(keyBytes) +
      keyBytes +
      varintBytes(valueBytes) +
      valueBytes;
    const end = this.#length + varintBytes(bodyBytes) + bodyBytes;
    if (HEADER_BYTES + end > maxBytes) return false;
    if (end > this.#buffer.length) {
      const grown = Buffer.allocUnsafe(Math.min(maxBytes, Math.max(end, this.#buffer.length * 4)));
      this.#buffer.copy(grown, 0, 0, this.#length);
      this.#buffer = grown;
    }
    this.#writeVarint(bodyBytes);
    this.#buffer[this.#length++] = 0; // attributes
    this.#buffer[this.#length++] = 0; // timestamp delta
    this.#writeVarint(this.#count++);
    this.#writeVarint(key ? keyBytes : -1);
    if (key) this.#write(key);
    this.#writeVarint(value ? valueBytes : -1);
    if (value) for (const piece of value) this.#write(piece);
    if (headers === NO_HEADERS) this.#buffer[this.#length++] = 0;
    else this.#write(headers);
    return true;
  }

  /** Compresses the records, unless that would make them longer. */
  pack(compression: Compression): PackedRecords {
    const plain: PackedRecords = {
      bytes: this.#buffer.subarray(0, this.#length),
      count: this.#count,
      compression: 'none',
    };
    if (compression === 'none') return plain;
    const bytes = CODECS[compression].compress(plain.bytes);
    return bytes.length < this.#length ? { bytes, count: this.#count, compression } : plain;
  }

  #write(bytes: Uint8Array): void {
    this.#buffer.set(bytes, this.#length);
    this.#length += bytes.length;
  }

  #writeVarint(value: number): void {
    let rest = ((value << 1) ^ (value >> 31)) >>> 0;
    for (; rest > 127; rest >>>= 7) this.#buffer[this.#length++] = (rest & 127) | 128;
    this.#buffer[this.#length++] = rest;
  }
}

export interface BatchOrigin {
  producerId: bigint;
  producerEpoch: number;
  sequence: number;
  timeMs: number;
}

/** A transactional record batch: its header, then its records. */
export function encodeBatch({ bytes, count, compression }: PackedRecords, origin: BatchOrigin): Buffer[] {
  const header = Buffer.alloc(HEADER_BYTES);
  header.writeInt32BE(HEADER_BYTES - AT.leaderEpoch + bytes.length, AT.length);
  header.writeInt32BE(-1, AT.leaderEpoch);
  header.writeInt8(2, AT.magic);
  header.writeInt16BE(TRANSACTIONAL | COMPRESSIONS.indexOf(compression), AT.attributes);
  header.writeInt32BE(count - 1, AT.lastOffsetDelta);
  header.writeBigInt64BE(BigInt(origin.timeMs), AT.firstTime);
  header.writeBigInt64BE(BigInt(origin.timeMs), AT.maxTime);
  header.writeBigInt64BE(origin.producerId, AT.producerId);
  header.writeInt16BE(origin.producerEpoch, AT.producerEpoch);
  header.writeInt32BE(origin.sequence, AT.sequence);
  header.writeInt32BE(count, AT.count);
  header.writeUInt32BE(crc32c(bytes, crc32c(header.subarray(AT.attributes))), AT.crc);
  return [header, bytes];
}

export interface StoredRecord {
  offset: number;
  /** The time that the producer gave it. */
  timeMs: number;
  key: Buffer | null;
  value: Buffer | null;
}

export interface StoredBatch {
  lastOffset: number;
  producerId: bigint;
  isTransactional: boolean;
  /** It holds a transaction's marker, and no data. */
  isControl: boolean;
  records(): StoredRecord[];
}

function decompress(batch: Buffer): Buffer {
  const compression = COMPRESSIONS[batch.readInt16BE(AT.attributes) & CODEC_MASK];
  if (compression) return CODECS[compression].decompress(batch.subarray(HEADER_BYTES));
  throw refusal(Code.UNSUPPORTED_COMPRESSION, 'give records back in a form that lakewake reads');
}

function decodeRecords(batch: Buffer): StoredRecord[] {
  const count = batch.readInt32BE(AT.count);
  if (count === 0) return [];
  const bytes = decompress(batch);
  let at = 0;
  const varint = (): number => {
    let zigzag = 0;
    for (let scale = 1, byte = 128; byte > 127; scale *= 128) zigzag += ((byte = bytes.readUInt8(at++)) & 127) * scale;
    return zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
  };
  const field = (length: number): Buffer | null => (length < 0 ? null : bytes.subarray(at, (at += length)));
  const firstOffset = Number(batch.readBigInt64BE(0));
  const firstTimeMs = Number(batch.readBigInt64BE(AT.firstTime));
  return Array.from({ length: count }, () => {
    const end = varint() + at++;
    const timeMs = firstTimeMs + varint();
    const record = { timeMs, offset: firstOffset + varint(), key: field(varint()), value: field(varint()) };
    at = end;
    return record;
  });
}

/** The whole batches of a fetch. */
export function* decodeBatches(fetched: Buffer): Generator<StoredBatch> {
  for (let start = 0; start + HEADER_BYTES <= fetched.length;) {
    const end = start + AT.leaderEpoch + fetched.readInt32BE(start + AT.length);
    if (end > fetched.length) return;
    const batch = fetched.subarray(start, end);
    if (batch[AT.magic] !== 2 || batch.readUInt32BE(AT.crc) !== crc32c(batch.subarray(AT.attributes))) {
      throw new LakewakeError('SINK_UNAVAILABLE', 'Kafka gave back a record batch that fails its checksum.');
    }
    const attributes = batch.readInt16BE(AT.attributes);
    yield {
      lastOffset: Number(batch.readBigInt64BE(0)) + batch.readInt32BE(AT.lastOffsetDelta),
      producerId: batch.readBigInt64BE(AT.producerId),
      isTransactional: (attributes & TRANSACTIONAL) !== 0,
      isControl: (attributes & CONTROL) !== 0,
      records: () => decodeRecords(batch),
    };
    start = end;
  }
}
