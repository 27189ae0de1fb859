import { onSink, retry, scoped, stop } from '../policy.js';

/** One sink cannot go on, whatever the table. */
export const sinkCodes = scoped('sink', {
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
