import { readHeadCounts } from '../catalog/head-counts.js';
import type { Lake } from '../lake.js';
import { drawUpLedgers } from '../lifetimes/draw-up.js';
import { deadRowsAfter, growthOf, vectorsAfter, type Ledger } from '../lifetimes/ledger.js';
import { takeSurvey, type Boundary, type Survey, type Wanted } from '../lifetimes/survey.js';
import { withCounts, type TableState } from '../position.js';
import type { LakeTable } from '../tables.js';
import type { Timeline } from '../timeline.js';
import type { Workspace } from '../../engine/workspace.js';
import { lookOut, type Outlook } from './outlook.js';

/** A table's state at the end of a ledger. `before` is its state at the start, if the ledger has one. */
export function stateAfter(shape: TableState, ledger: Ledger, before?: TableState): TableState {
  return withCounts(shape, {
    rows: (before?.rows ?? 0) + growthOf(ledger),
    deadRows: deadRowsAfter(ledger, before?.deadRows),
    vectors: vectorsAfter(ledger, before?.vectors),
  });
}

/** What to survey for a table's changes. */
export function wantedChanges(table: LakeTable, before: TableState | undefined, timeline: Timeline): Wanted {
  const onlyInlined = [...timeline.actionsOn(table.id)].every((action) => action === 'inlined_insert');
  return { table, onlyInlined, deadAtFrom: before?.deadRows, vectorsAtFrom: before?.vectors };
}

/** Surveys tables for their row counts alone, as they were delivered up to a boundary. */
export function surveyCensus(outlook: Outlook, at: Boundary, states: readonly TableState[]): Promise<Survey> {
  const wanted = states.map((state) => ({ table: { ...state, columns: [] }, deadAtTo: state.deadRows }));
  return takeSurvey(outlook, { from: undefined, to: at, wanted });
}

/** The states whose row count the census does not bear out. */
export async function failingCensus(
  outlook: Outlook,
  census: Survey,
  states: readonly TableState[],
): Promise<TableState[]> {
  const ledgers = await drawUpLedgers(outlook, census);
  return states.filter((state) => {
    const ledger = ledgers.get(state.id);
    return !ledger?.consistent || growthOf(ledger) !== state.rows;
  });
}

/** Checks the rows that batches add up to against the catalog's own count, which is reliable only at the head. */
export class Audit {
  readonly #lake: Lake;
  readonly #workspace: Workspace;
  /** Tables that have had nothing but plain inserts since they were last found right. */
  readonly #sound = new Set<number>();

  constructor(lake: Lake, workspace: Workspace) {
    this.#lake = lake;
    this.#workspace = workspace;
  }

  /** Call in the transaction that surveys a batch. If that ends at the head, it gives the counts that are due. */
  async prepare(
    outlook: Outlook,
    survey: Survey,
    timeline: Timeline,
    tables: readonly { id: number }[],
  ): Promise<Map<number, number>> {
    for (const { table, files } of survey.tables) {
      const onlyInserts = [...timeline.actionsOn(table.id)].every(
        (action) => action === 'inlined_insert' || action === 'inserted_into_table',
      );
      if (!onlyInserts || files.some(({ begin }) => begin <= timeline.startId)) this.#sound.delete(table.id);
    }
    const due = survey.to.snapshotId === outlook.head.id ? tables.filter(({ id }) => !this.#sound.has(id)) : [];
    return readHeadCounts(
      outlook.view,
      outlook.inlinedCatalog,
      due.map(({ id }) => id),
    );
  }

  /** The states that do not have the rows that the lake has. */
  async failures(counts: Map<number, number>, at: Boundary, states: readonly TableState[]): Promise<TableState[]> {
    const checked = counts.size ? states.filter(({ id }) => counts.has(id)) : [];
    let failed = checked.filter(({ id, rows }) => counts.get(id) !== rows);
    if (failed.length) {
      // Some writers list a delete twice, so count again with each position once.
      const [outlook, census] = await this.#lake.catalog.read(async (view) => {
        const again = await lookOut(this.#lake, view, this.#workspace);
        return [again, await surveyCensus(again, at, failed)] as const;
      });
      failed = await failingCensus(outlook, census, failed);
    }
    for (const state of checked) if (!failed.includes(state)) this.#sound.add(state.id);
    return failed;
  }
}
