import { z } from 'zod';

function quantity(units: Record<string, number>, expected: string): z.ZodType<number, string> {
  return z.string({ error: expected }).transform((text, context) => {
    const [, amount, unit = ''] = /^\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*$/i.exec(text) ?? [];
    const factor = Object.hasOwn(units, unit.toLowerCase()) ? units[unit.toLowerCase()] : undefined;
    if (factor === undefined) context.addIssue({ code: 'custom', message: expected });
    return Math.round(Number(amount) * (factor ?? 0));
  });
}

/** `200ms`, `5s` or `2h`, as milliseconds. */
export const duration = quantity(
  { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 },
  'expected a duration such as 200ms or 5s',
);

/** `512MB` or `1GiB`, as bytes. */
export const size = quantity(
  { b: 1, kb: 1e3, mb: 1e6, gb: 1e9, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30 },
  'expected a size such as 512MB',
);

/** One of these lower-case words, in any case. */
export function oneOf<const Words extends readonly [string, ...string[]]>(words: Words): z.ZodType<Words[number]> {
  return z.preprocess((value) => (typeof value === 'string' ? value.toLowerCase() : value), z.enum(words));
}

/** A list, or its only item. */
export function oneOrMany<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z
    .preprocess((value) => (Array.isArray(value) ? (value as unknown[]) : [value]), z.array(item))
    .meta({ orItem: true });
}

/** A boolean, which a substituted variable gives as text. */
export const flag: z.ZodType<boolean> = z.union([z.boolean(), z.stringbool()]);

export const httpUrl: z.ZodType<string> = z
  .string()
  .trim()
  .refine(
    (text) => /^https?:\/\//i.test(text) && URL.canParse(text),
    'expected a URL such as https://example.org/path',
  );

/** A whole number, which a substituted variable gives as text. */
export function integer(min: number, max: number): z.ZodType<number> {
  return z.preprocess(
    (value) => (typeof value === 'string' && value.trim() ? Number(value) : value),
    z.int().min(min).max(max),
  );
}
