const LONGEST_VARINT = 10;
/** Up to here, a loop copies faster than a call does. */
const SHORT_BYTES = 64;

/** Avro's binary encoding of primitives, in one buffer that grows and is used again. */
export class BinaryWriter {
  length = 0;
  #buffer = Buffer.allocUnsafeSlow(256);

  /** Valid until the next write. */
  get written(): Uint8Array {
    return new Uint8Array(this.#buffer.buffer, 0, this.length);
  }

  byte(value: number): void {
    this.#makeRoom(1);
    this.#buffer[this.length++] = value;
  }

  /** An `int` or a `long`. A `number` must be below 2^52. */
  long(value: number | bigint): void {
    this.#makeRoom(LONGEST_VARINT);
    const buffer = this.#buffer;
    let rest: number;
    if (typeof value === 'bigint') {
      const zigzag = (value << 1n) ^ (value >> 63n);
      rest = Number(zigzag >> 14n);
      buffer[this.length++] = Number(zigzag & 127n) | 128;
      buffer[this.length++] = Number((zigzag >> 7n) & 127n) | 128;
    } else rest = value < 0 ? -2 * value - 1 : 2 * value;
    for (; rest > 127; rest = Math.floor(rest / 128)) buffer[this.length++] = (rest & 127) | 128;
    buffer[this.length++] = rest;
  }

  /** Puts a `long` in the place of the one byte at `at`. */
  replaceByte(at: number, value: number): void {
    if (value < 64) return void (this.#buffer[at] = 2 * value);
    const tail = Uint8Array.from(this.#buffer.subarray(at + 1, this.length));
    this.length = at;
    this.long(value);
    this.raw(tail);
  }

  float(value: number, size: 4 | 8): void {
    this.#makeRoom(size);
    this.length =
      size === 4 ? this.#buffer.writeFloatLE(value, this.length) : this.#buffer.writeDoubleLE(value, this.length);
  }

  /** A `string` or `bytes`. */
  bytes(source: Uint8Array, start = 0, end = source.length): void {
    this.long(end - start);
    this.raw(source, start, end);
  }

  raw(source: Uint8Array, start = 0, end = source.length): void {
    this.#makeRoom(end - start);
    const buffer = this.#buffer;
    if (end - start > SHORT_BYTES) buffer.set(source.subarray(start, end), this.length);
    else for (let from = start, to = this.length; from < end;) buffer[to++] = source[from++]!;
    this.length += end - start;
  }

  /** A decimal's unscaled value in two's complement: in `fixedSize` bytes, or else as `bytes`, and in the fewest. */
  decimal(unscaled: number | bigint, fixedSize?: number): void {
    let size = fixedSize ?? 1;
    if (!fixedSize) {
      const magnitude =
        typeof unscaled === 'bigint' ? (unscaled < 0 ? ~unscaled : unscaled) : Math.max(unscaled, -unscaled - 1);
      for (let limit = 128; magnitude >= limit; limit *= 256) size++;
      this.long(size);
    }
    this.#makeRoom(size);
    if (typeof unscaled === 'number' && size <= 6) this.#buffer.writeIntBE(unscaled, this.length, size);
    else {
      const digits = BigInt.asUintN(size * 8, BigInt(unscaled)).toString(16);
      this.#buffer.write(digits.padStart(size * 2, '0'), this.length, 'hex');
    }
    this.length += size;
  }

  #makeRoom(bytes: number): void {
    if (this.length + bytes <= this.#buffer.length) return;
    const grown = Buffer.allocUnsafeSlow(Math.max(this.length + bytes, 2 * this.#buffer.length));
    this.#buffer.copy(grown, 0, 0, this.length);
    this.#buffer = grown;
  }
}
