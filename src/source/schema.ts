import { ident, sortKey } from '../engine/sql.js';

export interface TableName {
  schema: string;
  name: string;
}

/** A table as the lake has it at one snapshot. */
export interface LakeTable extends TableName {
  /** Stable through renames. A replaced table has a new one. */
  id: number;
  columns: Column[];
}

/** A table as a sink gets it: without its excluded columns, and with its key. */
export interface Table extends LakeTable {
  /** Members of `columns`, in the configured order. Empty without a key. */
  key: Column[];
  /** While a shaped table is planned: what to make of `columns`, which are those that must be read. */
  view?: View;
  /** Once it is shaped: the table as it was planned. */
  source?: Table;
}

export type Mask = 'hash' | 'redact' | 'nullify';

export interface Expression {
  text: string;
  /** The setting and rule, for messages. */
  origin: string;
  /** The names of its `inputs`. */
  reads: string[];
}

/** One SELECT … WHERE … over a table of the lake. */
export interface View {
  /** The table itself has its name downstream. */
  lakeName: TableName;
  /** Changes when other settings would show other rows or columns. */
  digest: string;
  /** Of all its columns in the lake. */
  columnIds: number[];
  /** The lake's columns that are shown. */
  outputs: { id: number; name: string; mask?: Mask }[];
  filters: Expression[];
  computed: (Expression & { name: string })[];
  /** The columns that the expressions read, by the names that they use. One that is absent is added later. */
  inputs: { name: string; column: Column; isAbsent: boolean }[];
  /** Set if a rule names a column that the table lacks. */
  problem?: { message: string; column: string; isMistyped: boolean; breaksRows: boolean };
}

/** A table's name in the lake, whatever it is called downstream. */
export function lakeNameOf(table: TableName & Pick<Table, 'view' | 'source'>): TableName {
  const { schema, name } = (table.source ?? table).view?.lakeName ?? table;
  return { schema, name };
}

/** Those of a shaped table's columns that show the lake's own values, or computed ones. */
export function unmasked({ source }: Table, columns: readonly Column[]): Column[] {
  return columns.filter(({ id }) => !source?.view?.outputs.find((output) => output.id === id)?.mask);
}

/** Whether it is what a sink keeps for itself, in a lake that is a mirror. */
export function isBookkeeping({ schema }: TableName): boolean {
  return schema.toLowerCase() === '_lakewake';
}

/** For people. Two tables can share it, since names may hold dots. */
export function displayName(table: TableName): string {
  return `${table.schema}.${table.name}`;
}

/** For maps. Two tables never share it. */
export function nameKey(table: TableName): string {
  return `${table.schema}\0${table.name}`;
}

/** A column, or a field of one, as of one snapshot. */
export interface Column {
  /** Stable through renames, and unique within a table id. */
  id: number;
  name: string;
  /** DuckLake's name for the type: `int32`, `decimal(12,2)`, `timestamptz`, `struct`, `list`, `map` and so on. */
  type: string;
  /** A struct's fields, a list's element, or a map's key and value. */
  children: Column[];
  /** As text, the value that rows older than the column show. */
  initialDefault: string | null;
}

const DUCKDB_TYPES: Record<string, string> = {
  // DuckDB 1.5 has no column of the type NULL, and makes it INTEGER too.
  null: 'INTEGER',
  boolean: 'BOOLEAN',
  int8: 'TINYINT',
  int16: 'SMALLINT',
  int32: 'INTEGER',
  int64: 'BIGINT',
  int128: 'HUGEINT',
  uint8: 'UTINYINT',
  uint16: 'USMALLINT',
  uint32: 'UINTEGER',
  uint64: 'UBIGINT',
  uint128: 'UHUGEINT',
  float32: 'FLOAT',
  float64: 'DOUBLE',
  date: 'DATE',
  time: 'TIME',
  time_ns: 'TIME_NS',
  timetz: 'TIME WITH TIME ZONE',
  timestamp: 'TIMESTAMP',
  timestamp_s: 'TIMESTAMP_S',
  timestamp_ms: 'TIMESTAMP_MS',
  timestamp_ns: 'TIMESTAMP_NS',
  timestamptz: 'TIMESTAMP WITH TIME ZONE',
  // Nor has it nanoseconds with a zone. The value is in UTC.
  timestamptz_ns: 'TIMESTAMP_NS',
  interval: 'INTERVAL',
  varchar: 'VARCHAR',
  blob: 'BLOB',
  uuid: 'UUID',
  json: 'JSON',
  variant: 'VARIANT',
  geometry: 'GEOMETRY',
};

/** DuckLake's name for one of DuckDB's scalar types. */
export function lakeTypeOf(duckdbName: string): string | undefined {
  const [found] = Object.entries(DUCKDB_TYPES).find(([type, name]) => name === duckdbName && type !== 'null') ?? [];
  return found ?? (decimalOf({ type: normalType(duckdbName) }) && normalType(duckdbName));
}

