import { LakewakeError } from '../errors/error.js';
import type { SchemaHistory } from '../source/catalog/schema-history.js';
import { displayName, nameKey, type LakeTable, type TableName } from '../source/schema.js';
import type { Rules } from './rules.js';

/** A selected table, with its name downstream. */
export interface Named {
  table: LakeTable;
  name: TableName;
  /** Set if the table was renamed in the lake, and still stands for the name that a shaping rule gives. */
  formerName?: TableName;
  /** A table that has the same name downstream. */
  rival?: TableName;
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

/** By table id: a name that a shaping rule gives, that no table has now, and that this one was the last to stand for. */
function formerNames(
  rules: Rules,
  { history, snapshotId }: { history: SchemaHistory; snapshotId: number },
  tables: readonly LakeTable[],
  pastNames: (table: LakeTable) => TableName[],
): Map<number, TableName> {
  const former = new Map<number, TableName>();
  const taken = new Set(tables.map(nameKey));
  const isNamed = (name: TableName): boolean => rules.verdictOn(name).shaping.some((rule) => rule.isExplicit);
  for (const table of tables.toSorted((a, b) => b.id - a.id)) {
    if (isNamed(table) || rules.verdictOn(table).outcome === 'working-table') continue;
    const isToCome = (name: TableName): boolean =>
      history.tableVersions.some(
        (one) => one.id === table.id && one.begin > snapshotId && nameKey(one) === nameKey(name),
      ) &&
      !history.tableVersions.some(
        (one) => one.id === table.id && one.begin <= snapshotId && nameKey(one) === nameKey(name),
      );
    const name = pastNames(table).findLast((one) => isNamed(one) && !taken.has(nameKey(one)) && !isToCome(one));
    if (!name) continue;
    taken.add(nameKey(name));
    former.set(table.id, name);
  }
  return former;
}

/** Selects among the tables of one snapshot, and names them. */
export function nameTables(
  rules: Rules,
  history: SchemaHistory,
  snapshotId: number,
  tables: readonly LakeTable[],
  pastNames: (table: LakeTable) => TableName[],
): Named[] {
  const former = rules.hasShaping ? formerNames(rules, { history, snapshotId }, tables, pastNames) : undefined;
  const holders = new Map<string, TableName>();
  return tables.flatMap((table) => {
    const formerName = former?.get(table.id);
    if (!isSelected(rules, table, formerName)) return [];
    if (!former) return { table, name: table };
    const name = (formerName && renamed(rules, formerName)) ?? renamed(rules, table) ?? table;
    const rival = holders.get(nameKey(name).toLowerCase());
    holders.set(nameKey(name).toLowerCase(), table);
    return { table, name, formerName, rival };
  });
}
