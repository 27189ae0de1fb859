import { ident } from '../engine/sql.js';
import { isBookkeeping, nameKey, type Mask, type TableName } from '../source/schema.js';

export const DBT_WORKING_TABLE = /__dbt_tmp|__dbt_backup$/i;

/** Working tables of dbt and dlt, and what a rule must say to mean them. */
const WORKING_TABLES = [
  { names: DBT_WORKING_TABLE, mention: '__dbt' },
  { names: /^_dlt_/i, mention: '_dlt' },
];

/** Selects tables by name, in any case. Of the rules that match a table, later ones win. */
export interface TableRule {
  /** `schema.table`, or `table` in any schema. `*` and `?` are wildcards; double quotes make a part literal. */
  match: string;
  key?: string[];
  excludeColumns?: string[];
  skip?: boolean;
  /** A DuckDB condition on the lake's columns. Only the rows that meet it are shown. */
  where?: string;
  /** The only columns to show. */
  columns?: string[];
  mask?: Record<string, Mask>;
  /** The key of the `hash` mask. */
  maskKey?: string;
  /** Computed columns: DuckDB expressions, by name. */
  set?: Record<string, string>;
  /** The name downstream: `table` or `schema.table`, in which `{schema}` and `{table}` stand for the lake's. */
  rename?: string;
  renameColumns?: Record<string, string>;
  /** Where the rule was written, such as `lakewake.yaml:12`, for messages. */
  origin?: string;
}

/** The weakest comes first. */
export const MASKS = ['hash', 'redact', 'nullify'] as const satisfies Mask[];

function isShaping({ where, columns, mask, set, rename, renameColumns }: TableRule): boolean {
  return [where, columns, mask, set, rename, renameColumns].some((setting) => setting !== undefined);
}

export function describeRule(rule: TableRule): string {
  return `the rule for ${rule.match}${rule.origin ? ` (${rule.origin})` : ''}`;
}

export interface CompiledRule extends TableRule {
  /** It names one table, so what it says of columns must hold. A pattern's applies where it can. */
  isExplicit: boolean;
  matches(table: TableName): boolean;
}

function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

export function compileRule(rule: TableRule): CompiledRule {
  const tokens: string[] = rule.match.trim().match(/"(?:[^"]|"")*"|[^]/gu) ?? [];
  // An unquoted dot may also be part of a name.
  const special: Record<string, string> = { '*': '[^\\0]*', '?': '[^\\0]', '.': '[.\\0]' };
  const source = tokens.map(
    (token) => special[token] ?? escapeRegExp(token.replace(/^"(.*)"$/s, '$1').replaceAll('""', '"')),
  );
  const pattern = new RegExp(`^${source.join('')}$`, 'iu');
  const isQualified = tokens.includes('.');
  const isExplicit = !tokens.includes('*') && !tokens.includes('?');
  const matches = (table: TableName): boolean =>
    (isQualified && pattern.test(nameKey(table))) || ((!isQualified || isExplicit) && pattern.test(table.name));
  return { ...rule, isExplicit, matches };
}

export interface Verdict {
  /** `working-table` is one of dbt's or dlt's that no rule names. */
  outcome: 'selected' | 'skipped' | 'working-table';
  /** The matching rules that give a key, the last first. */
  keyRules: CompiledRule[];
  /** By lower-case column name, the rule that excludes it. */
  excluded: Map<string, CompiledRule>;
  masked: Map<string, CompiledRule>;
  /** The matching rules that filter, mask, compute or rename, in order. */
  shaping: CompiledRule[];
  /** Whether any rule matches. */
  isMatched: boolean;
}

/** What the `tables` setting says of each name. */
export class Rules {
  readonly hasExclusions: boolean;
  readonly hasShaping: boolean;
  readonly #rules: CompiledRule[];
  readonly #verdicts = new Map<string, Verdict>();

  constructor(rules: readonly TableRule[] | undefined) {
    this.#rules = (rules ?? [{ match: '*.*' }]).map(compileRule);
    this.hasExclusions = this.#rules.some((rule) => rule.excludeColumns?.length);
    this.hasShaping = this.#rules.some(isShaping);
  }

  get shaping(): CompiledRule[] {
    return this.#rules.filter(isShaping);
  }

  get hidingByPattern(): CompiledRule[] {
    return this.#rules.filter((rule) => !rule.isExplicit && (rule.excludeColumns?.length || rule.mask));
  }

  /** Rules that name one table, and match none of these. */
  unmatched(tables: readonly TableName[]): CompiledRule[] {
    return this.#rules.filter((rule) => rule.isExplicit && !rule.skip && !tables.some((table) => rule.matches(table)));
  }

  verdictOn(table: TableName): Verdict {
    let verdict = this.#verdicts.get(nameKey(table));
    if (!verdict) this.#verdicts.set(nameKey(table), (verdict = this.#decide(table)));
    return verdict;
  }

  #decide(table: TableName): Verdict {
    const matching = this.#rules.filter((rule) => rule.matches(table));
    // Exclusions add up, so that a later rule for another column lifts none by accident. An empty list lifts them all.
    const excluded = new Map<string, CompiledRule>();
    for (const rule of matching) {
      if (rule.excludeColumns?.length === 0) excluded.clear();
      for (const column of rule.excludeColumns ?? []) excluded.set(column.toLowerCase(), rule);
    }
    const working = WORKING_TABLES.find(({ names }) => names.test(table.name));
    const isNamed =
      !working || matching.some((rule) => rule.isExplicit || rule.match.toLowerCase().includes(working.mention));
    const isOwn = isBookkeeping(table) && !matching.some((rule) => rule.match.toLowerCase().includes('_lakewake'));
    const isSkipped = isOwn || (matching.at(-1)?.skip ?? matching.length === 0);
    return {
      outcome: isSkipped ? 'skipped' : isNamed ? 'selected' : 'working-table',
      keyRules: matching.filter((rule) => rule.key).reverse(),
      excluded,
      masked: new Map(
        matching.flatMap((rule) => Object.keys(rule.mask ?? {}).map((name) => [name.toLowerCase(), rule])),
      ),
      shaping: matching.filter(isShaping),
      isMatched: matching.length > 0,
    };
  }
}

/** A sink's own rules. They replace the general ones. What those hide stays hidden, and they select nothing. */
export function ownRules(general: readonly TableRule[] | undefined, own: readonly TableRule[]): TableRule[] {
  const hiding = (general ?? []).flatMap(({ match, origin, maskKey, excludeColumns, where, columns, mask }) => {
    const hides = { excludeColumns, where, columns, mask };
    return Object.values(hides).some(Boolean) ? [{ match, ...hides, maskKey, skip: true, origin }] : [];
  });
  return [...hiding, ...own];
}

/** The pattern that matches this name alone. */
export function patternOf(table: TableName): string {
  return ident(table.schema, table.name);
}

/** Narrows the settings' rules to some tables, and sets their key. Exclusions stay in force. */
export function narrowRules(
  rules: TableRule[] | undefined,
  patterns: readonly string[],
  key?: string[],
): TableRule[] | undefined {
  const keyed = key && { key, origin: '--key' };
  if (patterns.length) {
    return [
      ...(rules ?? []),
      { match: '*.*', skip: true },
      ...patterns.map((match) => ({ match, skip: false, ...keyed })),
    ];
  }
  if (!keyed) return rules;
  return rules
    ? [...rules, ...rules.map(({ match, skip }) => ({ match, skip, ...keyed }))]
    : [{ match: '*.*', ...keyed }];
}
