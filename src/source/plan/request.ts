import type { Position, SinkCommand } from '../position.js';

export interface PlanRequest {
  /** Where the sink stands. Undefined on a first run. */
  position: Position | undefined;
  start: 'copy' | 'earliest' | 'latest';
  /** Go no further than this snapshot. It need not be retained, and may lie before the position. */
  until?: number;
  command?: SinkCommand;
  /** For a stream: the most signed rows for one transaction. A single snapshot with more is marked as split. */
  batchRows?: number;
  /** For a mirror: end the batch early if it adds many bulky rows. */
  boundsBytes?: boolean;
  /** For a stream: look for the `deletedLiveKeys` of each part. */
  checksDeletes?: boolean;
  /** For a stream: what to do about a column that is added with a default. A reader of history does nothing. */
  onNewDefault?: 'warn' | 'resync';
  /** On a first run: where to take the copy, if that snapshot is retained. */
  pinnedSnapshotId?: number;
}
