// A DELETE joins whole rows. If those to remove do not fit in memory, it writes them and the whole table to disk.
import { ident, type Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import type { SignedRows } from '../../source/batch.js';
import { numberedRows, piecesOf } from '../../source/rows/bulky-rows.js';
import { alias, aliases, type Column, type Table } from '../../source/schema.js';
import { sumBy } from '../../util/grouping.js';
import { withSign } from './mirror-rows.js';

/** The memory that a cell takes while it is grouped and joined, with room to spare. */
const CELL_BYTES = 100;
/** Ranges that cover a value more often than this, on average, would have the table read too often. */
const MOST_OVERLAP = 3;

/** Rows to remove, as `c<id>`, and a condition on the mirror's row `m` that they all meet. */
interface Piece {
  rows: Relation;
  bounds?: string;
}

/** A whole number, whose bounds let a scan pass over most of a table. */
export function boundedColumn({ key, columns }: Table): Column | undefined {
  return [...key, ...columns].find(({ type }) => /^u?int(?:16|32|64)$/.test(type));
}

/** Cuts rows into ranges of a column, if they come in about its order. A row in two ranges is gone by the second. */
async function inRanges(workspace: Workspace, rows: Relation, column: Column, pieceRows: number): Promise<Piece[]> {
  const { table } = await workspace.store(rows);
  const value = alias(column);
  const ranges = await workspace.session.rows<{ low: bigint; high: bigint; nulls: bigint }>(
    `SELECT min(${value})::HUGEINT AS low, max(${value})::HUGEINT AS high, count(*) - count(${value}) AS nulls
    FROM ${table} GROUP BY rowid // ${pieceRows} ORDER BY low`,
  );
  const span = Math.max(...ranges.map(({ high }) => Number(high))) - Number(ranges[0]?.low);
  const covered = sumBy(ranges, ({ low, high }) => Number(high) - Number(low));
  if (ranges.some(({ nulls }) => nulls > 0) || covered >= span * Math.min(MOST_OVERLAP, ranges.length / 2))
    return [{ rows: `FROM ${table}` }];
  return ranges.map(({ low, high }) => ({
    rows: `FROM ${table} WHERE ${value} BETWEEN ${low} AND ${high}`,
    bounds: `m.${ident(column.name)} BETWEEN ${low} AND ${high}`,
  }));
}

/** The rows to remove, in as many pieces as it takes for each to fit in `bufferBytes`. */
export async function removedPieces(
  workspace: Workspace,
  table: Table,
  rows: SignedRows,
  bufferBytes: number,
): Promise<Piece[]> {
  if (rows.pieceBytes) {
    const numbered = await numberedRows(workspace, rows, table.columns, rows.pieceBytes);
    const pieces = await piecesOf(workspace, `FROM (${numbered}) WHERE _sign = -1`, rows.pieceBytes);
    return pieces.map((piece) => ({ rows: `SELECT ${aliases(table.columns)} FROM (${piece})` }));
  }
  const [removed, column] = [withSign(table, rows, -1), boundedColumn(table)];
  const pieceRows = Math.ceil(bufferBytes / CELL_BYTES / table.columns.length);
  if (column && rows.removed > 2 * pieceRows) return inRanges(workspace, removed, column, pieceRows);
  return [{ rows: removed }];
}
