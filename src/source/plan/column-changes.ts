import { contains, decimalOf, declaredType, type Column, type Table } from '../schema.js';
import type { Action } from '../timeline.js';

function integerRange({ type }: Column): [bigint, bigint] | undefined {
  const [, unsigned, bits] = /^(u?)int(\d+)$/.exec(type) ?? [];
  if (!bits) return undefined;
  return unsigned ? [0n, 2n ** BigInt(bits)] : [-(2n ** (BigInt(bits) - 1n)), 2n ** (BigInt(bits) - 1n)];
}

/**
 * Whether casting the mirror's values gives what the lake now shows. The lake casts from the type that each file was
 * written with, so after a lossy change, such as BIGINT to FLOAT to DOUBLE, the two can differ.
 */
function widensExactly(from: Column, to: Column): boolean {
  const [narrow, wide] = [integerRange(from), integerRange(to)];
  if (narrow && wide) return wide[0] <= narrow[0] && narrow[1] <= wide[1];
  const [short, long] = [decimalOf(from), decimalOf(to)];
  return !!short && !!long && short.scale === long.scale && short.precision <= long.precision;
}

function fieldIds(column: Column): unknown[] {
  return column.children.map((field) => [field.id, fieldIds(field)]);
}

/** Whether ALTER TABLE can bring a mirror's table from one set of columns to the other. */
export function canAlter(previous: Table, table: Table): boolean {
  const before = new Map(previous.columns.map((column) => [column.id, column]));
  return table.columns.every((to) => {
    const from = before.get(to.id);
    if (!from) return true;
    if (JSON.stringify(fieldIds(from)) !== JSON.stringify(fieldIds(to))) return false;
    return declaredType(from) === declaredType(to) || widensExactly(from, to);
  });
}

export function sameShape(a: Table, b: Table): boolean {
  const facts = ({ schema, name, columns, key, view }: Table): string =>
    JSON.stringify([schema, name, columns, key, view?.digest, view?.inputs, view?.problem]);
  return facts(a) === facts(b);
}

/** Whether rows that the lake has left alone may be shown otherwise, as when a filter's column has changed its type. */
export function showsOtherwise(previous: Table, table: Table): boolean {
  if (!previous.view && !table.view) return false;
  const isRevealed = ({ id }: { id: number }): boolean =>
    !!previous.view?.columnIds.includes(id) && !previous.view.outputs.some((output) => output.id === id);
  if ((table.view?.outputs ?? table.columns).some(isRevealed)) return true;
  const typeOf = (column: Column): unknown => [column.id, declaredType(column), fieldIds(column)];
  const shared = (one: Table, other: Table): Column[] =>
    one.columns.filter(({ id }) => other.columns.some((column) => column.id === id));
  const facts = (one: Table, other: Table): string => {
    const { filters = [], computed = [], inputs = [], outputs } = one.view ?? {};
    const shown = shared(one, other).map((column) => {
      const output = outputs ? outputs.find(({ id }) => id === column.id) : { mask: undefined };
      return [column.id, !!output, output?.mask, output?.mask && typeOf(column)];
    });
    const expressions = [filters.map(({ text }) => text), computed.map(({ name, text }) => [name, text])];
    return JSON.stringify([expressions, inputs.map(({ name, column }) => [name, typeOf(column)]), shown]);
  };
  return facts(previous, table) !== facts(table, previous);
}

/** Whether old rows get a value in a masked column, which a mirror's ALTER cannot work out. */
export function addsMaskedDefault(previous: Table, { columns, view }: Table): boolean {
  const isNew = (id: number): boolean => !previous.columns.some((column) => column.id === id);
  const isMasked = (id: number): boolean => !!view?.outputs.some((output) => output.id === id && output.mask);
  return columns.some(({ id, initialDefault }) => initialDefault !== null && isNew(id) && isMasked(id));
}

const ROUNDED_IN_PARQUET = new Set(['int128', 'uint128', 'interval', 'timetz']);

/**
 * Columns whose values may change under these actions. A flush rounds what Parquet cannot hold, and any rewriting of
 * files may store intervals that compare equal, such as 30 days and a month, as one.
 */
export function roundedBy(actions: ReadonlySet<Action>, table: Table): Column[] {
  const rewrites = actions.has('merge_adjacent') || actions.has('rewrite_delete');
  const atRisk = ({ type }: Column): boolean =>
    (actions.has('inline_flush') && ROUNDED_IN_PARQUET.has(type)) || (rewrites && type === 'interval');
  return table.columns.filter((column) => contains(column, atRisk));
}
