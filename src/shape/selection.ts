import type { Workspace } from '../engine/workspace.js';
import { LakewakeError } from '../errors/error.js';
import type { SchemaHistory } from '../source/catalog/schema-history.js';
import type { Lake } from '../source/lake.js';
import { Planner, type PlannerOptions } from '../source/planner.js';
import { lakeNameIn, type Exclusion, type ShapeState, type TableState } from '../source/position.js';
import { displayName, lakeNameOf, nameKey } from '../source/schema.js';
import type { Column, LakeTable, Table, TableName, View } from '../source/schema.js';
import { columnsById, type RowsToShow, type Selected, type Shape, type ShownRows } from '../source/shape.js';
import type { Logger } from '../util/logger.js';
import { Binding } from './binding.js';
import { checkRules } from './check-rules.js';
import { caughtAs, Exclusions, recall } from './exclusions.js';
import type { Reads, Unfit } from './expression.js';
import { HiddenBySinks } from './hidden-by-sinks.js';
import { keyOf } from './keys.js';
import { isSelected, nameTables, sharedName, type Named } from './naming.js';
import { RuledNames } from './ruled-names.js';
import { describeRule, Rules, type CompiledRule, type TableRule } from './rules.js';
import { Shaper } from './shaper.js';
import { changesNothing, viewOf } from './view.js';

const WORKING_TABLE_SKIPPED = 'Skipping a working table of dbt or dlt. A rule that names it selects it.';

function sameName(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}

type Marks = Record<'excluded' | 'masked', Exclusions>;

type Shaped = { view: View; columns: Column[]; shape: ShapeState };

/** What the catalog tells of names, at one snapshot. */
interface Lookups {
  history: SchemaHistory;
  snapshotId: number;
  names: RuledNames;
  past: Marks;
  /** With what later snapshots tell. */
  ever: Marks;
  asDelivered: boolean;
  bySinks: HiddenBySinks;
}

/** Narrows a selection to the tables that stand at one position. */
export interface Subset {
  covers(table: TableName): boolean;
  /** What the other positions know of excluded columns. */
  exclusions(): TableState[];
}

export interface SelectionOptions {
  subset?: Subset;
  /** What others know of hidden columns, for a reader that keeps no position. */
  remembered?: () => TableState[];
  /** A column that all of these hide is left out too. */
  sinks?: readonly Shape[];
}

/** A planner that sees the lake through these rules. Undefined rules select every table. Every reader gets its planner here. */
export function plannerFor(
  lake: Lake,
  rules: readonly TableRule[] | undefined,
  options: PlannerOptions & SelectionOptions,
): Planner {
  return new Planner(lake, new Selection(rules, options), options);
}

/** The same view, for what needs no planner. */
export function shapeOf(rules: readonly TableRule[] | undefined, log: Logger, options?: SelectionOptions): Shape {
  return new Selection(rules, { ...options, log });
}

/** Applies the `tables` setting to the lake. */
class Selection implements Shape {
  readonly #rules: Rules;
  readonly #shaper: Shaper;
  readonly #mentioned = new Set<string>();
  readonly #log: Logger;
  #reads: ReadonlyMap<string, Reads | Unfit> | undefined;

  constructor(
    rules: readonly TableRule[] | undefined,
    private readonly options: PlannerOptions & SelectionOptions,
  ) {
    this.#rules = new Rules(rules);
    this.#log = options.log;
    this.#shaper = new Shaper(rules?.findLast(({ maskKey }) => maskKey)?.maskKey ?? '', options);
  }

  async prepare(): Promise<void> {
    this.#reads ??= await checkRules(this.#rules.shaping);
    for (const sink of this.options.sinks ?? []) await sink.prepare();
  }

