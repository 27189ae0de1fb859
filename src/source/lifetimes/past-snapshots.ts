import type { Lake } from '../lake.js';
import type { Snapshot } from '../position.js';
import { parseActions, Timeline } from '../timeline.js';

const SNAPSHOTS_IN_A_PAGE = 200;

/** Looks up the snapshots that delete files name. They are known only once the catalog's transaction has ended. */
export class PastSnapshots {
  /** Undefined for one that has expired. */
  readonly #byId = new Map<number, Snapshot | undefined>();

  constructor(private readonly lake: Lake) {}

  /** Whether a delete with this date can have been committed by that snapshot. */
  async couldBeCommittedBy(recordedAt: number, tableId: number, snapshotId: number): Promise<boolean> {
    for (let after = recordedAt - 1; after < snapshotId;) {
      const page = new Timeline(
        after,
        await this.lake.snapshots({ after, until: snapshotId, limit: SNAPSHOTS_IN_A_PAGE }),
      );
      const commit = after < recordedAt ? page.commitOfDelete(recordedAt, tableId) : page.nextDeleting(after, tableId);
      if (commit !== undefined || page.snapshots.length === 0) return true;
      after = page.endId;
    }
    return false;
  }

  /** Whether any of these snapshots may have made an inlined delete in the table. */
  async mayDeleteInline(snapshotIds: readonly number[], tableId: number): Promise<boolean> {
    const ids = snapshotIds.filter((id) => !this.#byId.has(id));
    for (const id of ids) this.#byId.set(id, undefined);
    for (const snapshot of ids.length ? await this.lake.snapshots({ ids }) : []) this.#byId.set(snapshot.id, snapshot);
    return snapshotIds.some((id) => {
      const actions = parseActions(this.#byId.get(id)?.changesMade ?? null);
      return !actions || actions.get(tableId)?.has('inlined_delete');
    });
  }
}
