import { literal } from '../../engine/sql.js';
import { formatValue } from '../../events/json-values.js';
import { alias, contains, decimalOf, isNested, type Column, type Table } from '../../source/schema.js';
import { arrayElement, postgresType } from './types.js';

/** One column of rows on their way from DuckDB to Postgres. */
export interface Field {
  /** Needs no quotes. */
  name: string;
  /** The Postgres type. */
  type: string;
  /** DuckDB SQL for text that the type reads exactly. */
  text: string;
  /** DuckDB SQL for a value whose binary COPY form the type reads exactly, if there is one. */
  binary?: string;
}

/** Types whose binary form, as DuckDB writes it, is right for every value. */
const BINARY_TYPES: Record<string, string> = {
  null: 'INTEGER',
  boolean: 'BOOLEAN',
  int8: 'SMALLINT',
  int16: 'SMALLINT',
  int32: 'INTEGER',
  int64: 'BIGINT',
  uint8: 'SMALLINT',
  uint16: 'INTEGER',
  uint32: 'BIGINT',
  time: 'TIME',
  uuid: 'UUID',
  blob: 'BLOB',
};

/** The digits that each of DuckDB's integers holds of a decimal. */
const DECIMAL_WIDTHS = [4, 9, 18, 38];
/** About 30,000 BC. */
const TOO_OLD_US = '-1000000000000000000';

const isFloat = (column: Column): boolean => column.type === 'float32' || column.type === 'float64';

/** jsonb has no negative zero, so it is written as a string, as NaN is. */
function keepingNegativeZero(json: string): string {
  const tokens = String.raw`regexp_extract_all(_json, '"(?:[^"\\]|\\.)*"|-0\.0\b|-|[^"-]+')`;
  const mended = `array_to_string(list_transform(${tokens}, lambda _token: if(_token = '-0.0', '"-0.0"', _token)), '')`;
  return `list_transform([${json}], lambda _json: if(contains(_json, '-0.0'), ${mended}, _json))[1]`;
}

/** JSON text as it goes to jsonb. `columns` are those that it holds, and `nul` stands in for U+0000. */
export function jsonbText(json: string, columns: readonly Column[], nul: string | undefined): string {
  const text = columns.some((column) => contains(column, isFloat)) ? keepingNegativeZero(json) : json;
  if (nul === undefined) return text;
  // Escaped backslashes are set aside first, as a character that JSON text cannot hold.
  const replacement = literal(JSON.stringify(nul).slice(1, -1));
  return String.raw`replace(replace(replace(${text}, '\\', chr(1)), '\u0000', ${replacement}), chr(1), '\\')`;
}

function arrayText(element: Column, list: string, nul: string | undefined): string {
  const escaped = String.raw`replace(replace(${cellText(element, '_element', nul)}, '\', '\\'), '"', '\"')`;
  const elements = `list_transform(${list}, lambda _element: coalesce('"' || ${escaped} || '"', 'NULL'))`;
  return `('{' || array_to_string(${elements}, ',') || '}')`;
}

/** DuckDB SQL for the text from which Postgres reads a value. What Postgres cannot hold, it refuses. */
export function cellText(column: Column, value: string, nul: string | undefined): string {
  const element = arrayElement(column);
  if (element) return arrayText(element, value, nul);
  if (isNested(column)) return jsonbText(formatValue(column, value), [column], nul);
  const text = `CAST(${value} AS VARCHAR)`;
  const inMicroseconds = String.raw`regexp_replace(${text}, '(\.\d{6})\d+', '\1')`;
  switch (column.type) {
    case 'varchar':
      return nul === undefined ? value : `replace(${value}, chr(0), ${literal(nul)})`;
    case 'json':
      return jsonbText(text, [], nul);
    case 'variant':
      return jsonbText(`json_extract_string(${formatValue(column, value)}, '$')`, [], nul);
    case 'float32':
      return `if(isnan(${value}), 'NaN', ${text})`;
    // DuckDB's own cast misprints 2^81 and a few others.
    case 'float64':
      return `if(isnan(${value}), 'NaN', CAST(to_json(${value}) AS VARCHAR))`;
    case 'timestamptz':
      return `if(isfinite(${value}), CAST(make_timestamp(epoch_us(${value})) AS VARCHAR) || '+00', ${text})`;
    // Postgres would round, and could move a time into the next day.
    case 'time_ns':
    case 'timestamp_ns':
      return inMicroseconds;
    case 'timestamptz_ns':
      return `if(isfinite(${value}), ${inMicroseconds} || '+00', ${text})`;
    case 'blob':
      return String.raw`('\x' || hex(${value}))`;
    case 'geometry':
      return String.raw`('\x' || hex(ST_AsWKB(${value})))`;
    default:
      return text;
  }
}

/** A jsonb field. Its binary form is a version byte and the text. */
export function jsonbField(name: string, text: string): Field {
  return { name, type: 'jsonb', text, binary: `(chr(1) || ${text})` };
}

function binaryOf(column: Column, value: string, text: string): string | undefined {
  if (column.type === 'varchar') return text;
  const decimal = decimalOf(column);
  if (decimal) {
    // The writer pads the fraction to a multiple of four digits, and overflows if its integer cannot hold them.
    const padded = Math.ceil(decimal.scale / 4) * 4;
    return padded <= (DECIMAL_WIDTHS.find((digits) => decimal.precision <= digits) ?? 0) ? value : undefined;
  }
  if (column.type === 'date') return value;
  if (column.type === 'timestamp' || column.type === 'timestamptz') {
    // The very oldest would wrap around to the far future. Postgres refuses this one, as it should those.
    const tooOld = `make_${column.type}(${TOO_OLD_US})`;
    return `if(${value} < ${tooOld} AND isfinite(${value}), ${tooOld}, ${value})`;
  }
  // There is more than one NaN, and rows are matched by their bytes.
  if (isFloat(column)) return `if(isnan(${value}), CAST('NaN' AS FLOAT), ${value})`;
  const type = BINARY_TYPES[column.type];
  return type && `CAST(${value} AS ${type})`;
}

/** The fields for a relation that has `c<id>` for each of these columns. */
export function fieldsOf(table: Table, replaceNul: string | undefined, columns = table.columns): Field[] {
  return columns.map((column) => {
    const name = alias(column);
    const type = postgresType(column);
    // A replacement could make two keys one.
    const text = cellText(column, name, table.key.some(({ id }) => id === column.id) ? undefined : replaceNul);
    return type === 'jsonb' ? jsonbField(name, text) : { name, type, text, binary: binaryOf(column, name, text) };
  });
}
