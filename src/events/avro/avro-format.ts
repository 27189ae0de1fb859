import { onSink } from '../../errors/codes.js';
import { LakewakeError } from '../../errors/error.js';
import { declaredType, displayName, type Column, type Table } from '../../source/schema.js';
import { excerpt } from '../debezium-format.js';
import type { ConnectSchema, Encoder, EventFormat, EventReader, Origin, Role } from '../format.js';
import { AvroReader } from './avro-reader.js';
import type { SchemaRegistry } from './schema-registry.js';
import { RowSchema } from './table-schema.js';
import { fromConnect } from './types.js';
import { avroRow, isInfiniteDate } from './values.js';
import { avroEncoder, framer, type Registered } from './wire.js';

function columnsOf(table: Table, role: Role): Column[] {
  return role === 'key' ? table.key : table.columns;
}

function signatureOf(table: Table, role: Role): string {
  return JSON.stringify(columnsOf(table, role).map((column) => [column.name, declaredType(column)]));
}

/** Debezium's envelope and key in Avro, with their schemas in a registry. */
export class AvroFormat implements EventFormat {
  readonly formatRow = avroRow;
  readonly keyText = excerpt;
  /** By the registry's subject, and then by `signatureOf`. */
  readonly #registered = new Map<string, Map<string, Registered>>();

  constructor(
    private readonly registry: SchemaRegistry,
    private readonly onNonFinite: 'stop' | 'null',
  ) {}

  async prepare(table: Table, topic: string, earlier?: Table): Promise<void> {
    avroRow(table.columns, () => 'NULL');
    if (table.key.length > 0) await this.#register(table, topic, 'key', earlier);
    await this.#register(table, topic, 'value', earlier);
  }

  recordKey(_table: Table, _topic: string, row: string): string {
    return row;
  }

  keyEncoder(table: Table, topic: string): (key: Uint8Array) => Uint8Array {
    return framer(this.#of(table, topic, 'key'));
  }

  encoder(table: Table, topic: string, origin: Origin): Encoder {
    return avroEncoder(this.#of(table, topic, 'value'), table, origin);
  }

  /** The schema's id is among a key's bytes. */
  keySignature(table: Table, topic: string): string {
    return String(this.#of(table, topic, 'key').id);
  }

  isLost(column: Column, value: string, isKey: boolean): string | undefined {
    return isKey || this.onNonFinite === 'stop' ? isInfiniteDate(column, value) : undefined;
  }

  async noticeEncoder(topic: string, role: Role, notice: ConnectSchema): Promise<(notice: object) => Uint8Array> {
    const schema = fromConnect(notice);
    const frame = framer({ id: await this.registry.register(`${topic}-${role}`, schema), schema });
    return (value) => frame(Buffer.from(JSON.stringify(value)));
  }

  reader(): EventReader {
    return new AvroReader(this.registry);
  }

  #of(table: Table, topic: string, role: Role): Registered {
    const registered = this.#registered.get(`${topic}-${role}`)?.get(signatureOf(table, role));
    if (!registered) throw new Error(`No ${role} schema was prepared for ${displayName(table)}.`);
    return registered;
  }

  async #register(table: Table, topic: string, role: Role, earlier: Table | undefined): Promise<void> {
    const [subject, signature] = [`${topic}-${role}`, signatureOf(table, role)];
    const known = this.#registered.get(subject) ?? new Map<string, Registered>();
    // A table that goes back to earlier columns needs a new schema, which reads the one in between.
    if (known.has(signature) && (!earlier || signatureOf(earlier, role) === signature)) return;
    const columns = earlier?.id === table.id ? columnsOf(earlier, role) : undefined;
    const maker = new RowSchema({ schema: await this.registry.latest(subject), columns });
    const schema = role === 'key' ? maker.key(topic, table.key) : maker.envelope(topic, table.columns);
    const [column] = maker.misread;
    if (column && this.registry.guardsMeaning) {
      const message = `The column ${column} of ${displayName(table)} has a new type, with which Avro would misread the earlier records of ${subject}.`;
      const remedy = `Give the table a new topic with \`topics\`, and run ${onSink('resync')}. If no consumer reads old records with a newer schema, set \`allow_new_meaning: true\` in \`schema_registry\` instead.`;
      throw new LakewakeError('SCHEMA_REFUSED', message, { column, remedy });
    }
    known.set(signature, { id: await this.registry.register(subject, schema), schema });
    this.#registered.set(subject, known);
  }
}
