// Confluent's wire format: a zero, the schema's id in four bytes, then the Avro.
import type { TableName } from '../../source/schema.js';
import { perFacts } from '../encoders.js';
import type { Encoder, Origin } from '../format.js';
import { JsonToAvro } from './json-to-avro.js';
import { FACTS, imageOf, TRANSACTION } from './table-schema.js';
import type { AvroType } from './types.js';

export const HEADER_BYTES = 5;
const NULL = Buffer.from('null');
const NO_TRANSACTION = Buffer.of(0);

export interface Registered {
  id: number;
  schema: AvroType;
}

function headerOf(id: number): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  header.writeInt32BE(id, 1);
  return header;
}

/** Undefined for bytes in another format. */
export function schemaIdOf(bytes: Buffer | null): number | undefined {
  return bytes && bytes.length >= HEADER_BYTES && bytes[0] === 0 ? bytes.readInt32BE(1) : undefined;
}

/** The result is valid until the next call. */
export function framer({ id, schema }: Registered): (json: Uint8Array) => Uint8Array {
  const converter = new JsonToAvro(schema, headerOf(id));
  return (json) => converter.convert(json);
}

export function avroEncoder({ id, schema }: Registered, table: TableName, origin: Origin): Encoder {
  const images = new JsonToAvro(['null', imageOf(schema) ?? 'null'], headerOf(id));
  const facts = new JsonToAvro({ type: 'record', fields: FACTS });
  const blocks = new JsonToAvro(TRANSACTION);
  const closing = perFacts(table, origin, ({ op, timeMs, source }) =>
    facts.convert(Buffer.from(`{"source":${source},"op":"${op}","ts_ms":${timeMs}}`)),
  );
  return (row, mark, timeMs, transaction) => [
    images.convert(row.before ?? NULL, row.after ?? NULL),
    closing(row, mark, timeMs),
    transaction ? blocks.convert(Buffer.from(JSON.stringify(transaction))) : NO_TRANSACTION,
  ];
}
