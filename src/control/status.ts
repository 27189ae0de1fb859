import type { Settings } from '../config/settings.js';
import { literal } from '../engine/sql.js';
import {
  oldestOf,
  type Command,
  type LoggedCommand,
  type RecordedError,
  type SinkRecord,
  type Unselected,
} from '../offsets/record.js';
import { couldBeSameLake } from '../source/catalog/lake-identity.js';
import type { Lake } from '../source/lake.js';
import { snapshotTime, type Snapshot } from '../source/position.js';
import { describeHolder, liveHolder } from './holder.js';

/**
 * `new`: never ran. `idle`: its last instance ended cleanly. `down`: its last instance vanished, or ended while failing.
 * `unknown`: with `offsets: none`, nothing tells whether it runs.
 */
export type SinkState = SinkRecord['state'] | 'new' | 'down' | 'unknown';

/** A table that does not stand at its sink's snapshot. */
export interface TableStatus {
  /** As `schema.table`. */
  table: string;
  snapshot_id: number | null;
  lag_snapshots: number;
  lag_seconds: number;
  behind_since: string | null;
}

/** These names are what `status --json` and `/status` give. */
export interface SinkStatus {
  /** The pipeline's. */
  name: string;
  sink: string;
  /** Null for a sink that the lake knows and these settings do not. */
  type: string | null;
  state: SinkState;
  snapshot_id: number | null;
  snapshot_time: string | null;
  needed_snapshot_id: number | null;
  lag_snapshots: number;
  lag_seconds: number;
  behind_since: string | null;
  instance: string | null;
  /** For a DuckDB mirror: its id, who runs it, and whether these settings name that very file. */
  replica: { id: string; of: string; is_here: boolean } | null;
  /** It has been away for longer than its `abandon_after`, and so needs no snapshot. */
  abandoned: boolean;
  updated_at: string | null;
  last_error: RecordedError | null;
  /** The lags above leave these tables out. */
  held: (TableStatus & { error: RecordedError })[];
  copying: TableStatus[];
  /** As of the sink's last look. */
  unselected: Unselected[];
  paused: Command | null;
  pending: Command | null;
  /** `near`: its lag is half of `expire_older_than`. `expired`: the snapshot that it needs is gone. */
  expiry: 'near' | 'expired' | null;
}

export interface Status {
  name: string;
  offsets: Settings['offsets'];
  lake: {
    head_snapshot_id: number;
    head_time: string;
    oldest_snapshot_id: number;
    expire_older_than_seconds: number | null;
  };
  sinks: SinkStatus[];
  /** These two cover every sink in the lake, of any pipeline. The first is null if no sink needs a snapshot. */
  oldest_needed_snapshot_id: number | null;
  /** Null if nothing may be removed. */
  newest_removable_snapshot_id: number | null;
  /** The sinks that need the oldest snapshot. */
  needed_by: { name: string; sink: string }[];
  /** Newest first. */
  commands: LoggedCommand[];
}

function stateOf(record: SinkRecord, isHeld: boolean, offsets: Settings['offsets']): SinkState {
  if (offsets === 'none' && !isHeld && record.state === 'idle') return 'unknown';
  if (record.paused) return 'paused';
  if (record.state === 'stopped') return 'stopped';
  if (isHeld) return record.state === 'retrying' ? 'retrying' : 'running';
  return record.lease || record.state === 'retrying' ? 'down' : 'idle';
}

/** The records of a lake that was deleted and made again at the same place hold nothing back. */
function ofThisLake(record: SinkRecord, lake: Lake): SinkRecord {
  if (couldBeSameLake(record.lake_id ?? lake.id, lake.id)) return record;
  return {
    ...record,
    snapshot_id: undefined,
    snapshot_time: undefined,
    needed_snapshot_id: undefined,
    behind: undefined,
    unselected: undefined,
  };
}

function isAbandoned(record: SinkRecord, now: Date): boolean {
  return !!record.needed_until && new Date(record.needed_until) < now && !liveHolder(record, now);
}

type Past = Pick<Lake, 'snapshots'>;

/** Most sinks stand at the same few snapshots, and every process looks at all the sinks of the lake. */
function askingOnce(lake: Past): Past {
  const answers = new Map<string, Promise<Snapshot[]>>();
  return {
    snapshots(filter) {
      const key = JSON.stringify(filter);
      return answers.get(key) ?? answers.set(key, lake.snapshots(filter)).get(key)!;
    },
  };
}

