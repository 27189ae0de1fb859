import { LakewakeError } from '../errors/error.js';
import { checkExpressions, Unfit, type Reads } from './expression.js';
import { partsOfRename } from './naming.js';
import { describeRule, MASKS, type TableRule } from './rules.js';

function expressionsOf({ where, set = {} }: TableRule): [setting: string, text: string][] {
  const computed = Object.entries(set).map(([name, text]): [string, string] => [`set.${name}`, text]);
  return where === undefined ? computed : [['where', where], ...computed];
}

/** What is wrong with a rule, whatever the lake holds, short of its expressions. */
export function problemOfRule({
  mask = {},
  maskKey,
  rename,
}: TableRule): { setting: string; message: string } | undefined {
  const masks = Object.values(mask);
  if (masks.some((one) => !MASKS.includes(one))) return { setting: 'mask', message: `expected ${MASKS.join(', ')}.` };
  if (masks.includes('hash') && !maskKey) return { setting: 'mask', message: 'hash needs `mask_key`.' };
  if (rename !== undefined && (!partsOfRename(rename) || /\{(?!schema\}|table\})/.test(rename)))
    return { setting: 'rename', message: 'expected table or schema.table, in which {schema} and {table} may stand.' };
  return undefined;
}

/** Refuses a shaping rule that is wrong in itself, and gives what each expression reads. */
export async function checkRules(rules: readonly TableRule[]): Promise<ReadonlyMap<string, Reads | Unfit>> {
  const reads = await checkExpressions(rules.flatMap(expressionsOf).map(([, text]) => text));
  for (const rule of rules) {
    const refusal = (setting: string, text: string): LakewakeError =>
      new LakewakeError('SETTINGS_INVALID', `The \`${setting}\` of ${describeRule(rule)}${text}`);
    const problem = problemOfRule(rule);
    if (problem) throw refusal(problem.setting, `: ${problem.message}`);
    for (const [setting, text] of expressionsOf(rule)) {
      const found = reads.get(text);
      if (found instanceof Unfit) throw refusal(setting, ` ${found.message}.`);
    }
  }
  return reads;
}
