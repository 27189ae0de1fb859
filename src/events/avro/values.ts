// Each of the lake's types in Avro, and as the JSON that stands for it between DuckDB and the Avro writer.
import { child, decimalOf, type Column } from '../../source/schema.js';
import { formatList, formatMap, formatStruct, objectOf } from '../json-sql.js';
import { formatValue, unknownType } from '../json-values.js';
import { holdsNonFinite } from '../non-finite.js';
import type { AvroObject } from './types.js';

interface Scalar {
  avro: AvroObject;
  /** SQL for the number that stands for a date or a time. The default is the `debezium` format. */
  count?: (value: string) => string;
  /** The type has infinities, and Avro's has not. */
  isBounded?: true;
}

const plain = (type: string): Scalar => ({ avro: { type } });
const decimal = (precision: number, scale: number): Scalar => ({
  avro: { type: 'bytes', logicalType: 'decimal', precision, scale },
});
const micros = (value: string): string => `epoch_us(${value})`;
const nanos = (value: string): string => `epoch_ns(${value})`;
const instant = (logicalType: string, count: Scalar['count']): Scalar => ({
  avro: { type: 'long', logicalType },
  count,
  isBounded: true,
});
const each = (types: string, scalar: Scalar): [string, Scalar][] => types.split(' ').map((type) => [type, scalar]);

const SCALARS = new Map<string, Scalar>([
  ['null', plain('null')],
  ['boolean', plain('boolean')],
  ...each('int8 int16 int32 uint8 uint16', plain('int')),
  ...each('int64 uint32', plain('long')),
  ['uint64', decimal(20, 0)],
  ...each('int128 uint128', decimal(39, 0)),
  ['float32', plain('float')],
  ['float64', plain('double')],
  [
    'date',
    { avro: { type: 'int', logicalType: 'date' }, count: (value) => `${value} - DATE '1970-01-01'`, isBounded: true },
  ],
  ['time', { avro: { type: 'long', logicalType: 'time-micros' }, count: micros }],
  // Avro has no such logical type. Readers ignore one that they do not know.
  ['time_ns', { avro: { type: 'long', logicalType: 'time-nanos' }, count: nanos }],
  ...each('timestamp timestamp_s timestamp_ms', instant('local-timestamp-micros', micros)),
  ['timestamp_ns', instant('local-timestamp-nanos', nanos)],
  ['timestamptz', instant('timestamp-micros', micros)],
  ['timestamptz_ns', instant('timestamp-nanos', nanos)],
  // Avro's duration has no sign, and only milliseconds.
  ...each('varchar json variant timetz interval', plain('string')),
  ['uuid', { avro: { type: 'string', logicalType: 'uuid' } }],
  ...each('blob geometry', plain('bytes')),
]);

function scalarOf(column: Column): Scalar {
  const sized = decimalOf(column);
  const scalar = sized ? decimal(sized.precision, sized.scale) : SCALARS.get(column.type);
  if (!scalar) throw unknownType(column);
  return scalar;
}

export function avroScalar(column: Column): AvroObject {
  return scalarOf(column).avro;
}

/** Avro's maps have only text keys. */
export function isAvroMap(column: Column): boolean {
  return column.type === 'map' && child(column, 0).type === 'varchar';
}

function format(column: Column, value: string, depth: number): string {
  if (column.type === 'struct') return formatStruct(column, value, depth, format);
  if (column.type === 'list') return formatList(column, value, depth, format);
  if (column.type === 'map')
    return formatMap(column, value, depth, { format, layout: isAvroMap(column) ? 'members' : 'objects' });
  // As a double, a float has the same digits when it is read back.
  if (column.type === 'float32') return formatValue({ ...column, type: 'float64' }, `CAST(${value} AS DOUBLE)`);
  const { count, isBounded } = scalarOf(column);
  if (!count) return formatValue(column, value, depth);
  const json = `CAST(${count(value)} AS VARCHAR)`;
  return isBounded ? `CASE WHEN isfinite(${value}) THEN ${json} END` : json;
}

/** SQL for a row as JSON: as in the `debezium` format, but that dates and times are numbers, or null if infinite. */
export function avroRow(columns: readonly Column[], valueOf: (column: Column) => string): string {
  return objectOf(columns.map((column) => [column.name, format(column, valueOf(column), 0)]));
}

/** SQL for whether a value holds an infinite date. Undefined if its type never does. */
export function isInfiniteDate(column: Column, value: string): string | undefined {
  return holdsNonFinite(column, value, (scalar) => !!scalarOf(scalar).isBounded);
}
