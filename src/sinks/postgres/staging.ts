// A first copy is built out of sight, in several transactions, so that a restart need not copy a table again.
import { hasCode } from '../../errors/error.js';
import type { MirrorBatch, ReconcileChange } from '../../source/batch.js';
import type { Table } from '../../source/schema.js';
import { allEnded } from '../../util/batcher.js';
import type { MirrorWriter } from '../mirror/mirror-writer.js';
import { assertFits, findAdoptable } from './adoption.js';
import { copyDigest, discardCopy, stageCopies, stagedCopies, type StagedCopy } from './first-copy.js';
import { assertNamesFit, mirrorPlace, quoted } from './names.js';
import type { Opened } from './open.js';
import { describe, findOwn, sharedPlace } from './own-tables.js';
import type { Workspace } from './workspace.js';

/** Small tables share a transaction, up to these sizes. */
const GROUP = { tables: 100, rows: 200_000, rowsOfOne: 20_000 };

type Copies = Map<ReconcileChange, StagedCopy>;

/** Finds the tables that are new, and keeps the copies that an earlier run made of some. */
async function survey(workspace: Workspace, batch: MirrorBatch): Promise<{ copies: Copies; due: ReconcileChange[] }> {
  const { postgres, settings } = workspace;
  const changes = batch.changes.filter((change) => change.kind === 'reconcile');
  const places = new Map<string, Table>();
  for (const { table } of changes) {
    const place = mirrorPlace(table, settings);
    assertNamesFit(table, settings);
    if (places.has(quoted(place))) throw sharedPlace(place, places.get(quoted(place)), table);
    places.set(quoted(place), table);
  }
  const earlier = new Map((await stagedCopies(workspace)).map((copy) => [copy.digest, copy]));
  const occupants = await allEnded(changes.map(({ table }) => describe(postgres, mirrorPlace(table, settings))));
  const copies: Copies = new Map();
  const due: ReconcileChange[] = [];
  for (const [index, change] of changes.entries()) {
    const place = occupants[index]?.place;
    const adoptable = place && (await findAdoptable(workspace, place));
    if (adoptable) await assertFits(workspace, adoptable, change.table);
    if (adoptable || (place && (await findOwn(workspace, place, change.table)))) continue;
    const copy = earlier.get(copyDigest(workspace, batch, change));
    if (copy && earlier.delete(copy.digest)) copies.set(change, copy);
    else due.push(change);
  }
  for (const copy of earlier.values()) await discardCopy(workspace, copy);
  return { copies, due };
}

function inGroups(changes: ReconcileChange[]): ReconcileChange[][] {
  const groups: ReconcileChange[][] = [];
  let rows = Infinity;
  for (const change of changes) {
    const size = change.rowCount > GROUP.rowsOfOne ? Infinity : change.rowCount;
    rows += size;
    if (rows > GROUP.rows || groups.at(-1)?.length === GROUP.tables) {
      groups.push([]);
      rows = size;
    }
    groups.at(-1)!.push(change);
  }
  return groups;
}

/** Stages the batch's new tables, unless an earlier run did. */
export async function stageFirstCopy(
  { workspace, store }: Opened,
  batch: MirrorBatch,
  writer: MirrorWriter,
): Promise<Copies> {
  const { log, signal, holdsTables } = workspace.context;
  const { copies, due } = await store.transaction(() => survey(workspace, batch));
  if (copies.size) log.info({ tables: copies.size }, 'Keeping the tables that were copied earlier');
  const stage = async (work: () => Promise<Copies>): Promise<void> => {
    for (const [change, copy] of await store.transaction(work)) copies.set(change, copy);
  };
  const stageAlone = (change: ReconcileChange): Promise<void> =>
    stage(() => writer.onTable(change, () => stageCopies(workspace, batch, [change])));
  try {
    for (const group of inGroups(due)) {
      const together = (): Promise<Copies> =>
        stageCopies(workspace, batch, group, (change, fill) => writer.onTable(change, fill));
      if (group.length > 1) {
        await stage(together).catch((error: unknown) => {
          if (signal.aborted || hasCode(error, 'FENCED', 'SINK_UNAVAILABLE', 'STORAGE_UNAVAILABLE')) throw error;
        });
      }
      // If that failed, this finds the table that is to blame, and keeps those before it.
      for (const change of group) if (!copies.has(change)) await stageAlone(change);
    }
  } catch (error) {
    // Staged tables pin the copy to their snapshot, where a bad row stays bad however the lake is mended.
    const hasMoved = batch.head.id > batch.to.snapshotId;
    const isBadRow = hasCode(error, 'VALUE_UNSUPPORTED') || (hasCode(error, 'POSTGRES_KEY_VIOLATED') && hasMoved);
    if (isBadRow && !holdsTables) {
      await store.transaction(async () => {
        for (const copy of copies.values()) await discardCopy(workspace, copy);
      });
    }
    throw error;
  }
  return copies;
}
