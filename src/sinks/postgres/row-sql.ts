import { ident } from '../../engine/sql.js';
import { alias, type Column, type Table } from '../../source/schema.js';
import { rowHash } from './ddl.js';
import { columnName, quoted, type Place } from './names.js';
import { arrayElement } from './types.js';

// In these pieces of Postgres SQL, `t` is the mirror's table and `s` holds the lake's rows, as `c<id>`.

/** The rows of a user's tables that inherit from it are not the mirror's, and may have the same keys and ctids. */
export function ownRows(place: Place, name = 't'): string {
  return `ONLY ${quoted(place)} ${name}`;
}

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

/**
 * The same, under `byIndex`. A plain equality lets Postgres walk the whole index and read all the staged rows for each
 * entry, which it does if its statistics say that the table is empty.
 */
export function keyLookUp(table: Table): string {
  const test = (column: Column): string =>
    `${mirrored(column)} = ${arrayElement(column) ? staged(column) : `ANY (ARRAY[${staged(column)}])`}`;
  return table.key.map(test).join(' AND ');
}

/** Finds a row of a table without a key, through its index on `hashed`. */
export function sameHash(hashed: string[], table: Table): string {
  const columns = hashed.flatMap((name) => table.columns.filter((column) => columnName(column) === name));
  return `${rowHash(columns.map(mirrored))} = ${rowHash(columns.map(staged))}`;
}

/** By their bytes: NULL equals NULL, while 0 differs from -0, and 30 days from a month. */
export function sameRow(table: Table): string {
  const row = (valueOf: (column: Column) => string): string => `ROW(${table.columns.map(valueOf).join(', ')})`;
  return `pg_catalog.record_image_eq(${row(mirrored)}, ${row(staged)})`;
}

/** A short value that two rows share only if they are the same. */
function rowDigest(values: string[]): string {
  return `sha256(textsend(ROW(${values.join(', ')})::text))`;
}

/** Each staged row once, with its number of `copies`. Two rows that differ in the lake can be the same in Postgres. */
export function distinctRows(table: Table, source: string): string {
  return `SELECT DISTINCT ON (digest) *, count(*) OVER (PARTITION BY digest) AS copies
    FROM (SELECT *, ${rowDigest(table.columns.map(staged))} AS digest FROM ${source} s) digests`;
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
    FROM ${numbered(ownRows(place), table.columns.map(mirrored))} m
    FULL JOIN ${numbered(`${source} s`, table.columns.map(staged))} l USING (digest, copy)
    WHERE m.row_id IS NULL OR l.row_id IS NULL`;
}
