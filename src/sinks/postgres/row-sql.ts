import { ident } from '../../engine/sql.js';
import { alias, type Column, type Table } from '../../source/schema.js';
import { columnName, quoted, type Place } from './names.js';

// In these pieces of Postgres SQL, `t` is the mirror's table and `s` holds the lake's rows, as `c<id>`.

export function mirrored(column: Column): string {
  return `t.${ident(columnName(column))}`;
}

export function staged(column: Column): string {
  return `s.${alias(column)}`;
}

/** The table and its columns, as COPY and INSERT want them. */
export function intoTable(place: Place, table: Table): string {
  return `${quoted(place)} (${table.columns.map((column) => ident(columnName(column))).join(', ')})`;
}

export function sameKey(table: Table): string {
  return table.key.map((column) => `${mirrored(column)} = ${staged(column)}`).join(' AND ');
}

/** By their bytes: NULL equals NULL, while 0 differs from -0, and 30 days from a month. */
export function sameRow(table: Table): string {
  const row = (valueOf: (column: Column) => string): string => `ROW(${table.columns.map(valueOf).join(', ')})`;
  return `pg_catalog.record_image_eq(${row(mirrored)}, ${row(staged)})`;
}

/** A short value that two rows share only if they are the same. */
export function rowDigest(values: string[]): string {
  return `sha256(textsend(ROW(${values.join(', ')})::text))`;
}

/**
 * The difference of two bags of rows. Each result is a `mirror_row` that is too many or a `lake_row` that is missing,
 * as a ctid.
 */
export function bagDifference(place: Place, table: Table, source: string): string {
  const numbered = (from: string, values: string[]): string =>
    `(SELECT row_id, digest, row_number() OVER (PARTITION BY digest) AS copy
      FROM (SELECT ctid AS row_id, ${rowDigest(values)} AS digest FROM ${from}) digests)`;
  return `SELECT m.row_id AS mirror_row, l.row_id AS lake_row
    FROM ${numbered(`${quoted(place)} t`, table.columns.map(mirrored))} m
    FULL JOIN ${numbered(`${source} s`, table.columns.map(staged))} l USING (digest, copy)
    WHERE m.row_id IS NULL OR l.row_id IS NULL`;
}
