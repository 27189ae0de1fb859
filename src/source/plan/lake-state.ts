import type { Workspace } from '../../engine/workspace.js';
import { LakewakeError } from '../../errors/error.js';
import { askEarly, type CatalogView } from '../catalog/catalog.js';
import { FIRST_FORMAT } from '../catalog/format.js';
import { InlinedCatalog, type ListingContext } from '../catalog/inlined-queries.js';
import {
  readHead,
  readOldest,
  readSnapshot,
  readSnapshots,
  refuseLaggingStandby,
} from '../catalog/snapshot-queries.js';
import { unknownPoint, type Lake } from '../lake.js';
import type { LifetimesContext } from '../lifetimes/compute.js';
import { snapshotTime, type Boundary, type Position, type Snapshot } from '../position.js';
import { parseActions, Timeline } from '../timeline.js';
import type { PlanRequest } from './request.js';

/** The lake as one transaction of the catalog shows it. */
export type LakeState = ListingContext & LifetimesContext;

/** What lies ahead of a position. */
export interface Ahead {
  /** The position's own snapshot. Undefined if it has expired. */
  current: Snapshot | undefined;
  timeline: Timeline;
}

interface Bounds {
  until: number | undefined;
  limit: number;
}

/** The position's own snapshot, and those after it. */
function readFrom(view: CatalogView, { snapshotId }: Position, { until, limit }: Bounds): Promise<Snapshot[]> {
  const last = until === undefined ? undefined : Math.max(snapshotId, until);
  return readSnapshots(view, { after: snapshotId - 1, until: last, limit: limit + 1 });
}

/** `expected` is a `lookAhead` that is likely to follow. What it needs is then asked for along with the head. */
export async function readLakeState(
  lake: Lake,
  view: CatalogView,
  workspace: Workspace,
  expected?: Bounds & { position: Position },
): Promise<LakeState> {
  const inlinedCatalog = new InlinedCatalog(view);
  if (expected) {
    const lastTouched = [...(parseActions(lake.lastHead?.changesMade ?? null)?.keys() ?? [])];
    askEarly(view, () => readFrom(view, expected.position, expected));
    inlinedCatalog.askEarly(lastTouched);
  }
  const head = await readHead(view);
  return { lake, view, workspace, head, history: await lake.history(view, head), inlinedCatalog };
}

export function boundaryOf(place: Snapshot | Position): Boundary {
  return { snapshotId: 'id' in place ? place.id : place.snapshotId, nextFileId: place.nextFileId };
}

export function placeOf({ lake, head }: LakeState, { id, timeUs, nextFileId }: Snapshot): Omit<Position, 'tables'> {
  const format = head.format !== FIRST_FORMAT && { lakeFormat: head.format };
  return { lakeId: lake.id, snapshotId: id, snapshotTimeUs: timeUs, nextFileId, ...format };
}

export async function retained({ view }: LakeState, snapshotId: number): Promise<Snapshot> {
  const snapshot = await readSnapshot(view, snapshotId);
  if (!snapshot) throw await unknownPoint(view, snapshotId);
  return snapshot;
}

/** The newest retained snapshot that `until` allows. */
export async function latestAllowed({ view, head }: LakeState, until: number | undefined): Promise<Snapshot> {
  if (until === undefined || until >= head.id) return head;
  const [snapshot] = await readSnapshots(view, { until, newestFirst: true, limit: 1 });
  if (!snapshot) throw await unknownPoint(view, until);
  return snapshot;
}

/** Where a first run begins. */
export async function startingSnapshot(
  lakeState: LakeState,
  { start, until, pinnedSnapshotId }: PlanRequest,
): Promise<Snapshot> {
  if (start === 'earliest') return readOldest(lakeState.view);
  const latest = await latestAllowed(lakeState, until);
  if (pinnedSnapshotId === undefined || pinnedSnapshotId >= latest.id) return latest;
  return (await readSnapshot(lakeState.view, pinnedSnapshotId)) ?? latest;
}

function rewound(position: Position, evidence: string): LakewakeError {
  const message =
    `The sink is at snapshot ${position.snapshotId} of ${snapshotTime({ timeUs: position.snapshotTimeUs }).toISOString()}, but ${evidence}. ` +
    'The catalog seems to have been restored from a backup.';
  return new LakewakeError('LAKE_REWOUND', message, { snapshot: position.snapshotId });
}

/** Reads the snapshots after a position. It refuses a lake whose history is not the one that led there. */
export async function lookAhead({ view, head }: LakeState, position: Position, bounds: Bounds): Promise<Ahead> {
  const { snapshotId } = position;
  if (head.id < snapshotId) await refuseLaggingStandby(view, snapshotId);
  if (head.id < snapshotId) throw rewound(position, `the lake's newest snapshot is ${head.id}`);
  const snapshots = await readFrom(view, position, bounds);
  const current = snapshots[0]?.id === snapshotId ? snapshots.shift() : undefined;
  if (current && current.timeUs !== position.snapshotTimeUs) {
    throw rewound(position, `the lake's snapshot ${snapshotId} is another, of ${snapshotTime(current).toISOString()}`);
  }
  if (!current && head.nextFileId < position.nextFileId)
    throw rewound(position, 'the lake has had fewer files than it had then');
  return { current, timeline: new Timeline(snapshotId, snapshots) };
}
