import { onSink, retry, scoped, stop, usage } from '../policy.js';

/** The command, its settings or its machine. */
export const processCodes = scoped('process', {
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
  OUT_OF_MEMORY: retry('A batch needs more memory than it may use.', 'Raise `memory_limit`.'),
  UNEXPECTED: retry(
    'An error that lakewake does not know. The sink stops if it lasts for a minute.',
    `Report it, with the stack from the log. ${onSink('resume')} tries again.`,
  ),
});
