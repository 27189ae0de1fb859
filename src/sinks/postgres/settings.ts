import { z } from 'zod';
import { duration, flag, oneOf } from '../../util/setting-types.js';

const LONGEST_RETAIN_MS = 36_500 * 864e5;

const fields = z.strictObject({
  type: z.literal('postgres'),
  url: z
    .string()
    .optional()
    .describe('A libpq connection URL or key=value string. What it leaves out comes from the PG* variables.'),
  mode: oneOf(['mirror', 'changelog'])
    .default('mirror')
    .describe('mirror keeps tables equal to the lake; changelog appends every event to one table.'),
  schemas: z
    .record(z.string(), z.string().min(1))
    .optional()
    .describe('For a mirror: the Postgres schema of each lake schema. main becomes public unless it is listed.'),
  on_drop: oneOf(['drop', 'keep'])
    .default('drop')
    .describe('For a mirror: what becomes of a table when the lake drops it.'),
  adopt: flag
    .optional()
    .describe('For a mirror: take over an existing table whose columns fit, and make its rows those of the lake.'),
  retain: duration
    .refine((ms) => ms >= 1000 && ms <= LONGEST_RETAIN_MS, 'expected from 1s to 36500d')
    .optional()
    .describe('For a change log: delete the events of commits that are older than this, such as 90d. Default: never.'),
  changelog_table: z
    .string()
    .regex(/^[^.]+(\.[^.]+)?$/, 'expected table or schema.table')
    .default('_lakewake.changelog')
    .describe('For a change log: its table, as schema.table.'),
  lock_timeout: duration
    .prefault('500ms')
    .describe('How long a change of tables or columns waits for a lock, before it lets go and tries again later.'),
  replace_nul: z
    .string()
    .refine((text) => !text.includes('\0'), 'expected text without U+0000')
    .optional()
    .describe('Text to store in place of U+0000, which Postgres cannot hold. Unset, such a cell stops the sink.'),
});

export const postgresSettings = fields
  .refine(({ mode, adopt }) => !adopt || mode === 'mirror', { path: ['adopt'], error: 'this is for mirrors only' })
  .refine(({ mode, retain }) => retain === undefined || mode === 'changelog', {
    path: ['retain'],
    error: 'this needs mode: changelog',
  });

export type PostgresSettings = z.output<typeof postgresSettings>;
