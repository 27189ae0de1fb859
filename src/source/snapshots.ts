/** One commit of the lake. */
export interface Snapshot {
  id: number;
  /** Microseconds since 1970. */
  timeUs: number;
  schemaVersion: number;
  nextFileId: number;
  /** The catalog's `changes_made`: which tables to look at, not what happened. */
  changesMade: string | null;
  author: string | null;
  message: string | null;
  extraInfo: string | null;
}

/** The newest snapshot. A migration changes its format and makes no new one. */
export interface Head extends Snapshot {
  /** The lake's DuckLake format version. */
  format: string;
}

/** A snapshot id, or the newest snapshot at or before a time. */
export type Point = number | Date;

export function snapshotTime(snapshot: { timeUs: number }): Date {
  return new Date(Math.floor(snapshot.timeUs / 1000));
}

/** One end of a range of snapshots. */
export interface Boundary {
  snapshotId: number;
  nextFileId: number;
}