/** One spelling for each type, whichever writer named it. */
export function normalType(type: string): string {
  const name = type.toLowerCase().replaceAll(' ', '');
  return name === 'timestamp_us' ? 'timestamp' : name;
}

export function decimalOf(column: Pick<Column, 'type'>): { precision: number; scale: number } | undefined {
  const match = /^decimal\((\d+),(\d+)\)$/.exec(column.type);
  return match ? { precision: Number(match[1]), scale: Number(match[2]) } : undefined;
}

export function isNested(column: Pick<Column, 'type'>): boolean {
  return column.type === 'struct' || column.type === 'list' || column.type === 'map';
}

/** Whether the column, or any field inside it, passes the test. */
export function contains(column: Column, test: (column: Column) => boolean): boolean {
  return test(column) || column.children.some((child) => contains(child, test));
}

export function isKnownTypeName(type: string): boolean {
  return isNested({ type }) || Object.hasOwn(DUCKDB_TYPES, type) || !!decimalOf({ type });
}

export function isKnownType(column: Column): boolean {
  return isKnownTypeName(column.type) && (!isNested(column) || column.children.length > 0);
}

export function child(column: Column, index: number): Column {
  const found = column.children[index];
  if (!found) throw new Error(`The catalog lists no field ${index} for the ${column.type} column ${column.name}.`);
  return found;
}

/** The column with other types for some of its scalars. `types` gives the new by the old. */
export function retyped(column: Column, types: Readonly<Record<string, string>>): Column {
  const type = Object.hasOwn(types, column.type) ? types[column.type] : undefined;
  return { ...column, type: type ?? column.type, children: column.children.map((field) => retyped(field, types)) };
}

/** The column's type as the lake's own writer declares it, in a DuckDB that has every type. */
export function declaredType(column: Column): string {
  return duckdbType(column, { ...DUCKDB_TYPES, null: '"NULL"', timestamptz_ns: 'TIMESTAMPTZ_NS' });
}

/** The type that holds the column's values in lakewake's DuckDB. */
export function duckdbType(column: Column, scalars = DUCKDB_TYPES): string {
  if (!isKnownType(column)) throw new Error(`The column ${column.name} has an unknown type.`);
  switch (column.type) {
    case 'struct':
      return `STRUCT(${column.children.map((field) => `${ident(field.name)} ${duckdbType(field, scalars)}`).join(', ')})`;
    case 'list':
      return `${duckdbType(child(column, 0), scalars)}[]`;
    case 'map':
      return `MAP(${column.children.map((part) => duckdbType(part, scalars)).join(', ')})`;
    default:
      return scalars[column.type] ?? column.type.toUpperCase();
  }
}

/** The column's name in every relation that the source hands out. A user's name could hide one of lakewake's. */
export function alias(column: Column): string {
  return `c${column.id}`;
}

export function aliases(columns: readonly Column[]): string {
  return columns.map(alias).join(', ');
}

/** Types of which DuckDB calls different values equal: 0.0 and -0.0, 30 days and a month, 1 and 1.0 in a variant. */
const LOOSELY_COMPARED = new Set(['float32', 'float64', 'interval', 'timetz', 'variant', 'geometry']);

export function comparesExactly(column: Column): boolean {
  return !contains(column, (part) => LOOSELY_COMPARED.has(part.type));
}

/** An expression to group, join or sort by, which is equal for two values only if they are the same value. */
export function identityOf(column: Column, value: string = alias(column)): string {
  if (comparesExactly(column)) return value;
  switch (column.type) {
    case 'float32':
    case 'float64':
      return `struct_pack(value := ${value}, negative_zero := ${value} = 0 AND signbit(${value}))`;
    case 'geometry':
      return `ST_AsWKB(${value})`;
    case 'variant': {
      // Parquet sorts an object's fields, and an inlined row does not. Only the bytes show the types of nested values.
      const normal = `variant_normalize(${value})`;
      const bytes = `try(CAST(variant_to_parquet_variant(${normal}) AS STRUCT(metadata BLOB, value BLOB)).value)`;
      return `variant_typeof(${normal}) || CAST(${normal} AS JSON) || coalesce(hex(${bytes}), '')`;
    }
    default:
      // Text keeps a NaN's sign, which some catalogs drop. The value keeps apart what text might not.
      return `struct_pack(text := replace(CAST(${value} AS VARCHAR), '-nan', 'nan'), value := ${value})`;
  }
}

/** Each step of a join takes memory for each value, so more than this many are made one. */
const MOST_IDENTITIES = 100;

/** Expressions to group or join by, which are all equal, or NULL, for two rows only if those are the same. */
export function identities(columns: readonly Column[], valueOf: (column: Column) => string = alias): string[] {
  const values = columns.map((column) => identityOf(column, valueOf(column)));
  return values.length > MOST_IDENTITIES ? [sortKey(values)] : values;
}
