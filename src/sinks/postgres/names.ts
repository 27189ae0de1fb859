import { createHash } from 'node:crypto';
import { ident } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import { displayName, type Column, type Table, type TableName } from '../../source/schema.js';
import type { PostgresSettings } from './settings.js';

export const OWN_SCHEMA = '_lakewake';

const NAME_BYTES = 63;
const HASH_DIGITS = 12;
export const MOST_COLUMNS = 1600;
const SYSTEM_COLUMNS = new Set(['tableoid', 'xmin', 'cmin', 'xmax', 'cmax', 'ctid']);

/** Postgres would cut a long name short, and so merge two. This ends it with a hash of the whole instead. */
export function shortName(name: string): string {
  if (Buffer.byteLength(name) <= NAME_BYTES) return name;
  const start = new Uint8Array(NAME_BYTES - HASH_DIGITS - 1);
  const { read } = new TextEncoder().encodeInto(name, start);
  return `${name.slice(0, read)}_${createHash('sha256').update(name).digest('hex').slice(0, HASH_DIGITS)}`;
}

export function columnName(column: Column): string {
  return shortName(column.name);
}

/** A table in Postgres, as opposed to the lake. */
export interface Place {
  schema: string;
  table: string;
}

export function quoted(place: Place): string {
  return ident(place.schema, place.table);
}

export function placeName(place: Place): string {
  return `${place.schema}.${place.table}`;
}

export function mirrorSchema(lakeSchema: string, { schemas }: PostgresSettings): string {
  const mapped = Object.entries(schemas ?? {}).find(([name]) => name.toLowerCase() === lakeSchema.toLowerCase())?.[1];
  return shortName(mapped ?? (lakeSchema === 'main' ? 'public' : lakeSchema));
}

export function mirrorPlace(table: TableName, settings: PostgresSettings): Place {
  return { schema: mirrorSchema(table.schema, settings), table: shortName(table.name) };
}

export function changelogPlace(settings: PostgresSettings): Place {
  const [table = '', schema = 'public'] = settings.changelog_table.split('.').map(shortName).reverse();
  return { schema, table };
}

/** Throws if Postgres cannot hold the table under the lake's names. */
export function assertNamesFit(table: Table, settings: PostgresSettings): void {
  const refuse = (problem: string, remedy: string, column?: string): never => {
    const context = { table: displayName(table), column };
    throw new LakewakeError('POSTGRES_NAME_REFUSED', `${context.table} ${problem}.`, { ...context, remedy });
  };
  const { schema } = mirrorPlace(table, settings);
  if (schema === OWN_SCHEMA || schema === 'information_schema' || schema.startsWith('pg_')) {
    refuse(`would go to the reserved schema ${schema}`, 'Map its schema to another with `schemas`.');
  }
  const leaveOut = 'Rename the column in the lake, or leave it out with `exclude_columns`.';
  const taken = new Set(SYSTEM_COLUMNS);
  for (const column of table.columns) {
    const name = columnName(column);
    if (taken.has(name) || !name || name.includes('\0')) {
      refuse(`has a column ${column.name}, a name that Postgres reserves or cannot hold`, leaveOut, column.name);
    }
    taken.add(name);
  }
  if (table.columns.length > MOST_COLUMNS) {
    refuse(`has more than the ${MOST_COLUMNS} columns that Postgres allows`, 'Use `exclude_columns`.');
  }
}
