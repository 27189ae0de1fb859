import { child, decimalOf, type Column } from '../source/schema.js';
import { envelopeEncoder } from './encoders.js';
import type { EventFormat } from './format.js';
import { JsonReader } from './json-reader.js';
import { jsonRow } from './json-values.js';

const EXCERPT_CHARACTERS = 1000;

/** The start of some text, for a message. */
export function excerpt(bytes: Uint8Array): string {
  const text = Buffer.from(bytes.subarray(0, 16 * EXCERPT_CHARACTERS)).toString();
  return text.length > EXCERPT_CHARACTERS ? `${text.slice(0, EXCERPT_CHARACTERS)}…` : text;
}

/** Types with one name here write every value that they share alike, so widening among them moves no key. */
function encodingOf(column: Column): unknown {
  const { type, children } = column;
  if (type === 'struct') return children.map((field) => [field.name, encodingOf(field)]);
  if (type === 'list') return { list: encodingOf(child(column, 0)) };
  if (type === 'map') return { map: children.map(encodingOf), isObject: child(column, 0).type === 'varchar' };
  if (/^(?:u?int(?:8|16|32)|int64)$/.test(type)) return 'number';
  if (/^(?:uint64|u?int128)$/.test(type)) return 'scale 0';
  if (/^timestamp(?:_m?s)?$/.test(type)) return 'timestamp';
  if (type === 'uuid' || type === 'json') return 'varchar';
  const decimal = decimalOf(column);
  return decimal ? `scale ${decimal.scale}` : type;
}

/** Debezium's events as plain JSON. */
export function plainFormat(hasTransactions: boolean): EventFormat {
  return {
    formatRow: jsonRow,
    recordKey: (_table, _subject, row) => row,
    encoder: (table, _subject, origin) => envelopeEncoder(table, origin, { hasTransactions }),
    keyText: excerpt,
    keySignature: (table) => JSON.stringify(table.key.map((column) => [column.name, encodingOf(column)])),
    isLost: () => undefined,
    noticeEncoder: () => Promise.resolve((notice) => Buffer.from(JSON.stringify(notice))),
    reader: () => new JsonReader(),
  };
}

export const debeziumFormat = plainFormat(false);
