import { child, decimalOf, type Column } from '../source/columns.js';
import type { Table } from '../source/tables.js';
import { connectRow, connectSchema, isNonFinite, type ConnectSchema, type Nesting } from './connect-spelling.js';
import type { RowSpeller } from './envelope.js';
import { jsonRow } from './spelling.js';

export const PAYLOAD_MEMBER = ',"payload":';

/** The text that stands before and after a payload. */
export type Wrapping = readonly [before: string, after: string];

/** How a table's rows become the keys and values of records. */
export interface EventFormat {
  spellRow: RowSpeller;
  keyWrapping(table: Table, topic: string): Wrapping;
  valueWrapping(table: Table, topic: string): Wrapping;
  /** Wraps the payload of a struct with these fields. */
  wrapping(name: string, fields: Record<string, 'string' | 'int64'>): Wrapping;
  /** Two keys with equal values have equal bytes if their tables give the same text here. */
  keySignature(table: Table, topic: string): string;
  /** SQL for whether a value holds something that this format spells as null. Undefined if it never does. */
  isLost(column: Column, value: string): string | undefined;
}

const BARE: Wrapping = ['', ''];

/** Types with one name here spell every value that they share alike, so widening among them moves no key. */
function spellingOf(column: Column): unknown {
  const { type, children } = column;
  if (type === 'struct') return children.map((field) => [field.name, spellingOf(field)]);
  if (type === 'list') return { list: spellingOf(child(column, 0)) };
  if (type === 'map') return { map: children.map(spellingOf), isObject: child(column, 0).type === 'varchar' };
  if (/^(?:u?int(?:8|16|32)|int64)$/.test(type)) return 'number';
  if (/^(?:uint64|u?int128)$/.test(type)) return 'scale 0';
  if (/^timestamp(?:_m?s)?$/.test(type)) return 'timestamp';
  if (type === 'uuid' || type === 'json') return 'varchar';
  const decimal = decimalOf(column);
  return decimal ? `scale ${decimal.scale}` : type;
}

export function plainFormat(): EventFormat {
  return {
    spellRow: jsonRow,
    keyWrapping: () => BARE,
    valueWrapping: () => BARE,
    wrapping: () => BARE,
    keySignature: (table) => JSON.stringify(table.key.map((column) => [column.name, spellingOf(column)])),
    isLost: () => undefined,
  };
}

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

/** `{schema, payload}`, as Kafka Connect's JsonConverter reads it. */
export function connectFormat(nesting: Nesting): EventFormat {
  const fieldsOf = (columns: Column[], optional: boolean): object[] =>
    columns.map((column) => ({ ...connectSchema(column, nesting), optional, field: column.name }));
  const keyWrapping = (table: Table, topic: string): Wrapping => wrap(`${topic}.Key`, fieldsOf(table.key, false));
  return {
    spellRow: (columns, valueOf) => connectRow(columns, valueOf, nesting),
    keyWrapping,
    valueWrapping: (table, topic) => {
      const image = { type: 'struct', fields: fieldsOf(table.columns, true), optional: true, name: `${topic}.Value` };
      const fields = [
        { ...image, field: 'before' },
        { ...image, field: 'after' },
        ...simpleFields({ op: 'string' }),
        ...simpleFields({ ts_ms: 'int64' }, true),
        { ...sourceSchema(), field: 'source' },
      ];
      return wrap(`${topic}.Envelope`, fields, 2);
    },
    wrapping: (name, fields) => wrap(name, simpleFields(fields), 1),
    keySignature: (table, topic) => keyWrapping(table, topic)[0] + plainFormat().keySignature(table, topic),
    isLost: (column, value) => isNonFinite(column, value, nesting),
  };
}
