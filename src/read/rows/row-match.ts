// Recognises a row's cells in other versions of its table.
import { createHash } from 'node:crypto';
import { literal } from '../../engine/sql.js';
import { jsonValue } from '../../events/json-values.js';
import type { SchemaHistory } from '../../source/catalog/schema-history.js';
import { duckdbType, type Column, type Table } from '../../source/schema.js';
import { parseJson } from '../../util/json.js';
import type { ValueOf } from './conditions.js';

/** Some cells of a row, each as JSON text. */
export interface Sought {
  table: Table;
  cells: [Column, string][];
}

const DIGEST_LENGTH = 16;
/** Types whose JSON text a cast reads back exactly. */
const READS_BACK = /^(?:u?int\d|decimal|varchar$|uuid$)/;

function isInteger({ type }: Column): boolean {
  return /^u?int(?:8|16|32)$|^int64$/.test(type);
}

/** Whether equal values of the two columns have the same JSON text. */
export function spellsAlike(one: Column, other: Column): boolean {
  return duckdbType(one) === duckdbType(other) || (isInteger(one) && isInteger(other));
}

/** Whether a table, before it is shaped, has the column as it is shown. */
export function isPlainIn({ view, columns }: Table, column: Column): boolean {
  return view
    ? view.outputs.some(({ id, mask }) => id === column.id && !mask)
    : columns.some(({ id }) => id === column.id);
}

/** The column of `other` that stands for one of `table`: by id in the same table, and otherwise by any of its names. */
export function columnIn(history: SchemaHistory, other: Table, table: Table, column: Column): Column | undefined {
  if (other.id === table.id) return other.columns.find(({ id }) => id === column.id);
  const namesOf = (tableId: number, columnId: number): string[] =>
    history.columnVersions(tableId).flatMap(({ id, name }) => (id === columnId ? name.toLowerCase() : []));
  const shownName = ({ id, name }: Column): string => other.view?.outputs.find((one) => one.id === id)?.name ?? name;
  const names = namesOf(table.id, column.id);
  return (
    other.columns.find((one) => shownName(one).toLowerCase() === column.name.toLowerCase()) ??
    other.columns.find(({ id }) => namesOf(other.id, id).some((name) => names.includes(name)))
  );
}

export function hasCell(column: Column, value: string, json: string): string {
  const exact = `${jsonValue(column, value)} = ${literal(json)}`;
  if (json === 'null' || !READS_BACK.test(column.type)) return exact;
  // This says no more, but lets DuckDB skip row groups.
  const text = json.startsWith('"') ? String(parseJson(json)) : json;
  return `${value} = TRY_CAST(${literal(text)} AS ${duckdbType(column)}) AND ${exact}`;
}

/**
 * SQL that tells whether a row of `table` has the cells. A key must be there whole, in whatever type. Of a whole row,
 * only the columns count that the table has in the same type. Before shaping, a column that is not plain lets every row pass.
 */
export function hasCells(history: SchemaHistory, sought: Sought, table: Table, valueOf: ValueOf): string {
  const isWholeRow = sought.cells.length > 1 && sought.cells.length === sought.table.columns.length;
  const tests = sought.cells.flatMap(([column, json]) => {
    const own = columnIn(history, table, sought.table, column);
    if (table.view && !(own && isPlainIn(table, own))) return 'true';
    if (own && spellsAlike(own, column)) return hasCell(own, valueOf(own), json);
    if (isWholeRow) return [];
    return own ? hasCell(column, `TRY_CAST(${valueOf(own)} AS ${duckdbType(column)})`, json) : 'false';
  });
  return tests.join(' AND ') || (sought.cells.length ? 'false' : 'true');
}

/** SQL that tells whether a row's JSON text has the digest, if one is given. */
export function hasDigest(rowJson: string, digest: string | undefined): string {
  return digest ? `left(sha256(${rowJson}), ${DIGEST_LENGTH}) = ${literal(digest)}` : 'true';
}

/** Names a row by all its cells, in few enough characters for a link. */
export function digestOf(rowJson: string): string {
  return createHash('sha256').update(rowJson).digest('hex').slice(0, DIGEST_LENGTH);
}
