// A DELETE joins whole rows. If those to remove do not fit in memory, it writes them and the whole table to disk.
import { ident, type Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import type { SignedRows } from '../../source/batch.js';
import { numberedRows, piecesOf } from '../../source/rows/bulky-rows.js';
import { alias, aliases, type Column, type Table } from '../../source/schema.js';
import { sumBy } from '../../util/grouping.js';
import { withSign, type Removal } from './mirror-rows.js';

/** The memory that a cell takes while it is grouped and joined, with room to spare. */
const CELL_BYTES = 100;
/** Rows are cut by the bounds of runs of neighbours, of which a piece has this many. */
const RUNS_IN_A_PIECE = 8;
/** If a run reaches into more pieces than this, on average, the table would be read too often. */
const MOST_PIECES_OF_A_RUN = 2;

/** A whole number, whose bounds let a scan pass over most of a table. */
export function boundedColumn({ key, columns }: Table): Column | undefined {
  return [...key, ...columns].find(({ type }) => /^u?int(?:16|32|64)$/.test(type));
}

/** Cuts rows into ranges of a column, if they come in about its order. */
async function inRanges(workspace: Workspace, rows: Relation, column: Column, pieceRows: number): Promise<Removal[]> {
  const { table } = await workspace.store(rows);
  const value = alias(column);
  const runs = await workspace.session.rows<{ low: bigint; high: bigint; nulls: bigint }>(
    `SELECT min(${value})::HUGEINT AS low, max(${value})::HUGEINT AS high, count(*) - count(${value}) AS nulls
    FROM ${table} GROUP BY rowid // ${Math.ceil(pieceRows / RUNS_IN_A_PIECE)} ORDER BY low`,
  );
  const starts = [...new Set(runs.filter((_, index) => index % RUNS_IN_A_PIECE === 0).map(({ low }) => low))];
  const reached = sumBy(runs, ({ low, high }) => 1 + starts.filter((start) => low < start && start <= high).length);
  if (runs.some(({ nulls }) => nulls > 0) || reached > runs.length * MOST_PIECES_OF_A_RUN)
    return [{ rows: `FROM ${table}` }];
  return starts.map((start, index) => {
    const end = starts[index + 1];
    const within = (name: string): string => `${name} >= ${start}${end === undefined ? '' : ` AND ${name} < ${end}`}`;
    return { rows: `FROM ${table} WHERE ${within(value)}`, bounds: within(`m.${ident(column.name)}`) };
  });
}

/** The rows to remove, in as many pieces as it takes for each to fit in `bufferBytes`. */
export async function removedPieces(
  workspace: Workspace,
  table: Table,
  rows: SignedRows,
  bufferBytes: number,
): Promise<Removal[]> {
  if (rows.pieceBytes) {
    const numbered = await numberedRows(workspace, rows, table.columns, rows.pieceBytes);
    const pieces = await piecesOf(workspace, `FROM (${numbered}) WHERE _sign = -1`, rows.pieceBytes);
    return pieces.map((piece) => ({ rows: `SELECT ${aliases(table.columns)} FROM (${piece})` }));
  }
  const [removed, column] = [withSign(table, rows, -1), boundedColumn(table)];
  const pieceRows = Math.ceil(bufferBytes / CELL_BYTES / table.columns.length);
  if (column && rows.removed > 2 * pieceRows) return inRanges(workspace, removed, column, pieceRows);
  // One more lets it show if the files hold more than was planned.
  return [{ rows: removed, mostRows: rows.removed + 1 }];
}
