import { child, decimalOf, isNested, type Column } from '../source/schema.js';
import type { ConnectSchema } from './format.js';
import { escaped, formatList, formatMap, formatStruct, objectOf, quoted } from './json-sql.js';
import { formatValue, unknownType } from './json-values.js';
import { holdsNonFinite } from './non-finite.js';

/** Whether lists, structs and maps keep their types, or become JSON text in the `debezium` format. */
export type Nesting = 'native' | 'json';

interface Scalar {
  schema: ConnectSchema;
  /** The default is the `debezium` format. */
  format?: (value: string) => string;
  /** The type has NaN or infinities, and Connect's has not: it would read them as 0, or as a date. */
  isBounded?: true;
}

const named = (type: string, name: string): ConnectSchema => ({ type, name: `io.debezium.${name}`, version: 1 });

const counted = (schema: ConnectSchema, count: (value: string) => string): Scalar => ({
  schema,
  format: (value) => `CAST(${count(value)} AS VARCHAR)`,
});

/** Connect's Decimal: the unscaled value in two's complement, in as few bytes as Java's BigInteger takes. */
function decimal(precision: number, scale: number, unscaled: (value: string) => string): Scalar {
  const parameters = { scale: String(scale), 'connect.decimal.precision': String(precision) };
  return {
    schema: { type: 'bytes', name: 'org.apache.kafka.connect.data.Decimal', version: 1, parameters },
    format: (value) => {
      const digits = `lpad(hex(${unscaled(value)}), 34, CASE WHEN ${value} < 0 THEN 'F' ELSE '0' END)`;
      return quoted(
        String.raw`to_base64(unhex(regexp_replace(${digits}, '^(?:00)+([0-7])|^(?:FF)+([89A-F])', '\1\2')))`,
      );
    },
  };
}

function scalarOf(column: Column): Scalar {
  const sized = decimalOf(column);
  if (sized) {
    return decimal(
      sized.precision,
      sized.scale,
      (value) => `CAST(replace(CAST(${value} AS VARCHAR), '.', '') AS HUGEINT)`,
    );
  }
  switch (column.type) {
    case 'boolean':
    case 'int8':
    case 'int16':
    case 'int32':
    case 'int64':
      return { schema: { type: column.type } };
    case 'null':
      return { schema: { type: 'int32' } };
    case 'uint8':
    case 'uint16':
    case 'uint32':
      return { schema: { type: `int${Number(column.type.slice('uint'.length)) * 2}` } };
    case 'uint64':
      return decimal(20, 0, (value) => value);
    case 'int128':
    case 'uint128':
      return decimal(39, 0, (value) => value);
    case 'float32':
      return { schema: { type: 'float' }, isBounded: true };
    case 'float64':
      return { schema: { type: 'double' }, isBounded: true };
    case 'date':
      return { ...counted(named('int32', 'time.Date'), (value) => `${value} - DATE '1970-01-01'`), isBounded: true };
    case 'time':
      return counted(named('int64', 'time.MicroTime'), (value) => `epoch_us(${value})`);
    case 'time_ns':
      return counted(named('int64', 'time.NanoTime'), (value) => `epoch_ns(${value})`);
    case 'timestamp':
    case 'timestamp_s':
    case 'timestamp_ms':
      return { ...counted(named('int64', 'time.MicroTimestamp'), (value) => `epoch_us(${value})`), isBounded: true };
    case 'timestamp_ns':
      return { ...counted(named('int64', 'time.NanoTimestamp'), (value) => `epoch_ns(${value})`), isBounded: true };
    case 'timestamptz':
    case 'timestamptz_ns':
      return { schema: named('string', 'time.ZonedTimestamp') };
    case 'timetz':
      return { schema: named('string', 'time.ZonedTime') };
    case 'interval':
      return { schema: named('string', 'time.Interval') };
    case 'varchar':
      return { schema: { type: 'string' } };
    case 'uuid':
      return { schema: named('string', 'data.Uuid') };
    case 'json':
    case 'variant':
      return { schema: named('string', 'data.Json') };
    case 'blob':
    case 'geometry':
      return { schema: { type: 'bytes' } };
    default:
      throw unknownType(column);
  }
}

/** No field has a default, which consumers would put in place of NULL. */
export function connectSchema(column: Column, nesting: Nesting): ConnectSchema {
  const inner = (index: number): ConnectSchema => connectSchema(child(column, index), nesting);
  if (!isNested(column)) return { ...scalarOf(column).schema, optional: true };
  if (nesting === 'json') return { ...named('string', 'data.Json'), optional: true };
  if (column.type === 'list') return { type: 'array', items: inner(0), optional: true };
  if (column.type === 'map') return { type: 'map', keys: inner(0), values: inner(1), optional: true };
  const fields = column.children.map((field, index) => ({ ...inner(index), field: field.name }));
  return { type: 'struct', fields, optional: true };
}

function formatNative(column: Column, value: string, depth: number): string {
  if (column.type === 'struct') return formatStruct(column, value, depth, formatNative);
  if (column.type === 'list') return formatList(column, value, depth, formatNative);
  if (column.type === 'map') {
    const layout = connectSchema(child(column, 0), 'native').type === 'string' ? 'members' : 'pairs';
    return formatMap(column, value, depth, { format: formatNative, layout });
  }
  const { format, isBounded } = scalarOf(column);
  const json = format ? format(value) : formatValue(column, value, depth);
  return isBounded ? `CASE WHEN isfinite(${value}) THEN ${json} END` : json;
}

/** SQL for the JSON text of an object with these columns, as Connect's payload. What `isNonFinite` finds is null. */
export function connectRow(columns: readonly Column[], valueOf: (column: Column) => string, nesting: Nesting): string {
  return objectOf(
    columns.map((column) => [
      column.name,
      nesting === 'json' && isNested(column)
        ? escaped(formatValue(column, valueOf(column)))
        : formatNative(column, valueOf(column), 0),
    ]),
  );
}

/** SQL for whether a value holds a NaN or an infinity that Connect cannot. Undefined if its type never does. */
export function isNonFinite(column: Column, value: string, nesting: Nesting): string | undefined {
  if (nesting === 'json' && isNested(column)) return undefined;
  return holdsNonFinite(column, value, (scalar) => !!scalarOf(scalar).isBounded);
}
