import type { Snapshot } from '../source/position.js';
import { displayName, type Table } from '../source/schema.js';
import type { Reading, Rules } from './reader.js';

/**
 * Finds the tables that a commit wrote to with no change to show, and of which the rules hide columns or rows. It goes
 * by what the snapshot says that it did, so it gives no hidden value away.
 */
export class UnseenWrites {
  readonly #bySchemaVersion = new Map<number, Table[]>();

  constructor(
    private readonly reading: Reading,
    private readonly rules: Rules,
  ) {}

  /** `writtenIds` are tables of the lake, and `changed` the names under which rows are shown to have changed. */
  async of(snapshot: Snapshot, writtenIds: readonly number[], changed: readonly string[]): Promise<string[]> {
    if (!writtenIds.length) return [];
    const hiding = this.#bySchemaVersion.get(snapshot.schemaVersion) ?? (await this.#partlyHiddenAt(snapshot.id));
    this.#bySchemaVersion.set(snapshot.schemaVersion, hiding);
    return hiding.flatMap((table) =>
      writtenIds.includes(table.id) && !changed.includes(displayName(table)) ? displayName(table) : [],
    );
  }

  async #partlyHiddenAt(snapshotId: number): Promise<Table[]> {
    const history = await this.reading.lake.historyAtHead();
    return (await this.reading.planner(this.rules).selectedAt(snapshotId)).filter(
      ({ id, columns, view }) =>
        !!view?.filters.length ||
        (view?.outputs.filter(({ mask }) => !mask) ?? columns).length < history.columnsAt(id, snapshotId).length,
    );
  }
}
