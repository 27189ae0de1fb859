// What each route of the page takes. No parameter is SQL.
import { z } from 'zod';
import { LakewakeError } from '../errors/error.js';
import { OPERATORS } from '../read/rows/conditions.js';
import { parseJson } from '../util/json.js';

export const COMMITS_A_PAGE = 60;
export const ROWS_A_PAGE = 50;
const MOST_FILTERS = 20;
const LONGEST_TEXT = 1000;

const id = z
  .string()
  .regex(/^\d{1,12}$/)
  .transform(Number);
const page = id.default(0);
const flag = z.literal('1').transform(Boolean).optional();
const text = z.string().max(LONGEST_TEXT, `It may have at most ${LONGEST_TEXT} characters.`);
const json = z.string().transform(parseJson);
const tableName = { schema: z.string(), table: z.string() };

const filters = z
  .array(z.tuple([z.string(), z.enum(OPERATORS), text]))
  .max(MOST_FILTERS, `It may have at most ${MOST_FILTERS}.`);
const rowSearch = { value: text.optional(), filters: json.pipe(filters).default([]) };

const rowName = {
  cells: json.pipe(z.record(z.string(), z.string())).default({}),
  digest: z
    .string()
    .regex(/^[\da-f]{16}$/)
    .optional(),
  rowid: z
    .string()
    .regex(/^\d{1,19}$/)
    .refine((digits) => digits.length < 19 || digits < '9')
    .optional(),
};

export const queries = {
  commits: z.object({
    until: id.optional(),
    after: id.optional(),
    author: z.string().optional(),
    q: text.optional(),
    ...z.object(tableName).partial().shape,
  }),
  search: z.object({ q: text.min(1) }),
  summaries: z.object({
    ids: z
      .string()
      .transform((list) => list.split(','))
      .pipe(z.array(id).max(COMMITS_A_PAGE)),
  }),
  commit: z.object({ id }),
  changes: z.object({
    id,
    part: id,
    op: z.enum(['c', 'u', 'd']).optional(),
    column: z.string().optional(),
    ...rowSearch,
    ...rowName,
    page,
  }),
  find: z.object({ ...tableName, ...rowSearch, everywhere: flag, removed: flag, page }),
  history: z
    .object({ id, ...tableName, ...rowName, removed: flag, page })
    .refine(({ cells, digest }) => digest ?? Object.keys(cells).length, { path: ['cells'] }),
};

export type Query<Name extends keyof typeof queries> = z.output<(typeof queries)[Name]>;

export type Route = (query: URLSearchParams) => Promise<unknown>;

export function route<Given>(schema: z.ZodType<Given>, answer: (query: Given) => Promise<unknown>): Route {
  return async (query) => {
    const { data, error } = schema.safeParse(Object.fromEntries(query));
    const [issue] = error?.issues ?? [];
    if (!issue) return answer(data!);
    throw new LakewakeError('USAGE', `The link has a wrong ${String(issue.path[0])}.`, {
      remedy: issue.message.startsWith('It may') ? issue.message : 'Choose a commit from the list.',
    });
  };
}
