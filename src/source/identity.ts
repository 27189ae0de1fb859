import { alias, contains, isNested, type Column } from './columns.js';

/** Types of which DuckDB calls different values equal: 0.0 and -0.0, 30 days and a month, 1 and 1.0 in a variant. */
const LOOSELY_COMPARED = new Set(['float32', 'float64', 'interval', 'timetz', 'variant', 'geometry']);

export function comparesExactly(column: Column): boolean {
  return !contains(column, (part) => LOOSELY_COMPARED.has(part.type));
}

/** An expression to group, join or sort by, which is equal for two values only if they are the same value. */
export function identityOf(column: Column, value: string = alias(column)): string {
  if (comparesExactly(column)) return value;
  if (column.type === 'geometry') return `ST_AsWKB(${value})`;
  if (!isNested(column) && column.type !== 'variant') return `CAST(${value} AS VARCHAR)`;
  return `CAST(${value} AS VARCHAR)`;
}
