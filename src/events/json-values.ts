import { LakewakeError } from '../errors/error.js';
import { child, decimalOf, type Column } from '../source/schema.js';
import {
  isoDate,
  isoDuration,
  isoTime,
  isoTimeNs,
  isoTimestamp,
  isoTimestampNs,
  isoTimestampTz,
  isoTimestampTzNs,
  isoTimeTz,
} from './iso-time.js';
import { escaped, formatList, formatMap, formatStruct, objectOf, orNull, quoted } from './json-sql.js';

const bare = (value: string): string => `CAST(${value} AS VARCHAR)`;
const asText = (value: string): string => quoted(bare(value));
const base64 = (value: string): string => quoted(`to_base64(${value})`);

function float(value: string, digits: string): string {
  return `CASE WHEN isfinite(${value}) THEN ${digits} WHEN isnan(${value}) THEN '"NaN"'
    WHEN ${value} > 0 THEN '"Infinity"' WHEN ${value} < 0 THEN '"-Infinity"' END`;
}

/**
 * DuckDB writes a variant's NaN and infinities bare, which is not JSON. One pass over strings and such words puts the
 * words between two control characters, which JSON text cannot hold, and those then become quotes.
 */
function variant(value: string): string {
  // Parquet sorts an object's fields and an inlined row does not, so a flush would otherwise change the text.
  const json = bare(`CAST(variant_normalize(${value}) AS JSON)`);
  const marked = String.raw`regexp_replace(${json}, '("(?:[^"\\]|\\.)*")|(NaN|-?Infinity)', '\1' || chr(1) || '\2' || chr(2), 'g')`;
  const valid = `translate(replace(${marked}, chr(1) || chr(2), ''), chr(1) || chr(2), '""')`;
  return `CASE WHEN ${value} IS NOT NULL THEN ${escaped(valid)} END`;
}

const SCALARS: Record<string, (value: string) => string> = {
  null: bare,
  boolean: bare,
  int8: bare,
  int16: bare,
  int32: bare,
  int64: bare,
  uint8: bare,
  uint16: bare,
  uint32: bare,
  uint64: asText,
  int128: asText,
  uint128: asText,
  float32: (value) => float(value, bare(value)),
  // A cast to text gives 2^82 for 2^81.
  float64: (value) => float(value, bare(`to_json(${value})`)),
  date: isoDate,
  time: isoTime,
  time_ns: isoTimeNs,
  timetz: isoTimeTz,
  timestamp: isoTimestamp,
  timestamp_s: isoTimestamp,
  timestamp_ms: isoTimestamp,
  timestamp_ns: isoTimestampNs,
  timestamptz: isoTimestampTz,
  timestamptz_ns: isoTimestampTzNs,
  interval: isoDuration,
  varchar: escaped,
  json: escaped,
  uuid: asText,
  blob: base64,
  geometry: (value) => base64(`ST_AsWKB(${value})`),
  variant,
};

export function unknownType(column: Column): LakewakeError {
  const message = `The column ${column.name} has the type ${column.type}, which events cannot carry.`;
  return new LakewakeError('VALUE_UNSUPPORTED', message, { column: column.name });
}

/** The `debezium` format of a value. A NULL stays SQL's NULL. */
export function formatValue(column: Column, value: string, depth = 0): string {
  if (column.type === 'struct') return formatStruct(column, value, depth, formatValue);
  if (column.type === 'list') return formatList(column, value, depth, formatValue);
  if (column.type === 'map') {
    const layout = child(column, 0).type === 'varchar' ? 'members' : 'objects';
    return formatMap(column, value, depth, { format: formatValue, layout });
  }
  const decimal = decimalOf(column);
  if (decimal) {
    // With no room for a whole digit, DuckDB writes .5 for 0.5.
    return decimal.scale < decimal.precision ? asText(value) : quoted(`replace(${bare(value)}, '.', '0.')`);
  }
  const format = Object.hasOwn(SCALARS, column.type) ? SCALARS[column.type] : undefined;
  if (!format) throw unknownType(column);
  return format(value);
}

/** SQL for a value's JSON text in the `debezium` format. A NULL gives the text `null`. */
export function jsonValue(column: Column, value: string): string {
  return orNull(formatValue(column, value));
}

/** SQL for the JSON text of an object with these columns, in the `debezium` format. */
export function jsonRow(columns: readonly Column[], valueOf: (column: Column) => string): string {
  return objectOf(columns.map((column) => [column.name, formatValue(column, valueOf(column))]));
}
