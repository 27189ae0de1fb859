import { literal } from '../engine/sql.js';
import type { Column, Table } from '../source/schema.js';
import { connectRow, connectSchema, isNonFinite, type ConnectSchema, type Nesting } from './connect-values.js';
import { debeziumFormat, envelopeEncoder, excerpt } from './debezium-format.js';
import type { EventFormat, Wrapping } from './format.js';

const PAYLOAD_MEMBER = ',"payload":';
const SCHEMA_START = Buffer.from('{"schema":');

function wrap(name: string, fields: object[], version?: number): Wrapping {
  return [
    `{"schema":${JSON.stringify({ type: 'struct', fields, optional: false, name, version })}${PAYLOAD_MEMBER}`,
    '}',
  ];
}

function simpleFields(types: Record<string, string>, optional = false): object[] {
  return Object.entries(types).map(([field, type]) => ({ type, optional, field }));
}

function sourceSchema(): ConnectSchema {
  const text = 'string';
  const fields = [
    ...simpleFields({ version: text, connector: text, name: text, db: text, schema: text, table: text }),
    ...simpleFields({ snapshot: text, snapshot_id: 'int64', lsn: 'int64', ts_ms: 'int64' }),
    ...simpleFields({ author: text, commit_message: text, commit_extra_info: text }, true),
  ];
  return { type: 'struct', fields, optional: false, name: 'io.debezium.connector.ducklake.Source', version: 1 };
}

/** `{schema, payload}`, as Kafka Connect's JsonConverter reads it. It has no NaN and no infinity. */
export function connectFormat(nesting: Nesting, onNonFinite: 'stop' | 'null'): EventFormat {
  const fieldsOf = (columns: Column[], optional: boolean): object[] =>
    columns.map((column) => ({ ...connectSchema(column, nesting), optional, field: column.name }));
  const keyWrapping = (table: Table, topic: string): Wrapping => wrap(`${topic}.Key`, fieldsOf(table.key, false));
  const valueWrapping = (table: Table, topic: string): Wrapping => {
    const image = { type: 'struct', fields: fieldsOf(table.columns, true), optional: true, name: `${topic}.Value` };
    const fields = [
      { ...image, field: 'before' },
      { ...image, field: 'after' },
      ...simpleFields({ op: 'string' }),
      ...simpleFields({ ts_ms: 'int64' }, true),
      { ...sourceSchema(), field: 'source' },
    ];
    return wrap(`${topic}.Envelope`, fields, 2);
  };
  return {
    formatRow: (columns, valueOf) => connectRow(columns, valueOf, nesting),
    recordKey: (table, topic, row) => keyWrapping(table, topic).map(literal).join(` || ${row} || `),
    encoder: (table, topic, origin) => envelopeEncoder(table, valueWrapping(table, topic), origin),
    keyText: (key) => excerpt(Buffer.from(new Unwrapper().unwrap(Buffer.from(key))[1])),
    keySignature: (table, topic) => keyWrapping(table, topic)[0] + debeziumFormat.keySignature(table, topic),
    // Keys that became null would merge, so the user's choice does not reach them.
    isLost: (column, value, isKey) =>
      isKey || onNonFinite === 'stop' ? isNonFinite(column, value, nesting) : undefined,
    valueWrapping,
    wrapping: (name, fields) => wrap(name, simpleFields(fields), 1),
  };
}

/** Splits values into their embedded schema, which few differ in, and their payload. A plain value has none. */
export class Unwrapper {
  readonly wrappings: Wrapping[] = [['', '']];
  #last: { index: number; opening: Buffer } | undefined;

  unwrap(value: Buffer): [wrapping: number, payload: string] {
    const startsWith = (opening: Buffer): boolean => opening.equals(value.subarray(0, opening.length));
    if (!this.#last || !startsWith(this.#last.opening)) {
      const payloadAt = startsWith(SCHEMA_START) ? value.indexOf(PAYLOAD_MEMBER) : -1;
      if (payloadAt < 0) return [0, value.toString()];
      const opening = Buffer.from(value.subarray(0, payloadAt + PAYLOAD_MEMBER.length));
      const known = this.wrappings.findIndex(([before]) => before === opening.toString());
      this.#last = { index: known < 0 ? this.wrappings.push([opening.toString(), '}']) - 1 : known, opening };
    }
    return [this.#last.index, value.toString('utf8', this.#last.opening.length, value.length - 1)];
  }
}
