// A plan is made in the lake's columns. These turn its tables and rows into what the sink is shown.
import type { Relation } from '../../engine/sql.js';
import type { SignedRows } from '../batch.js';
import type { TableState } from '../position.js';
import { SIGNED } from '../rows/bulky-rows.js';
import { onFilesOf } from '../rows/file-faults.js';
import { net } from '../rows/netting.js';
import { nameKey, type Table, type TableName } from '../schema.js';
import type { PlanContext } from './plan-context.js';

export function shownTable({ shape, reader }: PlanContext, table: Table): Promise<Table> {
  return shape.show(reader.workspace, table);
}

export interface Contents {
  table: Table;
  contents: Relation;
  rows: number;
}

/** Call it once the rows are published. */
export async function shownContents(context: PlanContext, { table, contents, rows }: Contents): Promise<Contents> {
  const { shape, reader } = context;
  const given = { relation: contents, pieceBytes: reader.pieceBytesOf(table) };
  const shown = await onFilesOf(table, shape.showRows(reader.workspace, table, given));
  return { table: await shownTable(context, table), contents: shown.relation, rows: shown.rows ?? rows };
}

/** Nets rows that are published. A change that the view hides cancels out. */
export async function shownChanges(context: PlanContext, table: Table, unnetted: SignedRows): Promise<SignedRows> {
  const { shape, reader } = context;
  // Netting comes first too, so that no expression meets a row that has come and gone.
  const rows = await reader.netted(unnetted, table);
  if (!table.view) return rows;
  const shown = await onFilesOf(table, shape.showRows(reader.workspace, table, { ...rows, leading: SIGNED }));
  const { relation, rows: count = rows.added + rows.removed } = shown;
  const { pieceBytes } = rows;
  if (rows.added && rows.removed)
    return onFilesOf(table, net(reader.workspace, relation, (await shownTable(context, table)).columns, pieceBytes));
  return { relation, added: rows.added && count, removed: rows.removed && count, pieceBytes };
}

/** What a batch gives a sink of one table: all its rows, or so many more than it had. */
export type Growth = { table: TableName } & ({ rows: number } | { by: number; from?: TableName });

/** Notes how many rows of each filtered table the sink has after a batch, since the lake's count does not tell. */
export function withShownRows(states: TableState[], before: readonly TableState[], growths: Growth[]): TableState[] {
  if (!states.some(({ shape }) => shape?.isFiltered)) return states;
  const counts = new Map(before.map((state) => [nameKey(state), state.shownRows ?? state.rows]));
  for (const growth of growths) {
    const name = nameKey(growth.table);
    counts.set(
      name,
      'rows' in growth ? growth.rows : (counts.get(nameKey(growth.from ?? growth.table)) ?? 0) + growth.by,
    );
  }
  return states.map((state) => {
    const shownRows = counts.get(nameKey(state)) ?? 0;
    return state.shape?.isFiltered && !state.copy && shownRows !== state.shownRows ? { ...state, shownRows } : state;
  });
}
