import type { Session } from '../../engine/session.js';
import { unionAll, type Relation } from '../../engine/sql.js';
import { messageOf } from '../../errors/error.js';
import type { ShapeChange, SignedRows, StreamPart } from '../batch.js';
import { computeLifetimes, lifetimesOf } from '../lifetimes/compute.js';
import { listFiles, type Listing } from '../lifetimes/listing.js';
import { growthOf, type RowLifetimes } from '../lifetimes/row-lifetimes.js';
import type { Boundary, TableState } from '../position.js';
import { signed } from '../rows/netting.js';
import { checkTypes, type RowReader } from '../rows/row-reader.js';
import { alias, duckdbType, identityOf, type Column, type Table } from '../schema.js';
import type { Selected } from '../shape.js';
import type { Timeline } from '../timeline.js';
import { wantedChanges } from './audit.js';
import { sameShape, showsOtherwise } from './column-changes.js';
import type { LakeState } from './lake-state.js';
import { narrowed, type Narrow } from './narrowing.js';
import type { PlanContext } from './plan-context.js';
import { shownChanges, shownContents, shownTable, type Contents } from './shown.js';

/** What one name stands for at the two ends of a range. */
export interface TablePair {
  before: { table: Table; state: TableState } | undefined;
  after: Selected | undefined;
  /** The table's dead rows at the range's end, if part of the range is already delivered. */
  deadAtEnd?: Record<number, number>;
}

export interface Span {
  from: Boundary;
  to: Boundary;
  timeline: Timeline;
  /** Whether the states before are those of a real position, with rows counted. */
  counted: boolean;
}

export interface Listings {
  changes: Listing;
  gone: Listing;
  come: Listing;
}

/** A pair's lifetimes: `changes` if the table stays the same one, else `gone` and `come`. */
export interface PairLifetimes extends TablePair {
  changes?: RowLifetimes;
  gone?: RowLifetimes;
  come?: RowLifetimes;
}

export function staysSame({ before, after }: TablePair): boolean {
  return !!before && before.table.id === after?.table.id && !showsOtherwise(before.table, after.table);
}

export async function listPairs(lakeState: LakeState, span: Span, pairs: readonly TablePair[]): Promise<Listings> {
  const { from, to, timeline, counted } = span;
  const same = pairs.filter(staysSame);
  const others = pairs.filter((one) => !staysSame(one));
  for (const { before, after } of pairs) checkTypes((after ?? before)?.table as Table);
  return {
    changes: await listFiles(lakeState, {
      from,
      to,
      wanted: same.flatMap(({ before, after, deadAtEnd }) =>
        after
          ? { ...wantedChanges(after.table, counted ? before?.state : undefined, timeline), deadAtTo: deadAtEnd }
          : [],
      ),
    }),
    gone: await listFiles(lakeState, {
      from: undefined,
      to: from,
      wanted: others.flatMap(({ before }) =>
        before ? { table: before.table, deadAtTo: counted ? before.state.deadRows : undefined } : [],
      ),
    }),
    come: await listFiles(lakeState, {
      from: undefined,
      to,
      wanted: others.flatMap(({ after, deadAtEnd }) => (after ? { table: after.table, deadAtTo: deadAtEnd } : [])),
    }),
  };
}

export async function computePairs(
  lakeState: LakeState,
  span: Span,
  listings: Listings,
  pairs: readonly TablePair[],
  { collapse }: { collapse: boolean },
): Promise<PairLifetimes[]> {
  const changes = await computeLifetimes(lakeState, listings.changes, { timeline: span.timeline, collapse });
  const gone = await computeLifetimes(lakeState, listings.gone);
  const come = await computeLifetimes(lakeState, listings.come);
  return pairs.map((one) =>
    one.after && staysSame(one)
      ? { ...one, changes: lifetimesOf(changes, one.after.table) }
      : {
          ...one,
          gone: one.before && lifetimesOf(gone, one.before.table),
          come: one.after && lifetimesOf(come, one.after.table),
        },
  );
}

export async function shapeChangesOf(context: PlanContext, pairs: readonly TablePair[]): Promise<ShapeChange[]> {
  const changes: ShapeChange[] = [];
  for (const pair of pairs) {
    const before = pair.before && (await shownTable(context, pair.before.table));
    const after = pair.after && (await shownTable(context, pair.after.table));
    if (!before || !after || before.id !== after.id || !sameShape(before, after)) changes.push({ before, after });
  }
  return changes;
}

