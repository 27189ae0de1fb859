import { literal } from '../../engine/sql.js';
import type { Lake } from '../lake.js';
import { alias, contains, isKnownType, isKnownTypeName, retyped, type Column } from '../schema.js';
import { unwrapVariant } from './plain-variants.js';
import { convertScalars } from './projection.js';

// A private lake is an in-memory DuckLake 1.0 that lists files of the real one, so that the extension reads them.

export type Cell = string | number | boolean | null;

/** A file holds a `time_ns` as text if DuckDB 1.5 wrote it, and otherwise as a count. Text can carry both. */
const TIME_AS_TEXT = { time_ns: 'varchar' };
const STAND_IN_TYPES = { ...TIME_AS_TEXT, null: 'int32', timestamptz_ns: 'timestamp_ns' };

/** The columns of `ducklake_column` that `columnRows` fills. */
export const COLUMN_FIELDS =
  'column_id, column_order, column_name, column_type, initial_default, nulls_allowed, parent_column, default_value_type';

/** Its catalog is attached as `<name>_catalog`. */
export async function attachPrivateLake({ session, encrypted }: Lake, name: string, dataPath: string): Promise<void> {
  await session.run(`ATTACH 'ducklake::memory:' AS ${name} (DATA_PATH ${literal(dataPath)},
    METADATA_CATALOG '${name}_catalog', DATA_INLINING_ROW_LIMIT 0${encrypted ? ', ENCRYPTED' : ''})`);
}

/** Whether the extension would fail on a column or field of this type, or misread it. */
export function needsStandIn(type: string): boolean {
  return Object.hasOwn(STAND_IN_TYPES, type) || !isKnownTypeName(type);
}

/** A column as a private lake has it. One of an unknown type is never read, but must keep its place. */
export function standIn(column: Column): Column {
  return contains(column, (part) => !isKnownType(part))
    ? { ...column, type: 'varchar', children: [], initialDefault: null }
    : retyped(column, STAND_IN_TYPES);
}

/** The catalog's rows for a table of these columns, which are named `c<id>`. */
export function columnRows(columns: readonly Column[]): Cell[][] {
  const rows: Cell[][] = [];
  const add = (column: Column, parent?: Column): void => {
    const name = parent ? column.name : alias(column);
    rows.push([column.id, rows.length, name, column.type, column.initialDefault, true, parent?.id ?? null, 'literal']);
    for (const field of column.children) add(field, column);
  };
  for (const column of columns) add(standIn(column));
  return rows;
}

function timeFromText(text: string): string {
  const ns = `CAST(${text} AS BIGINT)`;
  const clock = `printf('%02d:%02d:%02d.%09d', ${ns} // 3600000000000, ${ns} // 60000000000 % 60, ${ns} // 1000000000 % 60, ${ns} % 1000000000)`;
  return `CAST(CASE WHEN contains(${text}, ':') THEN ${text} ELSE ${clock} END AS TIME_NS)`;
}

/**
 * A select list that gives these columns of a private lake's table in their own types. `plainFiles` are those of its
 * files that hold plain variants.
 */
export function fromPrivateLake(columns: readonly Column[], plainFiles: readonly string[] = []): string {
  const isPlain = `filename IN (${plainFiles.map(literal).join(', ')})`;
  const convert = (value: string, { type }: Column): string =>
    type === 'variant' ? `CASE WHEN ${isPlain} THEN ${unwrapVariant(value)} ELSE ${value} END` : timeFromText(value);
  const types = { ...TIME_AS_TEXT, ...(plainFiles.length > 0 && { variant: 'struct' }) };
  return columns
    .map((column) => `${convertScalars(column, alias(column), types, convert)} AS ${alias(column)}`)
    .join(', ');
}
