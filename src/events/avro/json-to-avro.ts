// Avro libraries take objects, which would round long numbers and cost more than all the rest of an event.
import { BinaryWriter } from './binary-writer.js';
import { JsonScanner } from './json-scanner.js';
import { asObject, originalName, type AvroObject, type AvroType } from './types.js';

/** Reads one value, and writes it. */
type Step = (json: JsonScanner, avro: BinaryWriter) => void;

const TRUE = Buffer.from('true');
const CLOSE = Buffer.from('}');

const string: Step = (json, avro) => {
  const start = json.at;
  if (json.skipString()) return avro.bytes(json.bytes, start + 1, json.at - 1);
  json.at = start;
  avro.bytes(Buffer.from(json.value() as string));
};

const integer: Step = (json, avro) => avro.long(json.integer());

const PRIMITIVES: Record<string, Step> = {
  null: (json) => json.skipValue(),
  boolean(json, avro) {
    const isTrue = json.take(TRUE);
    if (!isTrue) json.skipValue();
    avro.byte(isTrue ? 1 : 0);
  },
  int: integer,
  long: integer,
  // A NaN or an infinity comes as a string.
  float: (json, avro) => avro.float(Number(json.value()), 4),
  double: (json, avro) => avro.float(Number(json.value()), 8),
  string,
  bytes: (json, avro) => avro.bytes(Buffer.from(json.value() as string, 'base64')),
};

/** Null is the first branch, if there is one. Any other value belongs to the last. */
function union(branches: AvroType[]): Step {
  const last = branches.length - 1;
  const step = compile(branches[last]!);
  return (json, avro) => {
    if (json.takeNull()) return avro.byte(0);
    avro.long(last);
    step(json, avro);
  };
}

function block(item: Step): Step {
  return (json, avro) => {
    const countAt = avro.length;
    let count = 0;
    avro.byte(0);
    for (; json.hasMore(); count++) item(json, avro);
    if (count === 0) return;
    avro.replaceByte(countAt, count);
    avro.byte(0);
  };
}

function record({ fields = [] }: AvroObject): Step {
  const members = fields.map((field, index) => {
    const name = originalName(field.name);
    return { name, label: Buffer.from(`${index ? ',' : '{'}${JSON.stringify(name)}:`), step: compile(field.type) };
  });
  // A row may have only some of its columns, such as the key's. The others are null.
  const inAnyOrder: Step = (json, avro) => {
    const places = json.members();
    const end = json.at;
    for (const { name, step } of members) {
      json.at = places.get(name) ?? -1;
      if (json.at < 0) avro.byte(0);
      else step(json, avro);
    }
    json.at = end;
  };
  return (json, avro) => {
    const [start, length] = [json.at, avro.length];
    let index = 0;
    for (let member; (member = members[index]) && json.take(member.label); index++) member.step(json, avro);
    if (index === members.length && json.take(CLOSE)) return;
    json.at = start;
    avro.length = length;
    inAnyOrder(json, avro);
  };
}

function compile(type: AvroType): Step {
  if (Array.isArray(type)) return union(type);
  const schema = asObject(type);
  if (schema.logicalType === 'decimal') return (json, avro) => avro.decimal(json.integer(), schema.size);
  if (schema.fields) return record(schema);
  if (schema.items) return block(compile(schema.items));
  if (schema.values) {
    const value = compile(schema.values);
    return block((json, avro) => {
      string(json, avro);
      json.at++;
      value(json, avro);
    });
  }
  const step = PRIMITIVES[schema.type];
  if (!step) throw new Error(`lakewake writes no Avro ${schema.type}.`);
  return step;
}

/** Turns JSON, as `avroRow` writes it, into Avro of one type. */
export class JsonToAvro {
  readonly #json = new JsonScanner();
  readonly #avro = new BinaryWriter();
  readonly #step: Step;

  /** Each result starts with `header`. */
  constructor(
    type: AvroType,
    private readonly header: Uint8Array = new Uint8Array(),
  ) {
    this.#step = compile(type);
    this.#avro.raw(header);
  }

  /** One value, or two after one another. The result is valid until the next call. */
  convert(first: Uint8Array, second?: Uint8Array): Uint8Array {
    this.#avro.length = this.header.length;
    this.#write(first);
    if (second) this.#write(second);
    return this.#avro.written;
  }

  #write(bytes: Uint8Array): void {
    this.#json.bytes = bytes;
    this.#json.at = 0;
    this.#step(this.#json, this.#avro);
  }
}
