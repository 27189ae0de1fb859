import type { TableState } from '../source/position.js';
import { displayName, type Column } from '../source/schema.js';
import { columnsById } from '../source/shape.js';
import type { Named } from './naming.js';
import { describeRule, type Rules } from './rules.js';

function columnsByName(columns: readonly Column[], names: readonly string[]): Column[] | undefined {
  const found = names.flatMap(
    (name) => columns.find((column) => column.name.toLowerCase() === name.toLowerCase()) ?? [],
  );
  return found.length === names.length ? [...new Set(found)] : undefined;
}

/** A table's key, among the columns that can be one. A table that was delivered keeps its key's ids until the setting changes. */
export function keyOf(
  rules: Rules,
  { table, formerName }: Named,
  columns: readonly Column[],
  delivered: TableState | undefined,
): { key: Column[]; keySetting: string[]; keyProblem?: string } {
  const own = rules.verdictOn(table).keyRules;
  const keyRules = formerName && !own[0]?.isExplicit ? rules.verdictOn(formerName).keyRules : own;
  const keySetting = keyRules.map((rule) => (rule.key ?? []).join(',').toLowerCase());
  if (delivered && JSON.stringify(delivered.keySetting) === JSON.stringify(keySetting))
    return { key: columnsById(columns, delivered.key), keySetting };
  const rule = keyRules.find((one) => one.isExplicit || columnsByName(table.columns, one.key ?? []));
  const key = columnsByName(columns, rule?.key ?? []);
  if (key || !rule) return { key: key ?? [], keySetting };
  const fault = columnsByName(table.columns, rule.key ?? []) ? 'excludes a column of' : 'does not have';
  const keyProblem = `Table ${displayName(table)} ${fault} the key (${rule.key?.join(', ')}) that ${describeRule(rule)} gives it.`;
  return { key: [], keySetting, keyProblem };
}
