import { ident } from '../engine/sql.js';
import { LakewakeError } from '../errors/error.js';
import { patternOf } from '../shape/rules.js';
import type { TableVersion } from '../source/catalog/schema-history.js';
import type { Lake } from '../source/lake.js';
import { snapshotTime, type Point, type Snapshot } from '../source/position.js';
import { displayName, nameKey, type TableName } from '../source/schema.js';
import { nearest } from '../util/nearest.js';
import type { Reading, Rules } from './reader.js';

/** A mistyped `--key` would quietly leave updates unpaired. */
export async function checkKey({ lake, planner }: Reading, rules: Rules, key: string[]): Promise<void> {
  const tables = await planner(rules).tablesAt((await lake.head()).id);
  if (!tables.length || tables.some((table) => table.key.length)) return;
  throw new LakewakeError('USAGE', `No selected table has the key (${key.join(', ')}).`, { remedy: 'Check `--key`.' });
}

/** Every name that a table has had, or the tables that have had one name, as far as the catalog remembers. */
export async function versionsOf(lake: Lake, table?: TableName): Promise<TableVersion[]> {
  const { tableVersions } = await lake.historyAtHead();
  return tableVersions.filter((version) => !table || nameKey(version) === nameKey(table));
}

function waysToName(table: TableName): string[] {
  const names = [table.name, ident(table.name)];
  return [
    ...names,
    ...[table.schema, ident(table.schema)].flatMap((schema) => names.map((name) => `${schema}.${name}`)),
  ];
}

/** The tables, past or present, that a person means by a name. There is at least one. */
export async function findTables(lake: Lake, text: string): Promise<TableName[]> {
  const versions = await versionsOf(lake);
  const names = [
    ...new Map(versions.map(({ schema, name }) => [nameKey({ schema, name }), { schema, name }])).values(),
  ];
  for (const fold of [(name: string) => name, (name: string) => name.toLowerCase()]) {
    const found = names.filter((table) => waysToName(table).map(fold).includes(fold(text)));
    if (found.length) return found;
  }
  const guess = nearest(text, text.includes('.') ? names.map(displayName) : names.map(({ name }) => name));
  throw new LakewakeError('TABLE_UNKNOWN', `The lake has no table ${text}, and remembers none.`, {
    remedy: guess ? `Did you mean ${guess}?` : 'The lake has no tables yet.',
  });
}

export async function findTable(lake: Lake, text: string): Promise<TableName> {
  const [table, ...others] = await findTables(lake, text);
  if (!others.length) return table!;
  throw new LakewakeError('TABLE_UNKNOWN', `More than one table is called ${text}.`, {
    remedy: `Name one of ${[table!, ...others].map(patternOf).join(', ')}.`,
  });
}

/** Where a range starts. A time before the lake was made means its first snapshot, if nothing has expired. */
export async function resolveStart(lake: Lake, point: Point): Promise<Snapshot> {
  if (typeof point === 'number') return lake.resolve(point);
  const oldest = await lake.oldest();
  return oldest.id === 0 && point < snapshotTime(oldest) ? oldest : lake.resolve(point);
}
