import { child, decimalOf, isNested, type Column } from '../../source/schema.js';

/** As Postgres's `format_type` spells them. */
const SCALARS: Record<string, string> = {
  null: 'integer',
  boolean: 'boolean',
  int8: 'smallint',
  int16: 'smallint',
  int32: 'integer',
  int64: 'bigint',
  int128: 'numeric(39,0)',
  uint8: 'smallint',
  uint16: 'integer',
  uint32: 'bigint',
  uint64: 'numeric(20,0)',
  uint128: 'numeric(39,0)',
  float32: 'real',
  float64: 'double precision',
  date: 'date',
  time: 'time without time zone',
  time_ns: 'time without time zone',
  timetz: 'time with time zone',
  timestamp: 'timestamp without time zone',
  timestamp_s: 'timestamp without time zone',
  timestamp_ms: 'timestamp without time zone',
  timestamp_ns: 'timestamp without time zone',
  timestamptz: 'timestamp with time zone',
  timestamptz_ns: 'timestamp with time zone',
  interval: 'interval',
  varchar: 'text',
  blob: 'bytea',
  uuid: 'uuid',
  json: 'jsonb',
  variant: 'jsonb',
  geometry: 'bytea',
};

/** The element of a list that becomes an array. Postgres has no ragged arrays, so deeper lists become jsonb. */
export function arrayElement(column: Column): Column | undefined {
  return column.type === 'list' && !isNested(child(column, 0)) ? child(column, 0) : undefined;
}

export function postgresType(column: Column): string {
  const element = arrayElement(column);
  if (element) return `${postgresType(element)}[]`;
  if (isNested(column)) return 'jsonb';
  const decimal = decimalOf(column);
  const type = decimal ? `numeric(${decimal.precision},${decimal.scale})` : SCALARS[column.type];
  if (!type) throw new Error(`The column ${column.name} has an unknown type.`);
  return type;
}

/** Whether Postgres's cast of the old values gives just what the lake now reads from them. */
export function widensInPlace(from: Column, to: Column): boolean {
  const [fromElement, toElement] = [arrayElement(from), arrayElement(to)];
  if (fromElement && toElement) return widensInPlace(fromElement, toElement);
  const isExactNumber = (column: Column): boolean => /^(?:u?int\d|decimal)/.test(column.type);
  if (isExactNumber(from) && isExactNumber(to)) return true;
  return (
    (from.type === 'float32' && to.type === 'float64') || (/^timestamp_m?s$/.test(from.type) && to.type === 'timestamp')
  );
}
