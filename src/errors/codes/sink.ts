import { onSink, scoped } from '../policy.js';

/** One sink cannot go on, whatever the table. */
export const sinkCodes = scoped('sink', {
  SNAPSHOT_EXPIRED: {
    policy: 'stop',
    meaning: 'The snapshot that a stream had reached has expired, and changes may have gone with it.',
    remedy: `Run ${onSink('resync')}, and keep snapshots for longer than a sink can lag.`,
  },
  OFFSET_FORMAT_NEWER: {
    policy: 'stop',
    meaning: 'The offset was written by a newer lakewake.',
    remedy: 'Upgrade lakewake.',
  },
  OFFSET_DAMAGED: {
    policy: 'stop',
    meaning: 'The stored offset cannot be read.',
    remedy: 'Restore the sink from a backup, or deliver to a new one.',
  },
  SINK_FOREIGN: {
    policy: 'stop',
    meaning: "The target belongs to another pipeline, lake or sink, or is itself a lake's catalog.",
    remedy: 'Choose another target, or use the `name` and the lake that it was made with.',
  },
  SINK_BUSY: {
    policy: 'retry',
    meaning: 'Another program holds the mirror, or a lock in it.',
    remedy: 'Close that program; for a DuckDB file held all day, set `publish_every`.',
  },
  SINK_UNAVAILABLE: {
    policy: 'retry',
    meaning: 'The sink could not be reached or written.',
    remedy: 'Check that the sink is up.',
  },
  SINK_PAUSED: {
    policy: 'stop',
    meaning: '`run --until` found the sink paused before that point.',
    remedy: `Run ${onSink('resume')}, then the same command again.`,
  },
  SINK_EMPTY: {
    policy: 'stop',
    meaning: '`verify` found no offset in the sink, so nothing was ever delivered to it.',
    remedy: 'Check the target, or run `lakewake run --once` first.',
  },
  CHANGES_UNREAD: {
    policy: 'stop',
    meaning: "An `eventSink`'s `commit` returned before it had read every change.",
    remedy: 'Make `commit` read the changes to their end, and let an error from them pass.',
  },
  FENCED: {
    policy: 'retry',
    meaning: 'Another instance has taken over the sink. This one wrote nothing.',
    remedy: 'Run one instance for each sink, or keep `offsets: lake` so that the others stand by.',
  },
  LEASE_HELD: {
    policy: 'stop',
    meaning: '`run --once` waited one lease period, and another instance still runs the sink.',
    remedy: 'Leave the sink to that instance, or stop it first. `lakewake status` names it.',
  },
  COMMAND_PENDING: {
    policy: 'stop',
    meaning: 'A command is recorded, but the instance that runs the sink did not carry it out in time.',
    remedy: 'It stays in force. Watch `lakewake status`.',
  },
});
