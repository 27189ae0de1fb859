import { child, type Column } from '../source/schema.js';

/** A cell, written as in events, but that a BIGINT is a `bigint` and a NaN or an infinity is a `number`. */
export type Value = null | boolean | number | bigint | string | Value[] | { [name: string]: Value };
export type Row = Record<string, Value>;

function endOfString(json: string, opening: number): number {
  let index = opening + 1;
  while (index < json.length && json[index] !== '"') index += json[index] === '\\' ? 2 : 1;
  return index;
}

/** The names and values of a JSON object in turn, or the items of an array, each still as JSON text. */
function pieces(json: string): string[] {
  const found: string[] = [];
  let depth = 0;
  let start = 1;
  for (let index = 1; index < json.length - 1; index++) {
    const character = json[index];
    if (character === '"') index = endOfString(json, index);
    else if (character === '{' || character === '[') depth++;
    else if (character === '}' || character === ']') depth--;
    else if (depth === 0 && (character === ',' || character === ':')) {
      found.push(json.slice(start, index));
      start = index + 1;
    }
  }
  return json.length > 2 ? [...found, json.slice(start, -1)] : found;
}

/** A row's cells in column order, each as JSON text. `JSON.parse` would round long numbers. */
export function splitCells(rowJson: string): string[] {
  return pieces(rowJson).filter((_, index) => index % 2 === 1);
}

export function parseRow(columns: readonly Column[], rowJson: string): Row {
  const cells = splitCells(rowJson);
  return Object.fromEntries(columns.map((column, index) => [column.name, parseCell(column, cells[index]!)]));
}

function parseCell(column: Column, json: string): Value {
  if (json === 'null') return null;
  switch (column.type) {
    case 'int64':
      return BigInt(json);
    case 'float32':
    case 'float64':
      return Number(json.replaceAll('"', ''));
    case 'struct':
      return parseRow(column.children, json);
    case 'list':
      return pieces(json).map((item) => parseCell(child(column, 0), item));
    case 'map':
      return parseMap(child(column, 0), child(column, 1), json);
    default:
      return JSON.parse(json) as Value;
  }
}

function parseMap(key: Column, value: Column, json: string): Value {
  if (json.startsWith('[')) {
    const entries = pieces(json).map(splitCells);
    return entries.map(([keyJson, valueJson]) => ({
      key: parseCell(key, keyJson!),
      value: parseCell(value, valueJson!),
    }));
  }
  const all = pieces(json);
  const names = all.filter((_, index) => index % 2 === 0).map((name) => JSON.parse(name) as string);
  return Object.fromEntries(names.map((name, index) => [name, parseCell(value, all[2 * index + 1]!)]));
}
