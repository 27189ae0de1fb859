import { originalName, resolverFor, type AvroObject, type AvroType } from './types.js';

class BinaryReader {
  #at = 0;

  constructor(private readonly buffer: Buffer) {}

  get isAtEnd(): boolean {
    return this.#at === this.buffer.length;
  }

  long(): number | bigint {
    const start = this.#at;
    let zigzag = 0;
    for (let scale = 1, byte = 128; byte > 127; scale *= 128)
      zigzag += ((byte = this.buffer.readUInt8(this.#at++)) & 127) * scale;
    if (zigzag <= Number.MAX_SAFE_INTEGER) return zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
    const exact = this.buffer
      .subarray(start, this.#at)
      .reduceRight((sum, byte) => (sum << 7n) | BigInt(byte & 127), 0n);
    return (exact >> 1n) ^ -(exact & 1n);
  }

  /** It is never more than the bytes that there are. */
  count(): number {
    const count = Number(this.long());
    if (count < 0 || count > this.buffer.length) throw new RangeError('A count does not fit the record.');
    return count;
  }

  bytes(size = this.count()): Buffer {
    if (this.#at + size > this.buffer.length) throw new RangeError('The record ends early.');
    return this.buffer.subarray(this.#at, (this.#at += size));
  }
}

type Step = (avro: BinaryReader) => string;

/** With an exponent, DuckDB reads even a whole number as a double. */
function float(value: number): string {
  if (!Number.isFinite(value)) return `"${value}"`;
  return Object.is(value, -0) ? '-0.0' : value.toExponential();
}

function decimal(bytes: Buffer, scale: number): string {
  const unscaled = BigInt.asIntN(bytes.length * 8, BigInt(`0x0${bytes.toString('hex')}`));
  const digits = String(unscaled < 0 ? -unscaled : unscaled).padStart(scale + 1, '0');
  return `"${unscaled < 0 ? '-' : ''}${scale ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits}"`;
}

const string: Step = (avro) => JSON.stringify(avro.bytes().toString());

const PRIMITIVES: Record<string, Step> = {
  null: () => 'null',
  boolean: (avro) => String(avro.bytes(1)[0] === 1),
  int: (avro) => String(avro.long()),
  long: (avro) => String(avro.long()),
  float: (avro) => float(avro.bytes(4).readFloatLE()),
  double: (avro) => float(avro.bytes(8).readDoubleLE()),
  string,
  bytes: (avro) => `"${avro.bytes().toString('base64')}"`,
};

function blocks(avro: BinaryReader, item: Step): string {
  const items = [];
  for (let count = avro.count(); count > 0; count = avro.count()) while (count--) items.push(item(avro));
  return items.join();
}

const unknown: Step = () => {
  throw new RangeError('The record has a type that lakewake does not write.');
};

function compile(type: AvroType, resolve: (type: AvroType) => AvroObject): Step {
  if (Array.isArray(type)) {
    const branches = type.map((branch) => compile(branch, resolve));
    return (avro) => (branches[avro.count()] ?? unknown)(avro);
  }
  const { type: kind, logicalType, scale = 0, size, fields, items, values } = resolve(type);
  if (logicalType === 'decimal') return (avro) => decimal(avro.bytes(size), scale);
  if (fields) {
    const members = fields.map((field) => {
      const [label, step] = [`${JSON.stringify(originalName(field.name))}:`, compile(field.type, resolve)];
      return (avro: BinaryReader) => label + step(avro);
    });
    return (avro) => `{${members.map((member) => member(avro)).join()}}`;
  }
  const inner = items ?? values;
  if (!inner) return PRIMITIVES[kind] ?? unknown;
  const item = compile(inner, resolve);
  return items
    ? (avro) => `[${blocks(avro, item)}]`
    : (avro) => `{${blocks(avro, () => `${string(avro)}:${item(avro)}`)}}`;
}

/** The inverse of `JsonToAvro`. It gives undefined for bytes that lakewake did not write with this schema. */
export function avroToJson(schema: AvroType): (bytes: Buffer) => string | undefined {
  let step: Step | undefined;
  return (bytes) => {
    const avro = new BinaryReader(bytes);
    try {
      const json = (step ??= compile(schema, resolverFor(schema)))(avro);
      return avro.isAtEnd ? json : undefined;
    } catch (error) {
      if (error instanceof RangeError) return undefined;
      throw error;
    }
  };
}
