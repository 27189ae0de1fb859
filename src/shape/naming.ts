import { LakewakeError } from '../errors/error.js';
import type { SchemaHistory } from '../source/catalog/schema-history.js';
import type { TableState } from '../source/position.js';
import { displayName, nameKey, type LakeTable, type TableName } from '../source/schema.js';
import { DBT_WORKING_TABLE, type Rules } from './rules.js';

/** A selected table, with its name downstream. */
export interface Named {
  table: LakeTable;
  name: TableName;
  /** Set if the table was renamed in the lake, and still stands for the name that a shaping rule gives. */
  formerName?: TableName;
  /** A table that has the same name downstream. */
  rival?: TableName;
}

/** What is known of the names that tables had before a snapshot. */
export interface Memory {
  history: SchemaHistory;
  snapshotId: number;
  earlierOf: (table: LakeTable) => TableState[];
  pastNames: (table: LakeTable) => TableName[];
}

/** `table` or `schema.table`, each part bare or in double quotes. Undefined for anything else. */
export function partsOfRename(rename: string): [schema: string | undefined, table: string] | undefined {
  const part = String.raw`("(?:[^"]|"")+"|[^".]+)`;
  const [, schema, table] = new RegExp(`^(?:${part}\\.)?${part}$`).exec(rename.trim()) ?? [];
  const bare = (text: string): string => text.replace(/^"(.*)"$/s, '$1').replaceAll('""', '"');
  return table === undefined ? undefined : [schema && bare(schema), bare(table)];
}

/** The name that the rules for `ruled` give. */
export function renamed(rules: Rules, ruled: TableName): TableName | undefined {
  const rename = rules.verdictOn(ruled).shaping.findLast((rule) => rule.rename)?.rename;
  const [schema = '{schema}', name] = (rename && partsOfRename(rename)) || [];
  const filled = (text: string): string =>
    text.replace(/\{(schema|table)\}/g, (_, part) => (part === 'schema' ? ruled.schema : ruled.name));
  return name === undefined ? undefined : { schema: filled(schema), name: filled(name) };
}

/** A table that no rule matches any more is still selected by the shaping rule of its former name. */
export function isSelected(rules: Rules, table: TableName, formerName: TableName | undefined): boolean {
  const { outcome, isMatched } = rules.verdictOn(table);
  return outcome === 'selected' || (!isMatched && !!formerName && rules.verdictOn(formerName).outcome === 'selected');
}

export function sharedName({ table, name }: Named, rival: TableName): LakewakeError {
  const message = `Both ${displayName(rival)} and ${displayName(table)} would be called ${displayName(name)}.`;
  return new LakewakeError('SETTINGS_INVALID', message, { table: displayName(name), remedy: 'Change `rename`.' });
}

/** The id of the table that last had a name, or that has taken that one's place since. */
function heirOf(history: SchemaHistory, snapshotId: number, name: TableName): number | undefined {
  const versions = history.tableVersions.filter(({ begin }) => begin <= snapshotId);
  let heir = versions.findLast((version) => nameKey(version) === nameKey(name));
  for (const version of versions) {
    if (!heir || version.begin < heir.end) continue;
    const hasEnded = !versions.some(({ id, begin }) => id === heir?.id && begin >= heir.end);
    if (version.id === heir.id || (hasEnded && nameKey(version) === nameKey(heir))) heir = version;
  }
  return heir?.id;
}

/** A name that a shaping rule gives, that no table has now, and that this table was the last to stand for. */
function formerNameOf(
  rules: Rules,
  { history, snapshotId, earlierOf, pastNames }: Memory,
  table: LakeTable,
): TableName | undefined {
  const isNamed = (name: TableName): boolean => rules.verdictOn(name).shaping.some((rule) => rule.isExplicit);
  if (isNamed(table) || DBT_WORKING_TABLE.test(table.name)) return undefined;
  const stoodFor = earlierOf(table).flatMap(({ shape }) => (shape ? nameKey(shape.formerName ?? shape.lakeName) : []));
  return pastNames(table).findLast((name) => {
    const heir = isNamed(name) ? heirOf(history, snapshotId, name) : -1;
    return heir === undefined ? stoodFor.includes(nameKey(name)) : heir === table.id;
  });
}

/** Selects among the tables of one snapshot, and names them. */
export function nameTables(rules: Rules, memory: Memory, tables: readonly LakeTable[]): Named[] {
  const holders = new Map<string, TableName>();
  return tables.flatMap((table) => {
    const formerName = rules.hasShaping ? formerNameOf(rules, memory, table) : undefined;
    if (!isSelected(rules, table, formerName)) return [];
    if (!rules.hasShaping) return { table, name: table };
    const name = (formerName && renamed(rules, formerName)) ?? renamed(rules, table) ?? table;
    const rival = holders.get(nameKey(name).toLowerCase());
    holders.set(nameKey(name).toLowerCase(), table);
    return { table, name, formerName, rival };
  });
}
