// A flush of a sorted table orders its file by the values, and numbers the deleted rows by the values as the catalog
// stores them. Where that is as text, the two orders differ, and other rows are marked deleted than had been.
import { ident, type Relation } from '../../engine/sql.js';
import { readSortedFlushes, type SortedFlush } from '../catalog/flush-queries.js';
import { isDuckdb, type CatalogLocation } from '../catalog/location.js';
import { computeLifetimes, lifetimesOf } from '../lifetimes/compute.js';
import { listFiles } from '../lifetimes/listing.js';
import { isByDucklakepy } from '../lifetimes/merged-deletes.js';
import type { FileLife, RowLifetimes } from '../lifetimes/row-lifetimes.js';
import type { TableState } from '../position.js';
import { alias, displayName, isKnownType, isNested, type Column, type LakeTable } from '../schema.js';
import type { Timeline } from '../timeline.js';
import { readLakeState } from './lake-state.js';
import type { PlanContext } from './plan-context.js';

/** One file of a flush, in which the wrong rows are marked deleted. */
export interface FlushDamage {
  tableId: number;
  snapshotId: number;
  lifetimes: RowLifetimes;
  life: FileLife;
  /**
   * `pos` and `sign`: +1 for a deleted row that came back, and -1 for a live one that went. Undefined where the table
   * is sorted by an expression, so that the damage is only possible.
   */
  swaps: { table: string; rows: number } | undefined;
}

function isStoredAsText(kind: CatalogLocation['kind'], column: Column): boolean {
  if (kind === 'postgres') return isNested(column) || /^(?:uint64|u?int128|date|timestamp)/.test(column.type);
  return !/^(?:boolean|int(?:8|16|32|64)|uint(?:8|16|32)|varchar|json|blob)$/.test(column.type);
}

/** The columns that a sort key uses, and whether it is just that column. */
function columnsOf(expression: string, columns: readonly Column[]): { used: Column[]; isBare: boolean } {
  const words: string[] = expression.toLowerCase().match(/"(?:[^"]|"")*"|[\p{L}\p{N}_$]+|\S/gu) ?? [];
  const used = columns.filter(({ name }) => [name, ident(name)].some((form) => words.includes(form.toLowerCase())));
  return { used, isBare: words.length === 1 && used.length === 1 };
}

async function damageOf(context: PlanContext, flush: SortedFlush): Promise<FlushDamage[]> {
  const { lake, reader } = context;
  const { tableId, snapshotId, firstFileId, nextFileId } = flush;
  const isText = (column: Column): boolean => isStoredAsText(lake.catalog.kind, column);
  const history = await lake.historyAtHead();
  const columns = history.columnsAt(tableId, snapshotId).filter(isKnownType);
  const keys = flush.sortKeys.map((key) => ({ ...key, ...columnsOf(key.expression, columns) }));
  const used = [...new Set(keys.flatMap((key) => key.used))];
  const owner = history.tableVersions.findLast(({ id }) => id === tableId);
  if (!owner || !used.some(isText)) return [];

  const table = { id: tableId, schema: owner.schema, name: owner.name, columns: used };
  const fileIds = new Set(Array.from({ length: nextFileId - firstFileId }, (_, index) => firstFileId + index));
  const [lakeState, listing] = await lake.catalog.read(async (view) => {
    const now = await readLakeState(lake, view, reader.workspace);
    const request = { from: undefined, to: { snapshotId, nextFileId }, wanted: [{ table }], fileIds };
    return [now, await listFiles(now, request)] as const;
  });
  const lifetimes = lifetimesOf(await computeLifetimes(lakeState, { ...listing, mayBeMerged: new Map() }), table);

  const damage: FlushDamage[] = [];
  for (const life of lifetimes.files) {
    const codes = life.deaths.filter(({ recordedAt }) => recordedAt < snapshotId).map(({ code }) => code);
    if (codes.length === 0) continue;
    const found = { tableId, snapshotId, lifetimes, life };
    if (!keys.every(({ isBare }) => isBare)) {
      damage.push({ ...found, swaps: undefined });
      continue;
    }
    // The rows were inlined in the types that the columns had then.
    const inlinedAs = history.columnsAt(tableId, life.file.begin);
    const order = keys.flatMap(({ used, isDescending, nullsFirst }) =>
      used.map((column) => {
        const asText = isText(inlinedAs.find(({ id }) => id === column.id) ?? column);
        return `${alias(column)}${asText ? '::VARCHAR' : ''} ${isDescending ? 'DESC' : 'ASC'} NULLS ${nullsFirst ? 'FIRST' : 'LAST'}`;
      }),
    );
    const marked = `SELECT pos FROM ${lifetimes.deathsTable} WHERE file = ${life.file.id} AND code IN (${codes.join(', ')})`;
    const swaps = await reader.workspace
      .store(`SELECT pos, (meant IN (${marked}))::INT - (pos IN (${marked}))::INT AS sign
      FROM (SELECT _position AS pos, row_number() OVER (ORDER BY ${order.join(', ')}, _rowid, _born) - 1 AS meant
        FROM (${await reader.wholeFile(lifetimes, life)})) WHERE sign <> 0`);
    if (swaps.rows > 0) damage.push({ ...found, swaps });
  }
  return damage;
}

