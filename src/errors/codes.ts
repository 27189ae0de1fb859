/**
 * What follows an error.
 * - `retry`: it may pass, so the daemon reconnects and tries again.
 * - `stop`: a person must act, so the sink stops at its last committed offset. Exit code 1.
 * - `usage`: the command or the settings are wrong. Exit code 2.
 */
export type Policy = 'retry' | 'stop' | 'usage';

/** Whose fault it is, and so how much it stops. */
export type Scope = 'table' | 'sink' | 'lake' | 'process';

export interface CodeEntry {
  policy: Policy;
  scope: Scope;
  /** What happened, for the manual. */
  meaning: string;
  /** What to do next. Shown with every error that gives no remedy of its own. */
  remedy: string;
}

function withPolicy(policy: Policy): (meaning: string, remedy: string) => Omit<CodeEntry, 'scope'> {
  return (meaning, remedy) => ({ policy, meaning, remedy });
}

export const retry = withPolicy('retry');
export const stop = withPolicy('stop');
export const usage = withPolicy('usage');

export function scoped<Code extends string>(
  scope: Scope,
  entries: Record<Code, Omit<CodeEntry, 'scope'>>,
): Record<Code, CodeEntry> {
  const withScope = Object.entries<object>(entries).map(([code, entry]) => [code, { ...entry, scope }]);
  return Object.fromEntries(withScope) as Record<Code, CodeEntry>;
}

const SINK_FLAG = '\u{F0003}';

/** A command for a remedy. It gets `--sink` where the sink is known, or it would also act on sinks that are well. */
export function onSink(command: string): string {
  return `\`lakewake ${command}${SINK_FLAG}\``;
}

export function remedyFor(remedy: string, sink?: string): string {
  return remedy.replaceAll(SINK_FLAG, () => (sink === undefined ? '' : ` --sink ${sink}`));
}

/** The lake cannot be read. That holds for every sink. */
const lakeCodes = scoped('lake', {
  CATALOG_MISSING: usage('The catalog file or database does not exist.', 'Check `--lake` or `lake.catalog`.'),
  CATALOG_UNSUPPORTED: usage(
    'The catalog is MySQL, MotherDuck or another kind that lakewake cannot read.',
    'Use a Postgres, SQLite, DuckDB-file or Quack catalog.',
  ),
  NOT_A_DUCKLAKE: usage('The database holds no DuckLake tables.', 'Check `lake.catalog` and `lake.metadata_schema`.'),
  LAKE_FORMAT_UNSUPPORTED: stop(
    'The lake is neither DuckLake 1.0 nor 1.1, or has a file of a format that lakewake does not know.',
    'Attach an older lake once with `AUTOMATIC_MIGRATION true`. For a newer format, upgrade lakewake.',
  ),
  SCHEMA_NAMES_COLLIDE: stop(
    'A nested schema and a schema with a dot in its name would have the same name downstream.',
    `Move the tables out of one of the two schemas and drop it. Then run ${onSink('resume')}.`,
  ),
  CATALOG_DENIED: retry(
    'The catalog refused the credentials, or a grant is missing.',
    'Check the user and password in `lake.catalog`, and that it may SELECT from every `ducklake_*` table.',
  ),
  CATALOG_UNAVAILABLE: retry(
    'The catalog could not be reached, or was too busy to read.',
    'Check that the catalog is up.',
  ),
  STORAGE_DENIED: retry(
    'The object store or file system refused access to a data file.',
    'Check `lake.secrets`, or the permissions of the data path.',
  ),
  STORAGE_UNAVAILABLE: retry(
    'The object store could not be reached.',
    'Check that the store is up, and the endpoint in `lake.secrets`.',
  ),
  FILE_UNREADABLE: retry(
    'A data or delete file that the catalog lists is missing or damaged.',
    'Restore the file, or set `lake.data_path` if the data has moved. Nothing is skipped.',
  ),
  FILE_UNSUPPORTED: stop(
    'An encrypted Parquet file has compressed pages of version 2, which DuckDB 1.5 cannot read.',
    'ducklakepy writes such files with pyarrow 27 or later. Rewrite the table with DuckDB, or with pyarrow 26.',
  ),
  OFFSETS_DENIED: stop(
    'lakewake may not keep its copy of the offsets in the catalog database, or beside the catalog file.',
    'Allow that, or set `offsets: none` for a read-only lake.',
  ),
  LAKE_REWOUND: stop(
    'The lake no longer has the history that the sink was fed from, as after restoring a backup.',
    `If the lake is now right, run ${onSink('resync')}.`,
  ),
});

