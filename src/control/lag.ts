import { literal } from '../engine/sql.js';
import type { SinkRecord } from '../offsets/record.js';
import type { Lake } from '../source/lake.js';
import type { Snapshot } from '../source/snapshots.js';

/** A warning comes when a sink's lag is this share of the lake's `expire_older_than`. */
const NEAR_EXPIRY = 0.5;

export interface Lag {
  snapshots: number;
  /** When the oldest snapshot that is not yet delivered was committed. Undefined when caught up. */
  since: Date | undefined;
}

/** A sink is behind since the snapshot that it is copying, and one with no offset since the lake's oldest. */
export async function measureLag(
  lake: Lake,
  head: Snapshot,
  record: Pick<SinkRecord, 'snapshot_id' | 'needed_snapshot_id' | 'copying'>,
): Promise<Lag> {
  const { needed_snapshot_id, copying } = record;
  const snapshot_id = copying ? undefined : record.snapshot_id;
  const after = snapshot_id ?? (needed_snapshot_id ?? 0) - 1;
  const [next] = after < head.id ? await lake.snapshots({ after, limit: 1 }) : [];
  if (!next) return { snapshots: 0, since: undefined };
  return { snapshots: Math.max(1, head.id - (snapshot_id ?? next.id - 1)), since: new Date(next.timeUs / 1000) };
}

/** Above 0 whenever a snapshot waits, even if the writer's clock is ahead of ours. */
export function lagSeconds(since: Date | undefined): number {
  return since ? Math.max(1, Date.now() - since.getTime()) / 1000 : 0;
}

/** The age at which the lake's CHECKPOINT expires snapshots, if it has one. */
export async function readExpirySeconds(lake: Lake): Promise<number | undefined> {
  const age = (await lake.options()).expire_older_than;
  if (!age) return undefined;
  const [row] = await lake.engine.withSession((session) =>
    session.rows<{ seconds: number | null }>(`SELECT epoch(TRY_CAST(${literal(age)} AS INTERVAL)) AS seconds`),
  );
  return row?.seconds ?? undefined;
}

export function nearsExpiry(lag: number, expirySeconds: number | undefined): boolean {
  return lag > 0 && expirySeconds !== undefined && lag >= expirySeconds * NEAR_EXPIRY;
}
