import type { AvroType } from './types.js';

/** What the Avro format needs of a registry. A subject here is the registry's, such as `<topic>-value`. */
export interface SchemaRegistry {
  /** The subject's newest schema, if it has one in Avro. */
  latest(subject: string): Promise<AvroType | undefined>;
  /** The schema's id. It throws `SCHEMA_REFUSED` if the subject will not have it. */
  register(subject: string, schema: AvroType): Promise<number>;
  /** Whether to refuse a schema with which old records would be misread, which no registry notices. */
  readonly guardsMeaning: boolean;
  /** Undefined if the id is unknown, or is not of an Avro schema. */
  schema(id: number): Promise<AvroType | undefined>;
}
