import { z } from 'zod';
import { nearest } from '../util/nearest.js';
import type { Draft, Problem } from './draft.js';
import { settingsSchema, type CheckedSettings } from './schema.js';

const KINDS: Record<string, string> = {
  string: 'text',
  object: 'settings as `name: value`',
  record: 'entries as `name: value`',
  array: 'a list',
  boolean: 'true or false',
  int: 'a whole number',
  number: 'a number',
};

/** Checks a draft, and refuses it with all its problems at once. No message repeats a value, which may be a secret. */
export function checkDraft(draft: Draft): CheckedSettings {
  for (;;) {
    const { data, error } = settingsSchema.safeParse(draft.values, { error: wording });
    if (data) return data;
    if (!error.issues.filter((issue) => reread(issue, draft)).length) {
      throw draft.refuse(error.issues.flatMap((issue) => problemsOf(issue, draft)));
    }
  }
}

/** YAML reads `name: 2024` as a number, and `key: null` means no key. Only the schema knows where that is so. */
function reread(issue: z.core.$ZodIssue, draft: Draft): boolean {
  const value = draft.get(issue.path);
  const wantsText = issue.code === 'invalid_type' && issue.expected === 'string';
  if (value === null) draft.set(issue.path, undefined);
  else if (wantsText && (typeof value === 'number' || typeof value === 'boolean')) draft.set(issue.path, String(value));
  else return false;
  return true;
}

function wording(issue: z.core.$ZodRawIssue): string | undefined {
  const oneOfThese = (words: readonly unknown[]): string => `expected one of ${words.map(String).join(', ')}`;
  switch (issue.code) {
    case 'invalid_type':
      return `expected ${KINDS[issue.expected] ?? issue.expected}`;
    case 'invalid_value':
      return oneOfThese(issue.values);
    case 'invalid_union':
      return 'options' in issue && Array.isArray(issue.options)
        ? oneOfThese(issue.options)
        : 'this is not a valid value';
    case 'invalid_key':
      return `as a name, ${issue.issues[0]?.message}`;
    case 'too_small':
      return issue.origin === 'number' ? `expected at least ${issue.minimum}` : 'this must not be empty';
    case 'too_big':
      return issue.origin === 'number' ? `expected at most ${issue.maximum}` : 'this is too long';
    case 'unrecognized_keys':
      // Only here is the object's schema at hand, so the message carries its names to `problemsOf`.
      return issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape).join(' ') : '';
    default:
      return undefined;
  }
}

function problemsOf(issue: z.core.$ZodIssue, draft: Draft): Problem[] {
  if (issue.code !== 'unrecognized_keys') {
    const isMissing = issue.code !== 'custom' && draft.get(issue.path) === undefined;
    const expectation = issue.message.replace(/\.$/, '');
    return [{ path: issue.path, message: isMissing ? `this is required; ${expectation}.` : `${expectation}.` }];
  }
  const known = issue.message.split(' ');
  return issue.keys.map((key) => ({
    path: [...issue.path, key],
    message: `unknown setting. Did you mean ${nearest(key, known)}? Known here: ${known.join(', ')}.`,
  }));
}