  at(
    history: SchemaHistory,
    snapshotId: number,
    states: readonly TableState[],
    { asDelivered = false } = {},
  ): Map<string, Selected> {
    const { subset } = this.options;
    const lookups = { ...this.#lookups(history, snapshotId), asDelivered };
    const known = [...(subset?.exclusions() ?? []), ...states];
    const byName = new Map(known.map((state) => [nameKey(state), state]));
    const byLakeName = new Map(known.map((state) => [nameKey(lakeNameIn(state)), state]));
    const byId = new Map(known.map((state) => [state.id, state]));
    const rememberedOf = recall(this.options.remembered?.() ?? [], history);
    const earlierOf = (table: LakeTable): TableState[] =>
      [byId.get(table.id), byLakeName.get(nameKey(table)), ...rememberedOf(table)].filter((state) => !!state);
    const tables = history.tablesAt(snapshotId).sort((a, b) => (nameKey(a) < nameKey(b) ? -1 : 1));
    for (const table of tables) {
      if (this.#rules.verdictOn(table).outcome === 'working-table')
        this.#mention('info', displayName(table), WORKING_TABLE_SKIPPED);
    }
    const selected = new Map<string, Selected>();
    const pastNames = (table: LakeTable): TableName[] => lookups.names.past(table, earlierOf(table));
    for (const named of nameTables(this.#rules, { history, snapshotId, earlierOf, pastNames }, tables)) {
      const { table, name } = named;
      if (subset?.covers(name) === false) continue;
      if (named.rival) throw sharedName(named, named.rival);
      const namesake = byName.get(nameKey(name));
      const delivered = namesake?.id === table.id && !namesake.copy ? namesake : undefined;
      const shaped = this.#shape(lookups, named, earlierOf(table), delivered);
      if (shaped) selected.set(nameKey(name), shaped);
    }
    return selected;
  }

  selects(state: TableState): boolean {
    return isSelected(this.#rules, lakeNameIn(state), state.shape?.formerName);
  }

  asStored(history: SchemaHistory, state: TableState, snapshotId: number): Table | undefined {
    const { id, schema, name, shape, excluded } = state;
    const all = history.columnsAt(id, snapshotId);
    const columns = all.filter((column) => !excluded.some(({ columnId }) => columnId === column.id));
    if (all.length === 0 || (!shape && columns.length === 0)) return undefined;
    if (!shape) return { id, schema, name, columns, key: columnsById(columns, state.key) };
    const table = { id, ...shape.lakeName, columns: all };
    const made = this.#view({ history, snapshotId }, table, { ...shape, excluded, earlier: [state] });
    // Other settings made it, so only its name is known.
    if (made?.view.digest !== shape.digest) return { id, schema, name, columns: [], key: [] };
    return { id, schema, name, columns: made.columns, key: columnsById(made.columns, state.key), view: made.view };
  }

  show(workspace: Workspace, table: Table): Promise<Table> {
    return this.#shaper.table(workspace, table);
  }

  showRows(workspace: Workspace, table: Table, rows: RowsToShow): Promise<ShownRows> {
    return this.#shaper.rows(workspace, table, rows);
  }

  unknownColumn(history: SchemaHistory, { table, state }: Selected, { ofKey = true } = {}): string | undefined {
    const lakeName = lakeNameOf(table);
    const { excluded, keyRules } = this.#rules.verdictOn(lakeName);
    const keys = keyRules
      .slice(0, ofKey ? 1 : 0)
      .flatMap((rule) => (rule.key ?? []).map((name) => [name, rule] as const));
    const notInForce = [...excluded].filter(([name]) => !state.excluded.some(({ column }) => column === name));
    const named = [...notInForce, ...keys].filter(([, rule]) => rule.isExplicit);
    if (named.length === 0) return undefined;
    const versions = history.tableVersions.filter((version) => nameKey(version) === nameKey(lakeName));
    const known = versions.flatMap(({ id }) => history.columnVersions(id)).filter(({ parentId }) => parentId === null);
    const [name, rule] = named.find(([wanted]) => !known.some((column) => sameName(column.name, wanted))) ?? [];
    const has = table.columns.map((column) => column.name).join(', ');
    return (
      rule &&
      `Table ${displayName(lakeName)} has no column "${name}", which ${describeRule(rule)} names. It has: ${has}.`
    );
  }

  mentionUnmatchedRules(history: SchemaHistory): void {
    const remembered = caughtAs(this.options.remembered?.() ?? []);
    for (const rule of this.#rules.unmatched([...history.tableVersions, ...remembered])) {
      const verb = rule.excludeColumns?.length ? 'excludes' : (rule.mask ?? rule.where ?? rule.columns) && 'hides';
      const consequence = verb ? ` It ${verb} nothing from a table of another name.` : '';
      this.#mention('warn', rule.match, `No table matches ${describeRule(rule)} yet.${consequence}`);
    }
    for (const rule of this.#rules.hidingByPattern) this.#checkPatternExclusions(history, rule);
  }

  #checkPatternExclusions(history: SchemaHistory, rule: CompiledRule): void {
    const tables = history.tableVersions.filter((version) => rule.matches(version));
    const columns = tables.flatMap(({ id }) => history.columnVersions(id)).filter(({ parentId }) => parentId === null);
    const names = new Set(columns.map(({ name }) => name.toLowerCase()));
    for (const name of [...(rule.excludeColumns ?? []), ...Object.keys(rule.mask ?? {})]) {
      if (tables.length === 0 || names.has(name.toLowerCase())) continue;
      const problem = `No table has the column "${name}", which ${describeRule(rule)} ${rule.excludeColumns?.includes(name) ? 'excludes' : 'masks'}.`;
      if (names.has(name.toLowerCase().replace(/\..*/s, ''))) {
        throw new LakewakeError('SETTINGS_INVALID', problem, {
          remedy: 'Exclude the whole column, not a field of it. The same holds for a mask.',
        });
      }
      this.#mention('warn', rule.match, problem);
    }
  }

  #lookups(history: SchemaHistory, snapshotId: number): Omit<Lookups, 'asDelivered'> {
    const marks = (at: number): Marks => ({
      excluded: new Exclusions(this.#rules, history, at, 'excluded'),
      masked: new Exclusions(this.#rules, history, at, 'masked'),
    });
    const names = new RuledNames(this.#rules, history, snapshotId);
    const bySinks = new HiddenBySinks(this.options.sinks ?? [], history, snapshotId);
    return { history, snapshotId, names, bySinks, past: marks(snapshotId), ever: marks(Infinity) };
  }

  /** It also hides what later renames show to be hidden, unless the question is how the table was delivered. */
  #shape(
    lookups: Lookups,
    named: Named,
    earlier: TableState[],
    delivered: TableState | undefined,
  ): Selected | undefined {
    const {
      table: lakeTable,
      name: { schema, name },
    } = named;
    const { id } = lakeTable;
    const { formerName } = named;
    const known = delivered && lookups.asDelivered ? 'past' : 'ever';
    const marks = lookups[known];
    const [excluded, masked] = [marks.excluded.of(lakeTable, earlier), marks.masked.of(lakeTable, earlier)];
    const ruledAs = lookups.names[known](lakeTable, earlier);
    const viewOfTable = (): Shaped | undefined =>
      this.#view(lookups, lakeTable, { ruledAs, excluded, masked, earlier });
    const notExcluded = (): Column[] =>
      lakeTable.columns.filter((column) => !excluded.some(({ columnId }) => columnId === column.id));
    if (this.options.sinks?.length) {
      const own = { columns: notExcluded(), view: viewOfTable()?.view };
      const more = lookups.bySinks.of(lakeTable, own);
      // The sinks leave nothing of it to show.
      if (more.length > 0 && more.length === (own.view?.outputs ?? own.columns).length) return undefined;
      excluded.push(...more);
    }
    const shown = notExcluded();
    if (shown.length === 0) {
      throw new LakewakeError('SETTINGS_INVALID', `Every column of ${displayName(lakeTable)} is excluded.`, {
        table: displayName(named.name),
        remedy: 'Give the table `skip: true` instead.',
      });
    }
    const { view, columns = shown, shape } = viewOfTable() ?? {};
    const mayBeKey = columns.filter((column) =>
      view ? view.outputs.some(({ id, mask = 'hash' }) => id === column.id && mask === 'hash') : true,
    );
    const { key, keySetting, keyProblem } = keyOf(this.#rules, named, mayBeKey, delivered);
    const state = {
      id,
      schema,
      name,
      key: key.map((column) => column.id),
      keySetting,
      excluded,
      rows: 0,
      deadRows: {},
    };
    return {
      table: { id, schema, name, columns, key, ...(view && { view }) },
      state: { ...state, ...(shape && { shape: { ...shape, ...(formerName && { formerName }) } }) },
      ...(keyProblem && { keyProblem }),
    };
  }

  /** Undefined if no rule shapes the table. */
  #view(
    { history, snapshotId }: Pick<Lookups, 'history' | 'snapshotId'>,
    table: LakeTable,
    facts: Pick<ShapeState, 'ruledAs' | 'masked'> & { excluded: Exclusion[]; earlier: TableState[] },
  ): Shaped | undefined {
    const { ruledAs, masked, excluded, earlier } = facts;
    const holding = new Set(ruledAs.flatMap((name) => this.#rules.verdictOn(name).shaping));
    if (holding.size === 0) return undefined;
    const rules = this.#rules.shaping.filter((rule) => holding.has(rule));
    const binding = new Binding(history, table, snapshotId, earlier);
    const readsOf = (text: string): Reads => this.#reads!.get(text) as Reads;
    const { view, columns } = viewOf({ table, rules, binding, excluded, masked, readsOf });
    for (const [name, now] of binding.shadowed) {
      const message = `The rules name the column "${name}", and follow it to its new name "${now}". Another column has the old name, and a new sink would go by that. Bring the rules up to date.`;
      this.#mention('warn', displayName(table), message);
    }
    // A pattern's mask on a table without that column must not make a shape of it.
    if (
      rules.every((rule) => !rule.isExplicit && !rule.rename && !rule.columns) &&
      changesNothing(view, table, excluded)
    )
      return undefined;
    const { digest, lakeName, filters } = view;
    const shape = { digest, lakeName, isFiltered: filters.length > 0, ruledAs, columns: binding.found, masked };
    return { view, columns, shape };
  }

  #mention(level: 'info' | 'warn', table: string, message: string): void {
    if (this.#mentioned.has(table + message)) return;
    this.#mentioned.add(table + message);
    this.#log[level]({ table }, message);
  }
}
