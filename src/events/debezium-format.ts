import { child, decimalOf, type Column, type TableName } from '../source/schema.js';
import { AFTER_MEMBER, BEFORE_MEMBER, sourceOf } from './envelope.js';
import type { Encoder, EventFormat, Origin, Wrapping } from './format.js';
import { jsonRow } from './json-values.js';

const NULL = Buffer.from('null');
const AFTER = Buffer.from(AFTER_MEMBER);
const BARE: Wrapping = ['', ''];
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

/** Puts Debezium's envelope around rows. What is the same for many events is made once, and never enters DuckDB. */
export function envelopeEncoder(table: TableName, wrapping: Wrapping, { pipeline, snapshots }: Origin): Encoder {
  const opening = Buffer.from(wrapping[0] + BEFORE_MEMBER);
  let last = { snapshot: -1, op: '', mark: '', timeMs: 0, closing: NULL };
  return ({ snapshot, op, before, after }, mark, timeMs) => {
    if (last.snapshot !== snapshot || last.op !== op || last.mark !== mark || last.timeMs !== timeMs) {
      const commit = snapshots.get(snapshot);
      if (!commit) throw new Error(`A row names snapshot ${snapshot}, which its batch lacks.`);
      const closing = `,"op":"${op}","ts_ms":${timeMs},"source":${sourceOf(pipeline, table, commit, mark)}}${wrapping[1]}`;
      last = { snapshot, op, mark, timeMs, closing: Buffer.from(closing) };
    }
    return [opening, before ?? NULL, AFTER, after ?? NULL, last.closing];
  };
}

/** Debezium's events as plain JSON. */
export const debeziumFormat: EventFormat = {
  formatRow: jsonRow,
  recordKey: (_table, _subject, row) => row,
  encoder: (table, _subject, origin) => envelopeEncoder(table, BARE, origin),
  keyText: excerpt,
  keySignature: (table) => JSON.stringify(table.key.map((column) => [column.name, encodingOf(column)])),
  isLost: () => undefined,
  valueWrapping: () => BARE,
  wrapping: () => BARE,
};
