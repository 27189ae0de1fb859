import { uniqueName } from './ddl.js';
import { changelogPlace, placeName, quoted } from './names.js';
import { findOwn } from './own-tables.js';
import type { Store } from './store.js';
import type { Workspace } from './workspace.js';

const TIME_INDEX_PREFIX = 'lakewake_time_';
const SWEEP_EVERY_MS = 60_000;
/** Each slice commits, so that a long backlog holds no long transaction and outlives a restart. */
const SLICE_ROWS = 20_000;

/** Deletes the events of a change log whose commits are older than `retain`. */
export class Retention {
  #sweptAtMs = -Infinity;

  private constructor(
    private readonly workspace: Workspace,
    private readonly store: Store,
    private readonly retainMs: number,
  ) {}

  /** Undefined without the setting. Ids do not follow time after a rewind or a hold, so time gets an index. */
  static async open(workspace: Workspace, store: Store): Promise<Retention | undefined> {
    const { postgres, settings } = workspace;
    if (settings.retain === undefined) return undefined;
    const place = changelogPlace(settings);
    await store.transaction(async () => {
      const found = await findOwn(workspace, place, undefined);
      if (found?.indexes.some(({ name }) => name.startsWith(TIME_INDEX_PREFIX))) return;
      await postgres.run(`CREATE INDEX ${uniqueName(TIME_INDEX_PREFIX)} ON ${quoted(place)} (snapshot_time)`);
    });
    return new Retention(workspace, store, settings.retain);
  }

  /** Call these between batches. */
  async sweepIfDue(): Promise<void> {
    if (performance.now() - this.#sweptAtMs >= Math.min(SWEEP_EVERY_MS, this.retainMs)) await this.sweep();
  }

  async sweep(): Promise<void> {
    const { postgres, settings, context } = this.workspace;
    const place = changelogPlace(settings);
    const slice = `DELETE FROM ONLY ${quoted(place)} WHERE id = ANY (ARRAY(
      SELECT id FROM ONLY ${quoted(place)} WHERE snapshot_time < now() - $1::interval
      ORDER BY snapshot_time LIMIT ${SLICE_ROWS}))`;
    let events = 0;
    for (let deleted = SLICE_ROWS; deleted === SLICE_ROWS; events += deleted)
      deleted = await this.store.transaction(() => postgres.run(slice, [`${this.retainMs / 1000} seconds`]));
    if (events) context.log.debug({ table: placeName(place), events }, 'Deleted events that are past `retain`');
    this.#sweptAtMs = performance.now();
  }
}
