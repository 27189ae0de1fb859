import { ident, literal } from '../../engine/sql.js';
import { child, duckdbType, isNested, type Column } from '../columns.js';

/** The value that a row written before the column existed shows. */
export function initialValue(column: Column): string {
  return `CAST(${literal(isNested(column) ? null : column.initialDefault)} AS ${duckdbType(column)})`;
}

/** Turns a value written as `source` into the column `target` that has its id. Fields match by id, too. */
export function project(target: Column, source: Column | undefined, value: string, depth = 0): string {
  if (!source) return initialValue(target);
  if (JSON.stringify([target.type, target.children]) === JSON.stringify([source.type, source.children])) return value;
  if (!isNested(target) || target.type !== source.type) return `CAST(${value} AS ${duckdbType(target)})`;
  const field = (to: Column, valueOf: (from: Column) => string): string => {
    const from = source.children.find(({ id }) => id === to.id);
    return project(to, from, from ? valueOf(from) : 'NULL', depth + 1);
  };
  const item = `item${depth}`;
  if (target.type === 'list') return `list_transform(${value}, lambda ${item}: ${field(child(target, 0), () => item)})`;
  if (target.type === 'map') {
    const entry = `{key: ${field(child(target, 0), () => `${item}.key`)}, value: ${field(child(target, 1), () => `${item}.value`)}}`;
    return `map_from_entries(list_transform(map_entries(${value}), lambda ${item}: ${entry}))`;
  }
  const fields = target.children.map(
    (to) => `${ident(to.name)} := ${field(to, (from) => `struct_extract(${value}, ${literal(from.name)})`)}`,
  );
  return `CASE WHEN ${value} IS NOT NULL THEN struct_pack(${fields.join(', ')}) END`;
}
