import { literal } from '../engine/sql.js';
import { child, type Column } from '../source/schema.js';

/** Gives SQL for a value's JSON text, which may be SQL's NULL for a NULL. `depth` keeps lambda parameters apart. */
export type Formatter = (column: Column, value: string, depth: number) => string;

/** A JSON string of text that needs no escaping. */
export function quoted(text: string): string {
  return `('"' || ${text} || '"')`;
}

/** A JSON string of any text. */
export function escaped(text: string): string {
  return `CAST(to_json(CAST(${text} AS VARCHAR)) AS VARCHAR)`;
}

export function orNull(json: string): string {
  return `coalesce(${json}, 'null')`;
}

/** One flat `concat`, because a chain of `||` over hundreds of columns is deeper than DuckDB allows. */
export function objectOf(members: readonly (readonly [name: string, json: string])[]): string {
  if (members.length === 0) return `'{}'`;
  const pieces = members.map(
    ([name, json], index) => `${literal(`${index ? ',' : '{'}${JSON.stringify(name)}:`)}, ${orNull(json)}`,
  );
  return `concat(${pieces.join(', ')}, '}')`;
}

export function fieldOf(struct: string, index: number): string {
  return `struct_extract_at(${struct}, ${index + 1})`;
}

function joined(list: string, item: string, json: string, [open, close]: '[]' | '{}'): string {
  return `('${open}' || array_to_string(list_transform(${list}, lambda ${item}: ${json}), ',') || '${close}')`;
}

export function formatStruct(column: Column, value: string, depth: number, format: Formatter): string {
  const members = column.children.map(
    (field, index) => [field.name, format(field, fieldOf(value, index), depth)] as const,
  );
  return `CASE WHEN ${value} IS NOT NULL THEN ${objectOf(members)} END`;
}

export function formatList(column: Column, value: string, depth: number, format: Formatter): string {
  const item = `_item${depth}`;
  return joined(value, item, orNull(format(child(column, 0), item, depth + 1)), '[]');
}

/** `members` gives `{k: v}`, `objects` gives `[{"key": k, "value": v}]`, and `pairs` gives `[[k, v]]`. */
export function formatMap(
  column: Column,
  value: string,
  depth: number,
  { format, layout }: { format: Formatter; layout: 'members' | 'objects' | 'pairs' },
): string {
  const item = `_item${depth}`;
  const [key, member] = [0, 1].map((index) => orNull(format(child(column, index), fieldOf(item, index), depth + 1)));
  const entry = {
    members: `concat(${key}, ':', ${member})`,
    objects: `concat('{"key":', ${key}, ',"value":', ${member}, '}')`,
    pairs: `concat('[', ${key}, ',', ${member}, ']')`,
  }[layout];
  return joined(`map_entries(${value})`, item, entry, layout === 'members' ? '{}' : '[]');
}
