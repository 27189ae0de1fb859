import { onSink, scoped } from '../policy.js';

/** One table cannot be delivered, and the error's context names it. */
export const tableCodes = scoped('table', {
  DELETION_VECTORS: {
    policy: 'stop',
    meaning: 'A deletion vector may have replaced earlier deletes without their snapshots, so those cannot be dated.',
    remedy: `Run ${onSink('resync')} for a stream, or choose a later snapshot. Writers keep the dates under DuckLake 1.1, or with \`write_deletion_vectors\` off.`,
  },
  COLUMN_UNREADABLE: {
    policy: 'stop',
    meaning: 'A column has a type or an inlined value that cannot be read exactly.',
    remedy: 'Leave it out with `exclude_columns`.',
  },
  CHANGES_MISSING: {
    policy: 'stop',
    meaning: 'The changes that the catalog shows do not add up to the rows that a table has.',
    remedy: `Run ${onSink('resync')} for the table.`,
  },
  KEY_CHANGED: {
    policy: 'stop',
    meaning: "A stream's key column was renamed or dropped, or its `key` setting changed.",
    remedy: `Set \`key\` to what it should now be, then run ${onSink('resync')} for the table.`,
  },
  EXCLUSIONS_CHANGED: {
    policy: 'stop',
    meaning: "A stream's `exclude_columns` changed, so its earlier events have other columns.",
    remedy: `Run ${onSink('resync')} for the table, or put the setting back.`,
  },
  KEY_VIOLATED: {
    policy: 'stop',
    meaning: 'Two live rows share a configured key, or the key holds a NULL.',
    remedy: `Mend the rows in the lake, or change \`key\`; then run ${onSink('resync')} for the table.`,
  },
  VALUE_UNSUPPORTED: {
    policy: 'stop',
    meaning: 'The sink or format cannot hold a value or type exactly.',
    remedy: `Leave the column out with \`exclude_columns\`, or mend the value and run ${onSink('resync')}.`,
  },
  EVENT_TOO_LARGE: {
    policy: 'stop',
    meaning: 'One event is over the size limit of its topic or destination.',
    remedy: `Raise the topic's \`max.message.bytes\`, switch on \`compression\`, or set \`on_oversize: dead_letter\`; then run ${onSink('resume')}.`,
  },
  SINK_TABLE_EXISTS: {
    policy: 'stop',
    meaning: 'The target has a table of that name that lakewake did not create.',
    remedy: 'Rename or drop that table, or skip the lake table with a `tables` rule.',
  },
  SINK_REFUSED: {
    policy: 'stop',
    meaning: 'Something that a user added to the mirror, such as an index or a constraint, refuses a change.',
    remedy: `Remove what the message names, then run ${onSink('resume')}.`,
  },
});
