import type { Workspace } from '../../engine/workspace.js';
import { askEarly } from '../catalog/catalog.js';
import { readHeadCounts } from '../catalog/head-counts.js';
import type { Lake } from '../lake.js';
import { computeLifetimes } from '../lifetimes/compute.js';
import { listFiles, type Listing, type Wanted } from '../lifetimes/listing.js';
import { deadRowsAfter, growthOf, vectorsAfter, type RowLifetimes } from '../lifetimes/row-lifetimes.js';
import { withCounts, type Boundary, type TableState } from '../position.js';
import type { LakeTable } from '../schema.js';
import type { Action, Timeline } from '../timeline.js';
import { readLakeState, type LakeState } from './lake-state.js';

/** A table's state at the end of a range. `before` is its state at the start, if the range has one. */
export function stateAfter(shape: TableState, lifetimes: RowLifetimes, before?: TableState): TableState {
  return withCounts(shape, {
    rows: (before?.rows ?? 0) + growthOf(lifetimes),
    deadRows: deadRowsAfter(lifetimes, before?.deadRows),
    vectors: vectorsAfter(lifetimes, before?.vectors),
  });
}

/** What to list for a table's changes. */
export function wantedChanges(table: LakeTable, before: TableState | undefined, timeline: Timeline): Wanted {
  const onlyInlined = [...timeline.actionsOn(table.id)].every((action) => action === 'inlined_insert');
  return { table, onlyInlined, deadAtFrom: before?.deadRows, vectorsAtFrom: before?.vectors };
}

/** Lists tables for their row counts alone, as they were delivered up to a boundary. */
export function listForCensus(lakeState: LakeState, at: Boundary, states: readonly TableState[]): Promise<Listing> {
  const wanted = states.map((state) => ({ table: { ...state, columns: [] }, deadAtTo: state.deadRows }));
  return listFiles(lakeState, { from: undefined, to: at, wanted });
}

/** The states whose row count the census does not bear out. */
export async function failingCensus(
  lakeState: LakeState,
  census: Listing,
  states: readonly TableState[],
): Promise<TableState[]> {
  const lifetimesById = await computeLifetimes(lakeState, census);
  return states.filter((state) => {
    const lifetimes = lifetimesById.get(state.id);
    return !lifetimes?.consistent || growthOf(lifetimes) !== state.rows;
  });
}

/** Checks the rows that batches add up to against the catalog's own count, which is reliable only at the head. */
export class Audit {
  /** Tables that have had nothing but plain inserts since they were last found right. */
  readonly #sound = new Set<number>();

  constructor(
    private readonly lake: Lake,
    private readonly workspace: Workspace,
  ) {}

  /** Makes every table due for a check. */
  distrust(): void {
    this.#sound.clear();
  }

  /**
   * Lists a batch's files with `list`. If the batch ends at the head, it also gives the counts that are due. Those that
   * the timeline alone calls for travel with the listing.
   */
  async prepare<Listed extends { changes: Listing }>(
    lakeState: LakeState,
    { timeline, tables }: { timeline: Timeline; tables: readonly { id: number }[] },
    list: () => Promise<Listed>,
  ): Promise<Listed & { headCounts: Map<number, number> }> {
    const readDue = (): Promise<Map<number, number>> => {
      const due = timeline.endId === lakeState.head.id ? tables.filter(({ id }) => !this.#sound.has(id)) : [];
      return readHeadCounts(
        lakeState,
        due.map(({ id }) => id),
      );
    };
    const isInsert = (action: Action): boolean => action === 'inlined_insert' || action === 'inserted_into_table';
    for (const { id } of tables) if (![...timeline.actionsOn(id)].every(isInsert)) this.#sound.delete(id);
    askEarly(lakeState.view, readDue);
    const listed = await list();
    for (const { table, files } of listed.changes.tables)
      if (files.some(({ begin }) => begin <= timeline.startId)) this.#sound.delete(table.id);
    return { ...listed, headCounts: await readDue() };
  }

  /** The states that do not have the rows that the lake has. */
  async failures(counts: Map<number, number>, at: Boundary, states: readonly TableState[]): Promise<TableState[]> {
    const checked = counts.size ? states.filter(({ id }) => counts.has(id)) : [];
    let failed = checked.filter(({ id, rows }) => counts.get(id) !== rows);
    if (failed.length) {
      // Some writers list a delete twice, so count again with each position once.
      const [lakeState, census] = await this.lake.catalog.read(async (view) => {
        const again = await readLakeState(this.lake, view, this.workspace);
        return [again, await listForCensus(again, at, failed)] as const;
      });
      failed = await failingCensus(lakeState, census, failed);
    }
    for (const state of checked) if (!failed.includes(state)) this.#sound.add(state.id);
    return failed;
  }
}
