import { createHash } from 'node:crypto';
import type { Exclusion } from '../source/position.js';
import { displayName, type Column, type Expression, type LakeTable, type Mask, type View } from '../source/schema.js';
import type { Binding } from './binding.js';
import type { Reads } from './expression.js';
import { describeRule, MASKS, type CompiledRule } from './rules.js';

export interface ViewSources {
  /** With all its columns. */
  table: LakeTable;
  /** Every shaping rule that holds for it. Later ones win. */
  rules: CompiledRule[];
  binding: Binding;
  excluded: readonly Exclusion[];
  masked: readonly Exclusion[];
  readsOf: (expression: string) => Reads;
}

function entriesOf<Value>(record: Record<string, Value> | undefined): [string, Value][] {
  return Object.entries(record ?? {}).map(([name, value]) => [name.toLowerCase(), value]);
}

/** Works out what the rules make of one table at one snapshot. */
class ViewBuilder {
  readonly inputs: View['inputs'] = [];
  problem: View['problem'];

  constructor(private readonly sources: ViewSources) {}

  /** The columns that pass every allow-list and exclusion, each with its name downstream and its mask. */
  outputs(): View['outputs'] {
    const { table, rules, excluded, masked } = this.sources;
    let columns = table.columns.filter(({ id }) => !excluded.some(({ columnId }) => columnId === id));
    const [names, masks] = [new Map<number, string>(), new Map<number, Mask>()];
    for (const rule of rules) {
      const allowed = rule.columns?.map((name) => this.#named(name.toLowerCase(), rule, 'columns')?.id);
      if (allowed) columns = columns.filter(({ id }) => allowed.includes(id));
      for (const [name, newName] of entriesOf(rule.renameColumns))
        names.set(this.#named(name, rule, 'rename_columns')?.id ?? -1, newName);
      for (const [name, mask] of entriesOf(rule.mask)) {
        const marked = masked.filter(({ column }) => column === name).map(({ columnId }) => columnId);
        // Masks add up, so that no rule weakens another's.
        for (const id of [this.#named(name, rule, 'mask')?.id ?? -1, ...marked])
          masks.set(id, MASKS[Math.max(MASKS.indexOf(mask), MASKS.indexOf(masks.get(id) ?? mask))]!);
      }
    }
    return columns.map(({ id, name }) => ({ id, name: names.get(id) ?? name, mask: masks.get(id) }));
  }

  expression(text: string, rule: CompiledRule, setting: string): Expression {
    const { columns, maybeColumns } = this.sources.readsOf(text);
    for (const name of [...columns, ...maybeColumns]) {
      const bound = this.sources.binding.find(name.toLowerCase());
      if (!bound || bound.presence === 'dropped') {
        if (columns.includes(name)) this.#lacks(name, rule, setting, true);
      } else if (!this.inputs.some((input) => input.name === name)) {
        this.inputs.push({ name, column: bound.column, isAbsent: bound.presence === 'later' });
      }
    }
    const reads = [...columns, ...maybeColumns].filter((name) => this.inputs.some((input) => input.name === name));
    return { text, origin: `\`${setting}\` of ${describeRule(rule)}`, reads };
  }

  /** A pattern's rule applies where it can. A table that replaces another may have a masked column under any name. */
  #named(name: string, rule: CompiledRule, setting: string): Column | undefined {
    const bound = this.sources.binding.find(name);
    if (rule.isExplicit && (!bound || bound.presence === 'dropped'))
      this.#lacks(name, rule, setting, setting === 'mask' && !bound);
    return bound?.presence === 'present' ? bound.column : undefined;
  }

  #lacks(name: string, rule: CompiledRule, setting: string, breaksRows: boolean): void {
    const { table, binding } = this.sources;
    const isMistyped = !binding.wasEverKnown(name.toLowerCase());
    const has = table.columns.map((column) => column.name).join(', ');
    const message = `Table ${displayName(table)} ${isMistyped ? 'has no' : 'no longer has the'} column "${name}", which \`${setting}\` of ${describeRule(rule)} names. It has: ${has}.`;
    const earlier = this.problem;
    this.problem = {
      ...(earlier && (earlier.isMistyped || !isMistyped) ? earlier : { message, column: name, isMistyped }),
      breaksRows: breaksRows || !!earlier?.breaksRows,
    };
  }
}

/** The view, with the columns that must be read for it. */
export function viewOf(sources: ViewSources): { view: View; columns: Column[] } {
  const { table, rules } = sources;
  const builder = new ViewBuilder(sources);
  const outputs = builder.outputs();
  const filters = rules.flatMap((rule) => (rule.where ? builder.expression(rule.where, rule, 'where') : []));
  const sets = new Map(
    rules.flatMap((rule) => Object.entries(rule.set ?? {}).map(([name, text]) => [name, { text, rule }] as const)),
  );
  const computed = [...sets].map(([name, { text, rule }]) => ({
    name,
    ...builder.expression(text, rule, `set.${name}`),
  }));
  const { inputs, problem } = builder;
  const maskKey = outputs.some(({ mask }) => mask === 'hash')
    ? rules.findLast((rule) => rule.maskKey)?.maskKey
    : undefined;
  // The order of a list or of the rules changes nothing, and a pattern's rule counts only where it applies.
  const settings = [
    [...new Set(filters.map(({ text }) => text))].sort(),
    computed.map(({ name, text }) => [name, text]),
    outputs.map(({ id, name, mask }) => [id, name, mask]),
    maskKey,
  ];
  const digest = createHash('sha256').update(JSON.stringify(settings)).digest('hex').slice(0, 16);
  const read = new Set([...outputs.map(({ id }) => id), ...inputs.map(({ column }) => column.id)]);
  return {
    view: {
      lakeName: { schema: table.schema, name: table.name },
      digest,
      columnIds: table.columns.map(({ id }) => id),
      outputs,
      filters,
      computed,
      inputs,
      problem,
    },
    columns: table.columns.filter(({ id }) => read.has(id)),
  };
}

export function changesNothing(view: View, table: LakeTable, excluded: readonly Exclusion[]): boolean {
  const { filters, computed, outputs, problem } = view;
  const isPlain = ({ id, name, mask }: View['outputs'][number]): boolean =>
    !mask && table.columns.some((column) => column.id === id && column.name === name);
  const showsAll = outputs.length === table.columns.length - excluded.length && outputs.every(isPlain);
  return showsAll && !problem && !filters.length && !computed.length;
}
