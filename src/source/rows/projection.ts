import { ident, literal } from '../../engine/sql.js';
import { child, duckdbType, isNested, retyped, type Column } from '../schema.js';

/** The value that a row written before the column existed shows. */
export function initialValue(column: Column): string {
  return `CAST(${literal(isNested(column) ? null : column.initialDefault)} AS ${duckdbType(column)})`;
}

type Convert = (value: string, target: Column) => string;

const cast: Convert = (value, target) => `CAST(${value} AS ${duckdbType(target)})`;

/** Turns a value written as `source` into the column `target` that has its id. Fields match by id, too. */
export function project(target: Column, source: Column | undefined, value: string): string {
  return reshape(target, source, value, cast, 0);
}

/** Converts each scalar of a value that is held in one of the stand-in `types`, which are given by the true ones. */
export function convertScalars(column: Column, value: string, types: Record<string, string>, convert: Convert): string {
  return reshape(column, retyped(column, types), value, convert, 0);
}

function reshape(target: Column, source: Column | undefined, value: string, convert: Convert, depth: number): string {
  if (!source) return initialValue(target);
  if (JSON.stringify([target.type, target.children]) === JSON.stringify([source.type, source.children])) return value;
  if (source.type === 'null') return cast('NULL', target);
  if (!isNested(target) || target.type !== source.type) return convert(value, target);
  const field = (to: Column, valueOf: (from: Column) => string): string => {
    const from = source.children.find(({ id }) => id === to.id);
    return reshape(to, from, from ? valueOf(from) : 'NULL', convert, depth + 1);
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