function wholeTable({ table, contents, rows }: Contents, sign: 1 | -1, snapshotId: number): [Table, SignedRows] {
  return [
    table,
    { relation: signed(contents, sign, snapshotId), added: sign > 0 ? rows : 0, removed: sign < 0 ? rows : 0 },
  ];
}

/** The rows of a name whose table came, went or was replaced. Two sets, if the old rows do not fit the new columns. */
async function exchange(
  reader: RowReader,
  gone: Contents | undefined,
  come: Contents | undefined,
  snapshotId: number,
): Promise<[Table, SignedRows][]> {
  const fitted =
    gone?.rows && come && (await fitToSuccessor(reader.workspace.session, gone.contents, gone.table, come.table));
  if (!fitted)
    return [...(gone ? [wholeTable(gone, -1, snapshotId)] : []), ...(come ? [wholeTable(come, 1, snapshotId)] : [])];
  const relation = unionAll([signed(fitted, -1, snapshotId), signed(come.contents, 1, snapshotId)]);
  return [[come.table, { relation, added: come.rows, removed: gone.rows }]];
}

/** The true difference under each name: for each snapshot, or with `collapse` for the span as a whole. */
export async function partsOf(
  context: PlanContext,
  span: Span,
  computed: readonly PairLifetimes[],
  options: { collapse: boolean; narrow?: Narrow },
): Promise<StreamPart[]> {
  const { reader } = context;
  const side = async (table: Table | undefined, lifetimes: RowLifetimes | undefined): Promise<Contents | undefined> =>
    table && lifetimes && { table, contents: await reader.contents(lifetimes), rows: growthOf(lifetimes) };
  const drafts = [];
  for (const { before, after, changes, gone, come } of computed) {
    // A sink stops here. A reader of history is warned, and must not be told that every row went.
    if (context.lenient && [before, after].some((end) => end?.table.view?.problem?.breaksRows)) {
      for (const end of [before, after]) if (end) await shownTable(context, end.table);
      continue;
    }
    drafts.push({
      changed: after && changes && ([after.table, await reader.changes(changes, options)] as [Table, SignedRows]),
      gone: await side(before?.table, gone),
      come: await side(after?.table, come),
    });
  }
  await reader.publish();
  const parts: StreamPart[] = [];
  for (const draft of drafts) {
    const { changed, gone, come } = options.narrow ? await narrowed(reader.workspace, options.narrow, draft) : draft;
    const add = (table: Table, rows: SignedRows): void => {
      if (rows.added + rows.removed > 0) parts.push({ table, rows, isCopy: false, isResync: false });
    };
    if (changed) add(await shownTable(context, changed[0]), await shownChanges(context, ...changed));
    const [was, is] = [gone && (await shownContents(context, gone)), come && (await shownContents(context, come))];
    for (const [table, rows] of await exchange(reader, was, is, span.to.snapshotId))
      add(table, await reader.netted(rows, table));
  }
  return parts;
}

function namesake(column: Column, table: Table): Column | undefined {
  return table.columns.find(({ name }) => name.toLowerCase() === column.name.toLowerCase());
}

/** The rows of a replaced table in the columns of its successor, matched by name. Undefined if that loses anything. */
export async function fitToSuccessor(
  session: Session,
  rows: Relation,
  old: Table,
  successor: Table,
): Promise<Relation | undefined> {
  const losses = old.columns.flatMap((column) => {
    const target = namesake(column, successor);
    if (!target) return [`${alias(column)} IS NOT NULL`];
    if (duckdbType(target) === duckdbType(column)) return [];
    const thereAndBack = `CAST(CAST(${alias(column)} AS ${duckdbType(target)}) AS ${duckdbType(column)})`;
    return [`${identityOf(column, thereAndBack)} IS DISTINCT FROM ${identityOf(column)}`];
  });
  try {
    if (losses.length && (await session.count(`SELECT count(*) FROM (${rows}) WHERE ${losses.join(' OR ')}`)) > 0)
      return undefined;
  } catch (error) {
    if (/^(?:Conversion|Binder|Mismatch Type|Out of Range) Error/.test(messageOf(error))) return undefined;
    throw error;
  }
  const list = successor.columns.map((column) => {
    const source = namesake(column, old);
    return `CAST(${source ? `old.${alias(source)}` : 'NULL'} AS ${duckdbType(column)}) AS ${alias(column)}`;
  });
  return `SELECT ${list.join(', ')} FROM (${rows}) old`;
}
