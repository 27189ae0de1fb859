import { onSink, scoped } from '../policy.js';

/** The command, its settings or its machine. */
export const processCodes = scoped('process', {
  USAGE: { policy: 'usage', meaning: 'A command or flag is wrong.', remedy: 'See `lakewake --help`.' },
  SETTINGS_INVALID: {
    policy: 'usage',
    meaning: 'A setting is wrong, or does not fit the lake.',
    remedy: 'Correct the setting.',
  },
  POINT_UNKNOWN: {
    policy: 'usage',
    meaning: 'The snapshot or time is not among those that the lake retains.',
    remedy: 'Choose a point in the retained range; `lakewake log` lists it.',
  },
  TABLE_UNKNOWN: {
    policy: 'usage',
    meaning: 'No table, past or present, has that name, or more than one has.',
    remedy: 'Give the name as `schema.table`; `lakewake log` shows the tables.',
  },
  OFFSETS_DISABLED: {
    policy: 'usage',
    meaning: "The command works through the lake's copy of the offsets, and `offsets: none` keeps no such copy.",
    remedy: 'Set `offsets: lake`, or stop and start the process instead.',
  },
  EXTENSION_MISSING: {
    policy: 'stop',
    meaning: 'A DuckDB extension is not installed and could not be fetched.',
    remedy: 'Run `lakewake extensions`.',
  },
  LISTEN_FAILED: {
    policy: 'stop',
    meaning: 'The address for metrics and probes is in use, or is not one of this host.',
    remedy: 'Change `http.listen`, or stop the program that has the port.',
  },
  UNDO_CONFLICT: {
    policy: 'stop',
    meaning: 'Later commits touched rows that `undo` would put back.',
    remedy: 'Undo the later commits first, or pass `--force` to overwrite what they did to those cells.',
  },
  UNDO_IMPOSSIBLE: {
    policy: 'stop',
    meaning: "A commit's old rows cannot be written to the table as it is now.",
    remedy: '`lakewake diff TABLE FROM TO --json` gives the old rows.',
  },
  DISK_FULL: {
    policy: 'retry',
    meaning: 'A disk is full. The batch was rolled back.',
    remedy: 'Free space beside the mirror and in the temporary folder (`TMPDIR`).',
  },
  OUT_OF_MEMORY: {
    policy: 'retry',
    meaning: 'A batch needs more memory than it may use.',
    remedy: 'Raise `memory_limit`.',
  },
  UNEXPECTED: {
    policy: 'retry',
    meaning: 'An error that lakewake does not know. The sink stops if it lasts for a minute.',
    remedy: `Report it, with the stack from the log. ${onSink('resume')} tries again.`,
  },
});
