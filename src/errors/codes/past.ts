import type { CodeTable } from '../policy.js';

export const pastCodes = {
  TABLE_UNKNOWN: {
    policy: 'usage',
    meaning: 'No table, past or present, has that name, or more than one has.',
    remedy: 'Give the name as `schema.table`; `lakewake log` shows the tables.',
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
} as const satisfies CodeTable;