/** One table cannot be delivered, and the error's context names it. */
const tableCodes = scoped('table', {
  DELETION_VECTORS: stop(
    'A deletion vector may have replaced earlier deletes without their snapshots, so those cannot be dated.',
    `Run ${onSink('resync')} for a stream, or choose a later snapshot. Writers keep the dates under DuckLake 1.1, or with \`write_deletion_vectors\` off.`,
  ),
  COLUMN_UNREADABLE: stop(
    'A column has a type or an inlined value that cannot be read exactly.',
    'Leave it out with `exclude_columns`.',
  ),
  CHANGES_MISSING: stop(
    'The changes that the catalog shows do not add up to the rows that a table has.',
    `Run ${onSink('resync')} for the table.`,
  ),
  KEY_CHANGED: stop(
    "A stream's key column was renamed or dropped, or its `key` setting changed.",
    `Set \`key\` to what it should now be, then run ${onSink('resync')} for the table.`,
  ),
  EXCLUSIONS_CHANGED: stop(
    "A stream's `exclude_columns` changed, so its earlier events have other columns.",
    `Run ${onSink('resync')} for the table, or put the setting back.`,
  ),
  SHAPE_CHANGED: stop(
    "A stream's filter, masks, columns or names for a table changed, so its earlier events show other rows.",
    `Run ${onSink('resync')} for the table, or put the setting back.`,
  ),
  SHAPE_BROKEN: stop(
    'A column that a filter, mask, allow-list or computed column names has been dropped.',
    'Change the rule, or put the column back.',
  ),
  EXPRESSION_FAILED: stop(
    'A `where` or `set` expression fails on a row.',
    `Make the expression take every row, as with TRY_CAST or TRY, or mend the row. Then run ${onSink('resume')}, or for a stream ${onSink('resync')}.`,
  ),
  KEY_VIOLATED: stop(
    'Two live rows share a configured key, or the key holds a NULL.',
    `Mend the rows in the lake, or change \`key\`; then run ${onSink('resync')} for the table.`,
  ),
  KEY_MISSING: stop(
    'A stream has `before: key`, and a row was changed or deleted in a table that has no key.',
    `Give the table a \`key\` and run ${onSink('resync')} for it, or leave it out with a \`tables\` rule.`,
  ),
  VALUE_UNSUPPORTED: stop(
    'The sink or format cannot hold a value or type exactly.',
    `Leave the column out with \`exclude_columns\`, or mend the value and run ${onSink('resync')}.`,
  ),
  EVENT_TOO_LARGE: stop(
    'One event is over the size limit of its topic or destination.',
    `Raise the topic's \`max.message.bytes\`, switch on \`compression\`, or set \`on_oversize: dead_letter\`; then run ${onSink('resume')}.`,
  ),
  SINK_TABLE_EXISTS: stop(
    'The target has a table of that name that lakewake did not create.',
    'Rename or drop that table, or skip the lake table with a `tables` rule.',
  ),
  SINK_REFUSED: stop(
    'Something that a user added to the mirror, such as a constraint or a trigger, refuses or alters a change.',
    `Remove what the message names, then run ${onSink('resume')}.`,
  ),
});

