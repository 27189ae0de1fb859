import { z } from 'zod';
import { MASKS } from '../shape/rules.js';
import { SINK_TYPES, sinkTypeNamed, type SinkTypeName } from '../sinks/lookup.js';
import { secretSetting } from '../source/settings.js';
import { duration, flag, oneOf, oneOrMany, size } from '../util/setting-types.js';

const text = z.string().min(1, 'expected some text');

/** `[id, region]`, `id` or `id, region`. A name that holds a comma needs the list. */
const columnNames = z.preprocess(
  (value) => (typeof value === 'string' ? value.split(',').map((name) => name.trim()) : value),
  oneOrMany(text),
);

const tableRule = z
  .preprocess(
    (value) => (typeof value === 'string' ? { match: value } : value),
    z.strictObject({
      match: text.describe(
        'schema.table, or table in any schema. * and ? are wildcards; "quotes" make a part literal.',
      ),
      key: columnNames.optional().describe('The columns that identify a row. Under a pattern: where a table has them.'),
      exclude_columns: columnNames.optional().describe('Columns that reach no sink.'),
      where: text
        .optional()
        .describe("A DuckDB condition on the lake's columns. Only rows that meet it are delivered."),
      columns: columnNames.optional().describe('The only columns to deliver. One that is added later stays out.'),
      mask: z.record(text, oneOf(MASKS)).optional().describe('By column: hash, redact or nullify.'),
      set: z
        .record(text, z.union([text, z.number(), z.boolean()]).pipe(z.coerce.string()))
        .optional()
        .describe('Computed columns: DuckDB expressions, by name.'),
      rename: text.optional().describe("The name downstream. {schema} and {table} stand for the lake's."),
      rename_columns: z.record(text, text).optional().describe("By the lake's name, a column's name downstream."),
      skip: flag.optional().describe('Leaves the matching tables out.'),
    }),
  )
  .meta({ orText: true });

const tables = oneOrMany(tableRule)
  .optional()
  .describe('Which tables to follow; all if unset. A table needs a matching rule, and later rules win.');

const start = oneOf(['copy', 'earliest', 'latest']).describe(
  'Where a new sink begins: with a copy of the current rows, at the oldest snapshot, or at the head (streams only).',
);

const abandonAfter = duration
  .refine((ms) => ms >= 100 && ms <= 36_500 * 864e5, 'expected 100ms to 36500d')
  .optional()
  .describe('For a DuckDB mirror: how long it may be away before it stops holding expiry back. Default: 7d.');

/** What every sink takes, beside the settings of its type. */
const anySink = z.object({
  tables,
  start: start.optional(),
  on_table_error: oneOf(['stop', 'hold'])
    .optional()
    .describe('hold leaves a table that cannot be delivered where it is, and goes on with the others. Default: stop.'),
  before: oneOf(['full', 'key'])
    .optional()
    .describe("For a stream: whether an event's before has the whole row, or its key's columns alone. Default: full."),
  on_new_default: oneOf(['warn', 'resync'])
    .optional()
    .describe('For a stream: resync sends a table again when a column is added with a default. Default: warn.'),
  abandon_after: abandonAfter,
  settle: duration.optional().describe('For a mirror: wait until the lake has been quiet for this long.'),
  settle_max: duration.optional().describe('The longest that settle holds changes back. Default: 12 times settle.'),
});

const sink = z.preprocess(
  (value) => {
    const type = (value as { type?: unknown } | null)?.type;
    return typeof type === 'string' ? { ...(value as object), type: sinkTypeNamed(type) ?? type } : value;
  },
  z.discriminatedUnion(
    'type',
    Object.values(SINK_TYPES).map(({ settings }) => settings.safeExtend(anySink.shape)) as never,
  ),
) as z.ZodType<z.output<typeof anySink> & { type: SinkTypeName }>;

/** `host:port`, `:port` for every interface, or a port on loopback. */
export const listenAddress: z.ZodType<{ host: string; port: number }, string> = z
  .string()
  .transform((text, context) => {
    const [, host = '127.0.0.1', port] = /^(?:(\[[^\]]+\]|[^\s:/]*):)?(\d{1,5})$/.exec(text.trim()) ?? [];
    if (!(Number(port) <= 65535))
      context.addIssue({ code: 'custom', message: 'expected host:port, such as 127.0.0.1:9464' });
    return { host: host.replace(/^\[|\]$/g, '') || '0.0.0.0', port: Number(port) };
  });

function atLeast(type: typeof duration, least: number, shown: string): typeof duration {
  return type.refine((value) => value >= least, `expected at least ${shown}`);
}

/** A timer overflows after 24 days, and then fires at once. */
const interval = duration.refine((valueMs) => valueMs <= 864e5, 'expected at most 1d');

export const plainName = z
  .string()
  .refine(
    (name) => /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_. -]{0,99}$/u.test(name),
    'expected up to 100 letters, digits, _, . or -',
  );

export const settingsSchema = z.strictObject({
  name: plainName.default('lakewake').describe('Identifies the pipeline. A sink remembers it, and refuses another.'),
  lake: z
    .preprocess(
      (value) => (typeof value === 'string' ? { catalog: value } : value),
      z.strictObject({
        catalog: text.describe(
          'What follows ducklake: in ATTACH: postgres:…, sqlite:FILE, quack:HOST or a DuckDB file.',
        ),
        metadata_schema: text.optional().describe('The schema that holds the ducklake_* tables.'),
        data_path: text.optional().describe("Replaces the catalog's own data_path."),
        secrets: oneOrMany(secretSetting)
          .optional()
          .describe("The options of DuckDB's CREATE SECRET, for each secret."),
        timeout: atLeast(interval, 1000, '1s')
          .optional()
          .describe('How long the catalog or the object store may be silent. Default: 30s.'),
        quack: z
          .strictObject({
            token: text.optional().describe("The server's token."),
            disable_ssl: flag.optional().describe('Use plain HTTP, which is the default only for localhost.'),
          })
          .optional()
          .describe('For a Quack catalog.'),
      }),
    )
    .meta({ orText: true })
    .describe('The lake to follow.'),
  poll_interval: atLeast(interval, 1, '1ms').prefault('200ms').describe('How often to look for a new snapshot.'),
  start: start.default('copy'),
  offsets: oneOf(['lake', 'none'])
    .default('lake')
    .describe('lake keeps a copy of each offset beside the catalog; none is for a read-only lake.'),
  lease: atLeast(interval, 100, '100ms').prefault('15s').describe('A standby takes over after this much silence.'),
  abandon_after: abandonAfter,
  memory_limit: atLeast(size, 32e6, '32MB')
    .prefault('1GB')
    .describe("DuckDB's memory, shared by the sinks. Larger work spills to the temporary folder."),
  mask_key: z.string().min(1, 'expected some text').optional().describe('The secret key of the hash mask.'),
  tables,
  sinks: z.record(plainName, sink).default({}).describe('Where the changes go, by name.'),
  http: z
    .strictObject({
      listen: listenAddress.describe('host:port, such as 127.0.0.1:9464.'),
      stuck_after: duration
        .optional()
        .describe('/healthz fails when work shows no sign of life for this long. Default: 15m.'),
    })
    .optional()
    .describe('Serves /metrics, /healthz, /readyz and /status.'),
});

/** The settings as checked, still in the file's shape. */
export type CheckedSettings = z.output<typeof settingsSchema>;
