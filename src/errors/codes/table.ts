import { onSink, scoped, stop } from '../policy.js';

/** One table cannot be delivered, and the error's context names it. */
export const tableCodes = scoped('table', {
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
  KEY_VIOLATED: stop(
    'Two live rows share a configured key, or the key holds a NULL.',
    `Mend the rows in the lake, or change \`key\`; then run ${onSink('resync')} for the table.`,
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
    'Something that a user added to the mirror, such as an index or a constraint, refuses a change.',
    `Remove what the message names, then run ${onSink('resume')}.`,
  ),
});
