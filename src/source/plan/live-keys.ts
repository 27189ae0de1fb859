import type { Relation } from '../../engine/sql.js';
import type { StreamPart } from '../batch.js';
import { filesInRanges, hasUsableStats, type ColumnRanges } from '../catalog/file-stats.js';
import { computeLifetimes, lifetimesOf } from '../lifetimes/compute.js';
import { listFiles } from '../lifetimes/listing.js';
import type { Boundary } from '../position.js';
import { alias, aliases, identityOf, type Column, type Table } from '../schema.js';
import { readLakeState, type LakeState } from './lake-state.js';
import type { PlanContext } from './plan-context.js';

/** The deleted keys are set against each file's statistics as at most this many ranges. */
const MOST_RANGES = 256;

function sameKey({ key }: Table, left: string, right: string): string {
  const identity = (side: string): string[] => key.map((column) => identityOf(column, `${side}.${alias(column)}`));
  return identity(left)
    .map((value, index) => `${value} = ${identity(right)[index]}`)
    .join(' AND ');
}

/** The keys of the rows at `to`, from the files that may hold one of the `deleted` keys. */
async function keysAt(
  context: PlanContext,
  lakeState: LakeState,
  at: { table: Table; to: Boundary },
  deleted: string,
): Promise<Relation> {
  const { lake, reader } = context;
  const { to } = at;
  const table = at.table.source ?? { ...at.table, columns: at.table.key };
  const isPlain = ({ id }: Column): boolean => !table.view?.outputs.find((output) => output.id === id)?.mask;
  const ranges: ColumnRanges[] = [];
  for (const column of table.key.filter((one) => isPlain(one) && hasUsableStats(lakeState, table, one))) {
    const stored = await reader.workspace.store(`SELECT min(value) AS low, max(value) AS high
      FROM (SELECT ${alias(column)} AS value, ntile(${MOST_RANGES}) OVER (ORDER BY value) AS tile FROM ${deleted}) GROUP BY tile`);
    ranges.push({ column, ranges: `FROM ${stored.table}` });
  }
  const [now, listing] = await lake.catalog.read(async (view) => {
    const now = await readLakeState(lake, view, reader.workspace);
    const fileIds = await filesInRanges(now, { table, snapshotId: to.snapshotId }, ranges);
    return [now, await listFiles(now, { from: undefined, to, wanted: [{ table }], fileIds })] as const;
  });
  // A delete whose date is in doubt counts as done. If it comes later, its own event makes up for the miss.
  const undoubted = { ...listing, to: { ...to, nextFileId: Infinity }, mayBeMerged: new Map() };
  const lifetimes = lifetimesOf(await computeLifetimes(now, undoubted), table);
  for (const { file, deaths } of lifetimes.files)
    for (const death of listing.mayBeMerged.has(file.id) ? deaths : []) death.at = 0;
  const keys = await reader.contents(lifetimes);
  await reader.publish();
  return (await context.shape.showRows(reader.workspace, table, { relation: keys, onlyKey: true })).relation;
}

/**
 * The keys that a part deletes while another row has them, as `_snapshot` and the key's `c<id>`. Its table must be
 * there at `to`, where the part ends. Undefined if it deletes no key.
 */
export async function deletedLiveKeys(
  context: PlanContext,
  lakeState: LakeState,
  { table, rows }: StreamPart,
  to: Boundary,
): Promise<Relation | undefined> {
  if (table.key.length === 0 || rows.removed === 0) return undefined;
  const signedKeys = `(SELECT _snapshot, _sign, ${aliases(table.key)} FROM (${rows.relation}))`;
  const side = (sign: number): string => `(FROM ${signedKeys} WHERE _sign = ${sign})`;
  const deleted = await context.reader.workspace.store(`SELECT row_number() OVER () AS _id, d.* EXCLUDE (_sign)
    FROM ${side(-1)} d ANTI JOIN ${side(1)} a ON a._snapshot = d._snapshot AND ${sameKey(table, 'a', 'd')}`);
  if (deleted.rows === 0) return undefined;

  // A key's rows after a snapshot are those at the end, less what later snapshots did.
  const atEnd = await keysAt(context, lakeState, { table, to }, deleted.table);
  const counted = `SELECT d._id, 1 AS _rows FROM (${atEnd}) k JOIN ${deleted.table} d ON ${sameKey(table, 'k', 'd')}
    UNION ALL SELECT d._id, -k._sign FROM ${signedKeys} k JOIN ${deleted.table} d
      ON k._snapshot > d._snapshot AND ${sameKey(table, 'k', 'd')}`;
  return `SELECT * EXCLUDE (_id) FROM ${deleted.table} WHERE _id IN (SELECT _id FROM (${counted}) GROUP BY _id HAVING sum(_rows) > 0)`;
}
