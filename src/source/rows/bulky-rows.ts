// DuckDB takes 2,048 rows at a time and a block of memory for each column, whatever its limit is. So rows with large
// values are spaced out with blank ones, and rows with many columns are stored as a few lists.
import type { Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { groupBy } from '../../util/grouping.js';
import type { SignedRows } from '../batch.js';
import { alias, duckdbType, type Column } from '../schema.js';
import { bytesOfRow, CHUNK_ROWS } from './row-sizes.js';

/** An expression may copy a chunk several times. */
const CHUNKS_IN_A_PIECE = 8;
const MOST_UNPACKED_COLUMNS = 8;
/** Reading a column of a Parquet file takes about a page of it and its dictionary. */
const PAGE_BYTES = 400_000;

export const SIGNED = ['_snapshot', '_sign', '_rowid'];

interface Layout {
  /** The columns that come before `c<id>`. */
  leading: readonly string[];
  columns: readonly Column[];
  pieceBytes: number;
}

/** Repeats each row as `_slot` 0, 1 and so on, the more often the larger it is. */
function inSlots(rows: Relation, columns: readonly Column[], pieceBytes: number): Relation {
  const slotBytes = Math.ceil(pieceBytes / CHUNKS_IN_A_PIECE / CHUNK_ROWS);
  return `SELECT *, unnest(range(least(${CHUNK_ROWS}, 1 + _bytes // ${slotBytes}))) AS _slot
    FROM (SELECT *, ${bytesOfRow(columns)} AS _bytes FROM (${rows}))`;
}

/** The same rows, in chunks that have only as many as fit. */
export function inSmallChunks(rows: Relation, columns: readonly Column[], pieceBytes: number): Relation {
  return `SELECT * EXCLUDE (_slot, _bytes) FROM (${inSlots(rows, columns, pieceBytes)}) WHERE _slot = 0`;
}

/** The values to store for these columns, by name, and each column's way back from them. */
function pack(columns: readonly Column[]): { stored: Map<string, string>; restored: Map<Column, string> } {
  const [stored, restored] = [new Map<string, string>(), new Map<Column, string>()];
  const isFew = columns.length <= MOST_UNPACKED_COLUMNS;
  for (const alike of groupBy(columns, (column) => (isFew ? alias(column) : duckdbType(column))).values()) {
    const name = `_${alias(alike[0]!)}`;
    const list = alike.map(alias).join(', ');
    stored.set(name, alike.length > 1 ? `[${list}]` : list);
    for (const [index, column] of alike.entries())
      restored.set(column, `${alike.length > 1 ? `${name}[${index + 1}]` : name} AS ${alias(column)}`);
  }
  return { stored, restored };
}

/**
 * Stores rows a few columns at a time, for a row group that is too wide to decode at once. Rows with one `_place` must
 * have the same values. It gives them back as the `leading` columns and `c<id>`.
 */
export async function readInSlices(
  workspace: Workspace,
  rows: Relation,
  { leading, columns, pieceBytes }: Layout,
): Promise<Relation> {
  const width = Math.ceil(pieceBytes / PAGE_BYTES);
  const byType = [...groupBy(columns, (column) => duckdbType(column)).values()].flat();
  const [tables, places, cells]: [string[], string[], Map<Column, string>] = [[], [], new Map<Column, string>()];
  for (let first = 0; first < columns.length; first += width) {
    const { stored, restored } = pack(byType.slice(first, first + width));
    const list = [...(first ? [] : leading), ...[...stored].map(([name, value]) => `${value} AS ${name}`)];
    tables.push((await workspace.store(`SELECT _place AS _place${first}, ${list.join(', ')} FROM (${rows})`)).table);
    places.push(`_place${first} IS DISTINCT FROM _place0`);
    for (const [column, cell] of restored) cells.set(column, cell);
  }
  const sideBySide = tables.join(' POSITIONAL JOIN ');
  if (await workspace.session.count(`SELECT count(*) FROM ${sideBySide} WHERE ${places.join(' OR ')}`))
    throw new Error('DuckDB gave the same rows in two orders.');
  return `SELECT ${[...leading, ...columns.map((column) => cells.get(column))].join(', ')} FROM ${sideBySide}`;
}

/**
 * Stores bulky rows so that they come back in small chunks. The function that it returns gives them as `_row`, a
 * number of their own, `_bytes`, the `leading` columns and `c<id>`. A `join` of its caller's comes before the unpacking.
 */
export async function storeBulky(
  workspace: Workspace,
  rows: Relation,
  { leading, columns, pieceBytes }: Layout,
): Promise<(join?: string) => Relation> {
  const { stored, restored } = pack(columns);
  const own = ['_row', '_bytes', ...leading];
  const cells = [...own.map((name) => [name, name]), ...stored].map(
    ([name, value]) => `CASE WHEN _slot = 0 THEN ${value} END AS ${name}`,
  );
  const numbered = `SELECT row_number() OVER () AS _row, * FROM (${rows})`;
  const { table } = await workspace.store(
    `SELECT ${cells.join(', ')} FROM (${inSlots(numbered, columns, pieceBytes)})`,
  );
  const list = [...own, ...columns.map((column) => restored.get(column))].join(', ');
  return (join = '') => `SELECT ${list} FROM (FROM ${table} WHERE _row IS NOT NULL) ${join}`;
}

/** Stores rows, which are bulky if there is a `pieceBytes`, and counts them. */
export async function storeRows(
  workspace: Workspace,
  given: Relation,
  { pieceBytes, ...layout }: Omit<Layout, 'pieceBytes'> & { pieceBytes: number | undefined },
): Promise<{ relation: Relation; rows: number }> {
  if (!pieceBytes)
    return workspace.store(given).then(({ table, rows }) => ({ relation: `SELECT * FROM ${table}`, rows }));
  const stored = await storeBulky(workspace, given, { ...layout, pieceBytes });
  const relation = `SELECT * EXCLUDE (_row, _bytes) FROM (${stored()})`;
  return { relation, rows: await workspace.session.count(`SELECT count(*) FROM (${relation})`) };
}

/** Bulky signed rows with `_row` and `_bytes`, stored if they are not yet. */
export async function numberedRows(
  workspace: Workspace,
  { relation, isNumbered }: SignedRows,
  columns: readonly Column[],
  pieceBytes: number,
): Promise<Relation> {
  return isNumbered ? relation : (await storeBulky(workspace, relation, { leading: SIGNED, columns, pieceBytes }))();
}

/** SQL that numbers pieces of about this many `_bytes`, in the order of `_row`. */
export function pieceNumber(pieceBytes: number): string {
  return `((sum(_bytes) OVER (ORDER BY _row) - _bytes) // ${pieceBytes})::BIGINT`;
}

/** Cuts numbered rows into relations that each fit in memory. */
export async function piecesOf({ session }: Workspace, rows: Relation, pieceBytes: number): Promise<Relation[]> {
  const ranges = await session.rows<{ first: bigint; last: bigint; count: bigint }>(
    `SELECT min(_row) AS first, max(_row) AS last, count(*) AS count
    FROM (SELECT _row, ${pieceNumber(pieceBytes)} AS _piece FROM (${rows})) GROUP BY _piece ORDER BY _piece`,
  );
  // The LIMIT cuts nothing. It tells the optimizer that a piece is small, and so the side of a join to keep in memory.
  return ranges.map(
    ({ first, last, count }) => `SELECT * FROM (${rows}) WHERE _row BETWEEN ${first} AND ${last} LIMIT ${count}`,
  );
}