/** Sets stored records against the lake. Read them first, so that the head is no older than they are. */
export async function statusOf(
  lake: Lake,
  settings: Settings,
  stored: { records: SinkRecord[]; now: Date },
): Promise<Status> {
  const head = await lake.head();
  const oldest = await lake.oldest();
  const expirySeconds = await readExpirySeconds(lake);
  const records = stored.records.map((record) => ({
    ...ofThisLake(record, lake),
    ...(isAbandoned(record, stored.now) && { needed_snapshot_id: undefined }),
  }));
  const recordOf = (sink: string): SinkRecord | undefined =>
    records.find((record) => record.name === settings.name && record.sink === sink);
  const configured = settings.sinks.map(({ name, type }) => ({ sink: name, type, record: recordOf(name) }));
  const others = records
    .filter((record) => !configured.some((entry) => entry.record === record))
    .map((record) => ({ sink: record.sink, type: null, record }));

  const past = askingOnce(lake);
  const sinks: SinkStatus[] = [];
  for (const { sink, type, record } of [...configured, ...others]) {
    const lag = await measureLag(past, head, record ?? {});
    const holder = liveHolder(record, stored.now);
    const needed = record?.needed_snapshot_id;
    const { held, copying } = await tablesBehind(past, head, record);
    const longestLag = Math.max(
      lagSeconds(lag.since),
      ...held.map((table) => (table.snapshot_id === null ? 0 : table.lag_seconds)),
    );
    const near = needed !== undefined && needed < head.id && nearsExpiry(longestLag, expirySeconds);
    sinks.push({
      name: record?.name ?? settings.name,
      sink,
      type,
      state: record ? stateOf(record, !!holder, settings.offsets) : 'new',
      snapshot_id: record?.snapshot_id ?? null,
      snapshot_time: record?.snapshot_time ?? null,
      needed_snapshot_id: needed ?? null,
      ...lagFields(lag),
      instance: holder ? describeHolder(holder) : null,
      replica: record?.replica
        ? {
            ...record.replica,
            is_here: settings.sinks.some(({ driver }) => driver.replica?.id() === record.replica?.id),
          }
        : null,
      abandoned: !!record && isAbandoned(record, stored.now),
      updated_at: record?.updated_at ?? null,
      last_error: record?.error ?? null,
      held,
      copying,
      unselected: record?.unselected ?? [],
      paused: record?.paused ?? null,
      pending: record?.pending ?? null,
      expiry: (await hasExpired(past, head, record?.snapshot_id)) ? 'expired' : near ? 'near' : null,
    });
  }

  const needed = oldestOf(...records.map((record) => record.needed_snapshot_id));
  const until = Math.min(needed ?? head.id, head.id) - 1;
  const [removable] = await lake.snapshots({ until, newestFirst: true, limit: 1 });
  return {
    name: settings.name,
    offsets: settings.offsets,
    lake: {
      head_snapshot_id: head.id,
      head_time: snapshotTime(head).toISOString(),
      oldest_snapshot_id: oldest.id,
      expire_older_than_seconds: expirySeconds ?? null,
    },
    sinks,
    oldest_needed_snapshot_id: needed ?? null,
    newest_removable_snapshot_id: removable?.id ?? null,
    needed_by: records
      .filter((record) => needed !== undefined && record.needed_snapshot_id === needed)
      .map(({ name, sink }) => ({ name, sink })),
    commands: [],
  };
}

function lagFields({ snapshots, since }: Lag): Omit<TableStatus, 'table' | 'snapshot_id'> {
  return { lag_snapshots: snapshots, lag_seconds: lagSeconds(since), behind_since: since?.toISOString() ?? null };
}

async function tablesBehind(
  lake: Past,
  head: Snapshot,
  record: SinkRecord | undefined,
): Promise<Pick<SinkStatus, 'held' | 'copying'>> {
  const tables: Pick<SinkStatus, 'held' | 'copying'> = { held: [], copying: [] };
  for (const { table, snapshot_id, error } of record?.behind ?? []) {
    const lag = await measureLag(lake, head, { snapshot_id, needed_snapshot_id: record?.needed_snapshot_id });
    // A table can be held at the head, as by its settings, or before anything of it was delivered.
    if (error && !(lag.since && lag.since < new Date(error.since))) lag.since = new Date(error.since);
    const status = { table, snapshot_id: snapshot_id ?? null, ...lagFields(lag) };
    if (error) tables.held.push({ ...status, error });
    else tables.copying.push(status);
  }
  return tables;
}

async function hasExpired(lake: Past, head: Snapshot, snapshotId: number | undefined): Promise<boolean> {
  if (snapshotId === undefined || snapshotId < 0 || snapshotId >= head.id) return false;
  return !(await lake.snapshots({ after: snapshotId - 1, until: snapshotId })).length;
}

/** A warning comes when a sink's lag is this share of the lake's `expire_older_than`. */
const NEAR_EXPIRY = 0.5;

export interface Lag {
  snapshots: number;
  /** When the oldest snapshot that is not yet delivered was committed. Undefined when caught up. */
  since: Date | undefined;
}

/** A sink is behind since the snapshot that it is copying, and one with no offset since the lake's oldest. */
export async function measureLag(
  lake: Past,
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
