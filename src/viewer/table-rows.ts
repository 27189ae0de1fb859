// The rows that a search finds in a table, and the life of one.
import { headerOf, type CommitHeader } from '../read/commits.js';
import type { Reading, Rules } from '../read/reader.js';
import { shownAt } from '../read/rows/contents.js';
import { findRemovedRows, findRows } from '../read/rows/find-rows.js';
import { rowLife, type RowLife } from '../read/rows/row-life.js';
import type { Doubt, Step } from '../read/rows/trail.js';
import { gridColumns, gridRow, type GridColumn, type GridRow } from './grid.js';
import { ROWS_A_PAGE, type Query } from './queries.js';

const HISTORY_A_PAGE = 200;

export interface FoundRow extends GridRow {
  /** For a removed row: the commit that removed it, and the table's name then. */
  removed_by?: CommitHeader & { schema: string; table: string; includes_expired: boolean };
}

export interface Found {
  snapshot_id: number;
  columns: GridColumn[];
  rows: FoundRow[];
  /** Null if there are more than are given, and they are not counted. */
  count: number | null;
  page_rows: number;
  matched_on?: string;
}

export async function find(reading: Reading, rules: Rules, query: Query<'find'>): Promise<Found> {
  const name = { schema: query.schema, name: query.table };
  const at = await shownAt(reading, rules, name, [(await reading.lake.head()).id]);
  const columns = gridColumns(at.table);
  const answer = { snapshot_id: at.snapshotId, columns, page_rows: ROWS_A_PAGE };
  const search = { value: query.value, filters: query.filters, isEverywhere: query.everywhere };
  if (query.removed) {
    const removed = await findRemovedRows(reading, rules, at.table, { ...search, limit: ROWS_A_PAGE + 1 });
    const rows = removed.slice(0, ROWS_A_PAGE).map(({ event, cells }) => {
      const { snapshot, table, previousId } = event;
      const { identity, digest } = gridRow(gridColumns(table), event);
      const asToday = gridRow(columns, {
        op: 'd',
        before: `{${cells.map((cell) => `"":${cell}`).join()}}`,
        after: null,
      });
      const where = { schema: table.schema, table: table.name, includes_expired: previousId < snapshot.id - 1 };
      return { ...asToday, identity, digest, removed_by: { ...headerOf(snapshot), ...where } };
    });
    return { ...answer, rows, count: removed.length > ROWS_A_PAGE ? null : rows.length };
  }
  const paged = { ...search, offset: query.page * ROWS_A_PAGE, limit: ROWS_A_PAGE };
  const { rows, count, matchedOn } = await findRows(reading, rules, at, paged);
  const present = rows.map((after) => gridRow(columns, { op: 'r', before: null, after }));
  return { ...answer, rows: present, count, matched_on: matchedOn };
}

export interface HistoryEntry {
  commit: CommitHeader;
  /** Snapshots between this one and the commit have expired, so the change may be any of theirs. */
  previous_snapshot_id: number;
  /** The table's name then. */
  schema: string;
  table: string;
  columns: GridColumn[];
  row: GridRow;
  /** The row did not change, but its table got this name. */
  is_rename: boolean;
  doubt?: Doubt;
}

export interface History extends Pick<RowLife, 'key' | 'caveat'> {
  changes: HistoryEntry[];
  more: boolean;
  oldest_snapshot_id: number;
}

/** A rename removes a row under one name and adds it under the other. That is one entry. */
function entriesOf(steps: readonly Step[]): HistoryEntry[] {
  const areOneRename = (gone: Step | undefined, come: Step | undefined): boolean =>
    !!gone?.event.isByRename &&
    gone.event.op === 'd' &&
    gone.event.snapshot === come?.event.snapshot &&
    gone.event.before === come.event.after;
  return steps.flatMap((step, index) => {
    if (areOneRename(step, steps[index + 1])) return [];
    const { snapshot, previousId, table } = step.event;
    const columns = gridColumns(table);
    const is_rename = areOneRename(steps[index - 1], step);
    return {
      commit: headerOf(snapshot),
      previous_snapshot_id: previousId,
      ...{
        schema: table.schema,
        table: table.name,
        columns,
        row: gridRow(columns, { ...step.event, rowid: null }),
        is_rename,
      },
      doubt: step.doubt ?? (is_rename ? steps[index - 1]?.doubt : undefined),
    };
  });
}

export async function history(reading: Reading, rules: Rules, query: Query<'history'>): Promise<History> {
  const { id: snapshotId, schema, table: name, removed: isRemoved, page, ...row } = query;
  const end = (page + 1) * HISTORY_A_PAGE;
  const address = { ...row, table: { schema, name }, snapshotId, isRemoved };
  const { steps, key, caveat } = await rowLife(reading, rules, address, 2 * end + 2);
  const entries = entriesOf(steps);
  const changes = entries.slice(end - HISTORY_A_PAGE, end);
  return { changes, more: entries.length > end, key, caveat, oldest_snapshot_id: (await reading.lake.oldest()).id };
}
