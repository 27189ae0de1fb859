import { LakewakeError } from '../errors/error.js';
import type { SchemaHistory } from '../source/catalog/schema-history.js';
import type { Lake } from '../source/lake.js';
import { Planner, type PlannerOptions } from '../source/planner.js';
import type { TableState } from '../source/position.js';
import { displayName, nameKey, type Column, type LakeTable, type TableName } from '../source/schema.js';
import { columnsById, type Selected, type Shape } from '../source/shape.js';
import type { Logger } from '../util/logger.js';
import { Exclusions } from './exclusions.js';
import { Rules, type CompiledRule, type TableRule } from './rules.js';

const WORKING_TABLE_SKIPPED = 'Skipping a working table of dbt or dlt. A rule that names it selects it.';

function where(rule: CompiledRule): string {
  return `the rule for ${rule.match}${rule.origin ? ` (${rule.origin})` : ''}`;
}

function sameName(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}

function columnsByName(columns: readonly Column[], names: readonly string[]): Column[] | undefined {
  const found = names.flatMap((name) => columns.find((column) => sameName(column.name, name)) ?? []);
  return found.length === names.length ? [...new Set(found)] : undefined;
}

/** Narrows a selection to the tables that stand at one position. */
export interface Subset {
  covers(table: TableName): boolean;
  /** What the other positions know of excluded columns. */
  exclusions(): TableState[];
}

/** A planner that sees the lake through these rules. Undefined rules select every table. Every reader gets its planner here. */
export function plannerFor(
  lake: Lake,
  rules: readonly TableRule[] | undefined,
  options: PlannerOptions & { subset?: Subset },
): Planner {
  return new Planner(lake, new Selection(rules, options.log, options.subset), options);
}

/** Applies the `tables` setting to the lake. */
class Selection implements Shape {
  readonly #rules: Rules;
  readonly #mentioned = new Set<string>();

  constructor(
    rules: readonly TableRule[] | undefined,
    private readonly log: Logger,
    private readonly subset?: Subset,
  ) {
    this.#rules = new Rules(rules);
  }

  at(history: SchemaHistory, snapshotId: number, states: readonly TableState[]): Map<string, Selected> {
    const exclusions = new Exclusions(this.#rules, history, snapshotId);
    const known = [...(this.subset?.exclusions() ?? []), ...states];
    const byName = new Map(known.map((state) => [nameKey(state), state]));
    const byId = new Map(known.map((state) => [state.id, state]));
    const selected = new Map<string, Selected>();
    for (const table of history.tablesAt(snapshotId).sort((a, b) => (nameKey(a) < nameKey(b) ? -1 : 1))) {
      const { outcome } = this.#rules.verdictOn(table);
      if (outcome === 'working-table') this.#mention('info', displayName(table), WORKING_TABLE_SKIPPED);
      if (outcome !== 'selected' || this.subset?.covers(table) === false) continue;
      const namesake = byName.get(nameKey(table));
      const earlier = [byId.get(table.id), namesake].filter((state) => !!state);
      const delivered = namesake?.id === table.id && !namesake.copy ? namesake : undefined;
      selected.set(nameKey(table), this.#shape(table, exclusions.of(table, earlier), delivered));
    }
    return selected;
  }

  selects(table: TableName): boolean {
    return this.#rules.verdictOn(table).outcome === 'selected';
  }

  unknownColumn(history: SchemaHistory, { table, state }: Selected, { ofKey = true } = {}): string | undefined {
    const { excluded, keyRules } = this.#rules.verdictOn(table);
    const keys = keyRules
      .slice(0, ofKey ? 1 : 0)
      .flatMap((rule) => (rule.key ?? []).map((name) => [name, rule] as const));
    const notInForce = [...excluded].filter(([name]) => !state.excluded.some(({ column }) => column === name));
    const named = [...notInForce, ...keys].filter(([, rule]) => rule.isExplicit);
    if (named.length === 0) return undefined;
    const versions = history.tableVersions.filter((version) => nameKey(version) === nameKey(table));
    const known = versions.flatMap(({ id }) => history.columnVersions(id)).filter(({ parentId }) => parentId === null);
    const [name, rule] = named.find(([wanted]) => !known.some((column) => sameName(column.name, wanted))) ?? [];
    const has = table.columns.map((column) => column.name).join(', ');
    return rule && `Table ${displayName(table)} has no column "${name}", which ${where(rule)} names. It has: ${has}.`;
  }

  mentionUnmatchedRules(history: SchemaHistory): void {
    for (const rule of this.#rules.unmatched(history.tableVersions)) {
      const consequence = rule.excludeColumns?.length ? ' It excludes nothing from a table of another name.' : '';
      this.#mention('warn', rule.match, `No table matches ${where(rule)} yet.${consequence}`);
    }
    for (const rule of this.#rules.excludingByPattern) this.#checkPatternExclusions(history, rule);
  }

  #checkPatternExclusions(history: SchemaHistory, rule: CompiledRule): void {
    const tables = history.tableVersions.filter((version) => rule.matches(version));
    const columns = tables.flatMap(({ id }) => history.columnVersions(id)).filter(({ parentId }) => parentId === null);
    const names = new Set(columns.map(({ name }) => name.toLowerCase()));
    for (const name of rule.excludeColumns ?? []) {
      if (tables.length === 0 || names.has(name.toLowerCase())) continue;
      const problem = `No table has the column "${name}", which ${where(rule)} excludes.`;
      if (names.has(name.toLowerCase().replace(/\..*/s, ''))) {
        throw new LakewakeError('SETTINGS_INVALID', problem, {
          remedy: 'Exclude the whole column, not a field of it.',
        });
      }
      this.#mention('warn', rule.match, problem);
    }
  }

  #shape(lakeTable: LakeTable, excluded: TableState['excluded'], earlier: TableState | undefined): Selected {
    const { id, schema, name } = lakeTable;
    const columns = lakeTable.columns.filter((column) => !excluded.some(({ columnId }) => columnId === column.id));
    if (columns.length === 0) {
      throw new LakewakeError('SETTINGS_INVALID', `Every column of ${displayName(lakeTable)} is excluded.`, {
        table: displayName(lakeTable),
        remedy: 'Give the table `skip: true` instead.',
      });
    }
    const { keyRules } = this.#rules.verdictOn(lakeTable);
    const keySetting = keyRules.map((rule) => (rule.key ?? []).join(',').toLowerCase());
    const rule = keyRules.find((one) => one.isExplicit || columnsByName(lakeTable.columns, one.key ?? []));
    const named = columnsByName(columns, rule?.key ?? []);
    const keepsIds = earlier && JSON.stringify(earlier.keySetting) === JSON.stringify(keySetting);
    const key = keepsIds ? columnsById(columns, earlier.key) : (named ?? []);
    const selected = {
      table: { id, schema, name, columns, key },
      state: { id, schema, name, key: key.map((column) => column.id), keySetting, excluded, rows: 0, deadRows: {} },
    };
    if (keepsIds || named || !rule) return selected;
    const fault = columnsByName(lakeTable.columns, rule.key ?? []) ? 'excludes a column of' : 'does not have';
    return {
      ...selected,
      keyProblem: `Table ${displayName(lakeTable)} ${fault} the key (${rule.key?.join(', ')}) that ${where(rule)} gives it.`,
    };
  }

  #mention(level: 'info' | 'warn', table: string, message: string): void {
    if (this.#mentioned.has(table + message)) return;
    this.#mentioned.add(table + message);
    this.log[level]({ table }, message);
  }
}
