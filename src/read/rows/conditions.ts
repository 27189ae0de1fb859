// Turns what a person types into SQL. The text only ever becomes a literal.
import type { Session } from '../../engine/session.js';
import { literal } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import { formatValue } from '../../events/json-values.js';
import { decimalOf, displayName, duckdbType, isNested, type Column, type Table } from '../../source/schema.js';
import { typeName } from '../column-changes.js';

export const OPERATORS = ['=', '!=', '<', '<=', '>', '>=', 'contains', 'is null', 'is not null'] as const;

/** A column's name, how to compare, and with what. */
export type Filter = [column: string, operator: (typeof OPERATORS)[number], text: string];

export interface Condition {
  column: Column;
  operator: Filter[1];
  text: string;
}

export type ValueOf = (column: Column) => string;

const NUMBER = /^[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?$/i;

export function isNumeric({ type }: Column): boolean {
  return /^(?:u?int\d|float|decimal)/.test(type);
}

/** Whether its values have an order, and can be typed. */
export function isComparable(column: Column): boolean {
  return !isNested(column) && !['variant', 'geometry', 'blob', 'json', 'null'].includes(column.type);
}

export function columnNamed(table: Table, name: string): Column {
  const column = table.columns.find((one) => one.name === name);
  if (column) return column;
  throw new LakewakeError('USAGE', `${displayName(table)} has no column ${name}.`, { remedy: 'Remove that filter.' });
}

/** The value as the page spells it. */
function asText(column: Column, value: string): string {
  if (column.type === 'varchar' || column.type === 'json') return `CAST(${value} AS VARCHAR)`;
  return column.type === 'blob' ? `lower(hex(${value}))` : formatValue(column, value);
}

/** Whether a cast to the column's type would neither round the number nor overflow. */
function fitsExactly(column: Column, text: string): boolean {
  const [, sign, whole, fraction = ''] = /^([-+]?)0*(\d*)(?:\.(\d*?)0*)?$/.exec(text) ?? [];
  const decimal = decimalOf(column);
  if (whole === undefined) return false;
  if (decimal) return fraction.length <= decimal.scale && whole.length <= decimal.precision - decimal.scale;
  const [, unsigned, bits = '0'] = /^(u?)int(\d+)$/.exec(column.type) ?? [];
  return !fraction && !(unsigned && sign === '-') && BigInt(whole) < 2n ** BigInt(Number(bits) - (unsigned ? 0 : 1));
}

export function conditionSql({ column, operator, text }: Condition, valueOf: ValueOf): string {
  const value = valueOf(column);
  if (operator === 'is null' || operator === 'is not null') return `${value} ${operator.toUpperCase()}`;
  if (operator === 'contains') return `contains(lower(${asText(column, value)}), lower(${literal(text)}))`;
  // A person who asks for all but one value means the NULLs too.
  const compare = operator === '!=' ? 'IS DISTINCT FROM' : operator;
  if (!isComparable(column)) return `${asText(column, value)} ${compare} ${literal(text)}`;
  const wouldRound = isNumeric(column) && !column.type.startsWith('float') && !fitsExactly(column, text.trim());
  if (wouldRound) return `CAST(${value} AS DOUBLE) ${compare} TRY_CAST(${literal(text)} AS DOUBLE)`;
  return `${value} ${compare} TRY_CAST(${literal(text)} AS ${duckdbType(column)})`;
}

/** Refuses a filter on a column that is not shown, or with a text that is no value of its column. */
export async function conditionsOf(session: Session, table: Table, filters: readonly Filter[]): Promise<Condition[]> {
  const conditions = filters.map(([name, operator, text]) => ({ column: columnNamed(table, name), operator, text }));
  for (const { column, operator, text } of conditions) {
    if (operator === 'contains' || operator.startsWith('is') || !isComparable(column)) continue;
    const type = isNumeric(column) ? 'DOUBLE' : duckdbType(column);
    if (await session.count(`SELECT count(TRY_CAST(${literal(text)} AS ${type}))`)) continue;
    throw new LakewakeError('USAGE', `${column.name} is of the type ${typeName(column)}, and "${text}" is not.`, {
      remedy: 'Change the value, or compare with "contains".',
    });
  }
  return conditions;
}

/** The conditions of which a row must meet one to have the text: a number must be equal, and anything else contain it. */
export function anyColumnHas(columns: readonly Column[], text: string): Condition[] {
  return columns.flatMap((column): Condition[] => {
    if (isNumeric(column)) return NUMBER.test(text) ? [{ column, operator: '=', text }] : [];
    if (column.type === 'boolean') return /^(?:true|false)$/i.test(text) ? [{ column, operator: '=', text }] : [];
    return [{ column, operator: 'contains', text }];
  });
}

/** Rows that meet every condition of `all`, and one of `any` if that is given. */
export interface Criteria {
  all: Condition[];
  any?: Condition[];
}

/** `sqlOf` gives undefined for a condition that cannot be tested here, which then lets every row pass. */
export function criteriaSql({ all, any }: Criteria, sqlOf: (condition: Condition) => string | undefined): string {
  const test = (condition: Condition): string => `(${sqlOf(condition) ?? 'true'})`;
  return [...all.map(test), any ? `(${any.map(test).join(' OR ') || 'false'})` : 'true'].join(' AND ');
}
