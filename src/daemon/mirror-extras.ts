import type { MirrorDriver } from '../sinks/sink.js';
import { ownRange, type MirrorBatch } from '../source/batch.js';
import { readDefinitionRows } from '../source/catalog/definition-queries.js';
import { readHead, readSnapshot } from '../source/catalog/snapshot-queries.js';
import { definitionsOf, saysNothing } from '../source/definitions.js';
import type { Lake } from '../source/lake.js';
import type { Position } from '../source/position.js';
import type { Shape } from '../source/shape.js';

/** Adds to a mirror's batches what its driver takes beside rows. */
export class MirrorExtras {
  /** The schema version whose definitions the sink has. */
  #given: number | undefined;
  #inHand: number | undefined;

  constructor(
    private readonly lake: Lake,
    private readonly driver: MirrorDriver,
    private readonly shape: Shape,
  ) {}

  /** Whether a sink that was just opened may lack definitions, as after an upgrade or a change of its settings. */
  async areDue(position: Position): Promise<boolean> {
    if (!this.driver.takesDefinitions || this.#given !== undefined) return false;
    const { definitions, schemaVersion } = await this.#read(position);
    if (definitions && !saysNothing(definitions)) return true;
    this.#given = schemaVersion ?? -1;
    return false;
  }

  async addTo(batch: MirrorBatch): Promise<MirrorBatch> {
    const { from, to } = ownRange(batch);
    const isOneCommit = this.driver.takesCommits && from?.snapshotId === to.snapshotId - 1;
    const [commit] = !isOneCommit
      ? []
      : batch.head.id === to.snapshotId
        ? [batch.head]
        : await this.lake.snapshots({ ids: [to.snapshotId] });
    const hasSameTables =
      batch.changes.every(({ kind }) => kind === 'delta') && batch.from?.tables.length === batch.to.tables.length;
    // No snapshot from there to the head has other definitions.
    const isCurrent = this.#given === batch.head.schemaVersion && to.snapshotId >= (from?.snapshotId ?? 0);
    this.#inHand = this.#given;
    if (!this.driver.takesDefinitions || (hasSameTables && isCurrent)) return { ...batch, commit };
    const { definitions, schemaVersion } = await this.#read(batch.to);
    this.#inHand = schemaVersion ?? -1;
    return { ...batch, commit, definitions };
  }

  /** Call it once the last batch is committed. */
  noteDelivered(): void {
    this.#given = this.#inHand;
  }

  /** Call it after a background copy, which has no definitions. */
  noteTableAdded(): void {
    this.#given = undefined;
  }

  /** It gives nothing if the snapshot has expired, since the next batch then reconciles. */
  async #read(position: Position): Promise<Pick<MirrorBatch, 'definitions'> & { schemaVersion?: number }> {
    const { lake, shape } = this;
    await shape.prepare();
    return lake.catalog.read(async (view) => {
      const head = await readHead(view);
      const snapshot = head.id === position.snapshotId ? head : await readSnapshot(view, position.snapshotId);
      if (!snapshot) return {};
      const [history, rows] = [await lake.history(view, head), await readDefinitionRows(view, snapshot.id)];
      const tables = [position, ...(position.behind ?? []).flatMap((one) => one.position ?? [])].flatMap(
        ({ tables, snapshotId }) => tables.flatMap((state) => shape.asStored(history, state, snapshotId) ?? []),
      );
      return { definitions: definitionsOf(rows, history, snapshot.id, tables), schemaVersion: snapshot.schemaVersion };
    });
  }
}