/** One sink cannot go on, whatever the table. */
const sinkCodes = scoped('sink', {
  SNAPSHOT_EXPIRED: stop(
    'The snapshot that a stream had reached has expired, and changes may have gone with it.',
    `Run ${onSink('resync')}, and keep snapshots for longer than a sink can lag.`,
  ),
  OFFSET_FORMAT_NEWER: stop('The offset was written by a newer lakewake.', 'Upgrade lakewake.'),
  OFFSET_DAMAGED: stop('The stored offset cannot be read.', 'Restore the sink from a backup, or deliver to a new one.'),
  SINK_FOREIGN: stop(
    "The target belongs to another pipeline, lake or sink, or is itself a lake's catalog.",
    'Choose another target, or use the `name` and the lake that it was made with.',
  ),
  SINK_BUSY: retry(
    'Another program holds the mirror, or a lock in it.',
    'Close that program; for a DuckDB file held all day, set `publish_every`.',
  ),
  SINK_UNAVAILABLE: retry('The sink could not be reached or written.', 'Check that the sink is up.'),
  SINK_PAUSED: stop(
    '`run --until` found the sink paused before that point.',
    `Run ${onSink('resume')}, then the same command again.`,
  ),
  TABLE_HELD: stop(
    'A run that was to catch up ended with tables on hold. The others were delivered.',
    '`lakewake status` gives the cause and the remedy for each.',
  ),
  SINK_EMPTY: stop(
    '`verify` found no offset in the sink, so nothing was ever delivered to it.',
    'Check the target, or run `lakewake run --once` first.',
  ),
  CHANGES_UNREAD: stop(
    "An `eventSink`'s `commit` returned before it had read every change.",
    'Make `commit` read the changes to their end, and let an error from them pass.',
  ),
  FENCED: retry(
    'Another instance has taken over the sink. This one wrote nothing.',
    'Run one instance for each sink, or keep `offsets: lake` so that the others stand by.',
  ),
  LEASE_HELD: stop(
    '`run --once` waited one lease period, and another instance still runs the sink.',
    'Leave the sink to that instance, or stop it first. `lakewake status` names it.',
  ),
  COMMAND_PENDING: stop(
    'A command is recorded, but the instance that runs the sink did not carry it out in time.',
    'It stays in force. Watch `lakewake status`.',
  ),
});

/** The command, its settings or its machine. */
const processCodes = scoped('process', {
  USAGE: usage('A command or flag is wrong.', 'See `lakewake --help`.'),
  SETTINGS_INVALID: usage('A setting is wrong, or does not fit the lake.', 'Correct the setting.'),
  POINT_UNKNOWN: usage(
    'The snapshot or time is not among those that the lake retains.',
    'Choose a point in the retained range; `lakewake log` lists it.',
  ),
  TABLE_UNKNOWN: usage(
    'No table, past or present, has that name, or more than one has.',
    'Give the name as `schema.table`; `lakewake log` shows the tables.',
  ),
  OFFSETS_DISABLED: usage(
    "The command works through the lake's copy of the offsets, and `offsets: none` keeps no such copy.",
    'Set `offsets: lake`, or stop and start the process instead.',
  ),
  EXTENSION_MISSING: stop(
    'A DuckDB extension is not installed and could not be fetched.',
    'Run `lakewake extensions`.',
  ),
  LISTEN_FAILED: stop(
    'The address for metrics and probes is in use, or is not one of this host.',
    'Change `http.listen`, or stop the program that has the port.',
  ),
  UNDO_CONFLICT: stop(
    'Later commits touched rows that `undo` would put back.',
    'Undo the later commits first, or pass `--force` to overwrite what they did to those cells.',
  ),
  UNDO_IMPOSSIBLE: stop(
    "A commit's old rows cannot be written to the table as it is now.",
    '`lakewake diff TABLE FROM TO --json` gives the old rows.',
  ),
  DISK_FULL: retry(
    'A disk is full. The batch was rolled back.',
    'Free space beside the mirror and in the temporary folder (`TMPDIR`).',
  ),
  OUT_OF_MEMORY: retry(
    'Rows do not fit in memory. A sink tries smaller pieces, and stops if the smallest do not fit.',
    'Raise `memory_limit`.',
  ),
  UNEXPECTED: retry(
    'An error that lakewake does not know. The sink stops if it lasts for a minute.',
    `Report it, with the stack from the log. ${onSink('resume')} tries again.`,
  ),
});

export const sharedCodes = { ...lakeCodes, ...tableCodes, ...sinkCodes, ...processCodes };
