import { readdirSync, readFileSync } from 'node:fs';
import { format } from 'prettier';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { z } from 'zod';
import { findSettings } from '../../src/config/find.js';
import { settingsSchema } from '../../src/config/schema.js';

type Node = Record<string, unknown>;

const FILE = 'config/lakewake.schema.json';
const REFERENCE = { type: 'string', pattern: '\\$\\{' };

/** Adds the shorthands that the schema takes before it checks, and `${VAR}` wherever text is not enough. */
function widened(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(widened);
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).map(([name, item]) => [name, widened(item)]);
  const { orItem, orText, description, default: byDefault, ...node } = Object.fromEntries(entries) as Node;
  const isNarrow = node.type === 'integer' || node.enum || node.pattern;
  const others = [orItem && node.items, orText && { type: 'string' }, isNarrow && REFERENCE].filter(Boolean);
  return { description, default: byDefault, ...(others.length ? { anyOf: [node, ...others] } : node) };
}

test('the JSON Schema is current; `npx vitest run test/config --update` writes it', async () => {
  const schema = widened(z.toJSONSchema(settingsSchema, { io: 'input', target: 'draft-7' })) as Node;
  const whole = { title: 'lakewake settings', ...schema, patternProperties: { '^(x-|\\$schema$)': {} } };
  await expect(await format(JSON.stringify(whole), { parser: 'json', printWidth: 120 })).toMatchFileSnapshot(
    `../../${FILE}`,
  );
});

const fits = (text: string) => z.fromJSONSchema(JSON.parse(readFileSync(FILE, 'utf8'))).safeParse(parse(text)).success;

test.each(readdirSync('config').filter((name) => name.endsWith('.yaml')))(
  'the example %s loads and fits it',
  (name) => {
    const env = {
      LAKE_URL: 'dbname=lake',
      APP_URL: 'postgres://app',
      S3_KEY: 'example-key',
      S3_SECRET: 'example-secret',
    };
    expect(findSettings({ config: `config/${name}` }, env).sinks).not.toEqual([]);
    expect(fits(readFileSync(`config/${name}`, 'utf8'))).toBe(true);
  },
);

test('it takes the shorthands, and refuses what the reader refuses', () => {
  expect(fits('{ lake: a.ducklake, start: "${START}", tables: [orders, { match: a, key: id }] }')).toBe(true);
  expect(fits('{ lake: a.ducklake, start: soon }')).toBe(false);
  expect(fits('{ lake: a.ducklake, tables: [{ match: a, keys: [id] }] }')).toBe(false);
});
