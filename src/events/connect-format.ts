import { literal } from '../engine/sql.js';
import type { Column, Table } from '../source/schema.js';
import { connectRow, connectSchema, isNonFinite, type Nesting } from './connect-values.js';
import { debeziumFormat, excerpt } from './debezium-format.js';
import { simpleFields, SOURCE, TRANSACTION_BLOCK } from './debezium-schemas.js';
import { envelopeEncoder } from './encoders.js';
import type { EventFormat, Wrapping } from './format.js';
import { JsonReader, PAYLOAD_MEMBER } from './json-reader.js';

function wrap(schema: object): Wrapping {
  return [`{"schema":${JSON.stringify(schema)}${PAYLOAD_MEMBER}`, '}'];
}

function wrapStruct(name: string, fields: object[], version?: number): Wrapping {
  return wrap({ type: 'struct', fields, optional: false, name, version });
}

/** `{schema, payload}`, as Kafka Connect's JsonConverter reads it. It has no NaN and no infinity. */
export function connectFormat(nesting: Nesting, onNonFinite: 'stop' | 'null', hasTransactions = false): EventFormat {
  const fieldsOf = (columns: Column[], optional: boolean): object[] =>
    columns.map((column) => ({ ...connectSchema(column, nesting), optional, field: column.name }));
  const keyWrapping = (table: Table, topic: string): Wrapping => wrapStruct(`${topic}.Key`, fieldsOf(table.key, false));
  const valueWrapping = (table: Table, topic: string): Wrapping => {
    const image = { type: 'struct', fields: fieldsOf(table.columns, true), optional: true, name: `${topic}.Value` };
    const fields = [
      { ...image, field: 'before' },
      { ...image, field: 'after' },
      ...simpleFields({ op: 'string' }),
      ...simpleFields({ ts_ms: 'int64' }, true),
      { ...SOURCE, field: 'source' },
      ...(hasTransactions ? [{ ...TRANSACTION_BLOCK, field: 'transaction' }] : []),
    ];
    return wrapStruct(`${topic}.Envelope`, fields, 2);
  };
  return {
    formatRow: (columns, valueOf) => connectRow(columns, valueOf, nesting),
    recordKey: (table, topic, row) => keyWrapping(table, topic).map(literal).join(` || ${row} || `),
    encoder: (table, topic, origin) =>
      envelopeEncoder(table, origin, { wrapping: valueWrapping(table, topic), hasTransactions }),
    keyText: (key) => excerpt(Buffer.from(new JsonReader().read(Buffer.from(key))[1])),
    keySignature: (table, topic) => keyWrapping(table, topic)[0] + debeziumFormat.keySignature(table, topic),
    // Keys that became null would merge, so the user's choice does not reach them.
    isLost: (column, value, isKey) =>
      isKey || onNonFinite === 'stop' ? isNonFinite(column, value, nesting) : undefined,
    schemaBytes: (table, topic) => Buffer.byteLength(valueWrapping(table, topic).join('')),
    noticeEncoder: (_topic, _role, schema) =>
      Promise.resolve((notice) => Buffer.from(wrap(schema).join(JSON.stringify(notice)))),
    reader: () => new JsonReader(),
  };
}
