import { contains, isNested, type Column } from '../source/schema.js';
import { fieldOf } from './json-sql.js';

/** SQL for whether a value holds a NaN or an infinity in a scalar that `isBounded`. Undefined if it has no such scalar. */
export function holdsNonFinite(
  column: Column,
  value: string,
  isBounded: (scalar: Column) => boolean,
  depth = 0,
): string | undefined {
  if (!contains(column, (part) => !isNested(part) && isBounded(part))) return undefined;
  if (!isNested(column)) return `NOT isfinite(${value})`;
  const item = `_item${depth}`;
  const tests = column.children.map((part, index) => {
    const inner = column.type === 'list' ? item : fieldOf(column.type === 'map' ? item : value, index);
    return holdsNonFinite(part, inner, isBounded, depth + 1);
  });
  const any = `(${tests.filter(Boolean).join(' OR ')})`;
  if (column.type === 'struct') return any;
  return `len(list_filter(${column.type === 'map' ? `map_entries(${value})` : value}, lambda ${item}: ${any})) > 0`;
}
