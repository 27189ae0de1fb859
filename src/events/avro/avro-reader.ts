import type { TableName } from '../../source/schema.js';
import type { Encoder, EventReader, Origin } from '../format.js';
import { JsonReader } from '../json-reader.js';
import { avroToJson } from './avro-to-json.js';
import type { SchemaRegistry } from './schema-registry.js';
import type { AvroType } from './types.js';
import { avroEncoder, HEADER_BYTES, schemaIdOf } from './wire.js';

/** Reads each record with the schema that it names. Its forms are the negated ids, and those of JSON beside them. */
export class AvroReader implements EventReader {
  readonly #json = new JsonReader();
  readonly #known = new Map<number, { schema: AvroType; decode: ReturnType<typeof avroToJson> } | undefined>();

  constructor(private readonly registry: SchemaRegistry) {}

  async learn(encoded: (Buffer | null)[]): Promise<void> {
    for (const id of encoded.map(schemaIdOf)) {
      if (id === undefined || this.#known.has(id)) continue;
      const schema = id > 0 ? await this.registry.schema(id) : undefined;
      this.#known.set(id, schema ? { schema, decode: avroToJson(schema) } : undefined);
    }
  }

  read(value: Buffer): [form: number, json: string] {
    const id = schemaIdOf(value);
    return id === undefined ? this.#json.read(value) : [-id, this.#decode(id, value) ?? ''];
  }

  readKey(key: Buffer): string | undefined {
    const id = schemaIdOf(key);
    const json = id === undefined ? undefined : this.#decode(id, key);
    return json && `[${id},${json}]`;
  }

  encoder(form: number, table: TableName, origin: Origin): Encoder {
    const schema = form < 0 && this.#known.get(-form)?.schema;
    return schema ? avroEncoder({ id: -form, schema }, table, origin) : this.#json.encoder(form, table, origin);
  }

  #decode(id: number, bytes: Buffer): string | undefined {
    return this.#known.get(id)?.decode(bytes.subarray(HEADER_BYTES));
  }
}