/** What the flushes after one snapshot, up to another, did to these tables' rows. Valid until the next batch. */
export async function findFlushDamage(
  context: PlanContext,
  tableIds: readonly number[],
  range: { after: number; until: number },
): Promise<FlushDamage[]> {
  const { catalog } = context.lake;
  if (tableIds.length === 0 || isDuckdb(catalog.kind)) return [];
  const damage: FlushDamage[] = [];
  for (const flush of await catalog.read((view) => readSortedFlushes(view, tableIds, range)))
    if (!isByDucklakepy(flush.extraInfo)) damage.push(...(await damageOf(context, flush)));
  return damage;
}

/** The rows that came back (`_sign` +1) or went (-1), in the columns of `table` at a snapshot. */
export async function swappedRows(
  { lake, reader }: PlanContext,
  { lifetimes, life, swaps }: FlushDamage,
  { table, snapshotId }: { table: LakeTable; snapshotId: number },
): Promise<Relation | undefined> {
  if (!swaps) return undefined;
  const layout = (await lake.historyAtHead()).columnsAt(table.id, snapshotId);
  const rows = await reader.wholeFile({ ...lifetimes, table, layout }, life);
  return `SELECT sign AS _sign, f.* EXCLUDE (_position, _rowid, _born) FROM (${rows}) f JOIN ${swaps.table} ON pos = _position`;
}

/** The damage that a batch's own snapshots did. */
export function damageWithin(
  context: PlanContext,
  timeline: Timeline,
  tables: readonly TableState[],
): Promise<FlushDamage[]> {
  const flushed = tables.filter(({ id }) => timeline.actionsOn(id).has('inline_flush')).map(({ id }) => id);
  return findFlushDamage(context, flushed, { after: timeline.startId, until: timeline.endId });
}

/** No snapshot owns up to this change, so it gives no event, and a mirror keeps the rows that it had. */
export function warnOfFlushDamage({ log }: PlanContext, damage: readonly FlushDamage[]): void {
  for (const { lifetimes, snapshotId, swaps } of damage) {
    log.warn(
      {
        table: displayName(lifetimes.table),
        snapshot: snapshotId,
        rows: swaps && swaps.rows / 2,
        remedy: 'Run `lakewake verify` to see the rows. Do not resync before the lake is mended.',
      },
      `Maintenance ${swaps ? 'changed' : 'may have changed'} the lake's rows: a flush of a sorted table marked other rows deleted than had been. That gives no event.`,
    );
  }
}
