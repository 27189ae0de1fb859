import { unionAll } from '../../engine/sql.js';
import type { ShapeChange, SignedRows, StreamPart } from '../batch.js';
import { drawUpLedgers, ledgerOf } from '../lifetimes/draw-up.js';
import { growthOf, type Ledger } from '../lifetimes/ledger.js';
import { takeSurvey, type Boundary, type Survey } from '../lifetimes/survey.js';
import type { TableState } from '../position.js';
import { signed } from '../rows/netting.js';
import { fitToSuccessor } from '../rows/replacement.js';
import { checkTypes, type RowReader } from '../rows/row-reader.js';
import type { Selected } from '../selection/selection.js';
import type { Table } from '../tables.js';
import type { Timeline } from '../timeline.js';
import { wantedChanges } from './audit.js';
import { sameShape } from './column-changes.js';
import type { Outlook } from './outlook.js';

/** What one name stands for at the two ends of a range. */
export interface Succession {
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

export interface Surveys {
  changes: Survey;
  gone: Survey;
  come: Survey;
}

/** A succession's ledgers: `changes` if the table stays the same one, else `gone` and `come`. */
export interface Accounted extends Succession {
  changes?: Ledger;
  gone?: Ledger;
  come?: Ledger;
}

function staysSame({ before, after }: Succession): boolean {
  return before?.table.id === after?.table.id;
}

export async function surveySuccessions(
  outlook: Outlook,
  span: Span,
  successions: readonly Succession[],
): Promise<Surveys> {
  const { from, to, timeline, counted } = span;
  const same = successions.filter(staysSame);
  const others = successions.filter((one) => !staysSame(one));
  for (const { before, after } of successions) checkTypes((after ?? before)?.table as Table);
  return {
    changes: await takeSurvey(outlook, {
      from,
      to,
      wanted: same.flatMap(({ before, after, deadAtEnd }) =>
        after
          ? { ...wantedChanges(after.table, counted ? before?.state : undefined, timeline), deadAtTo: deadAtEnd }
          : [],
      ),
    }),
    gone: await takeSurvey(outlook, {
      from: undefined,
      to: from,
      wanted: others.flatMap(({ before }) =>
        before ? { table: before.table, deadAtTo: counted ? before.state.deadRows : undefined } : [],
      ),
    }),
    come: await takeSurvey(outlook, {
      from: undefined,
      to,
      wanted: others.flatMap(({ after, deadAtEnd }) => (after ? { table: after.table, deadAtTo: deadAtEnd } : [])),
    }),
  };
}

export async function account(
  outlook: Outlook,
  span: Span,
  surveys: Surveys,
  successions: readonly Succession[],
  { collapse }: { collapse: boolean },
): Promise<Accounted[]> {
  const changes = await drawUpLedgers(outlook, surveys.changes, { timeline: span.timeline, collapse });
  const gone = await drawUpLedgers(outlook, surveys.gone);
  const come = await drawUpLedgers(outlook, surveys.come);
  return successions.map((one) =>
    one.after && staysSame(one)
      ? { ...one, changes: ledgerOf(changes, one.after.table) }
      : {
          ...one,
          gone: one.before && ledgerOf(gone, one.before.table),
          come: one.after && ledgerOf(come, one.after.table),
        },
  );
}

export function shapeChangesOf(successions: readonly Succession[]): ShapeChange[] {
  return successions
    .map(({ before, after }) => ({ before: before?.table, after: after?.table }))
    .filter(({ before, after }) => !before || !after || before.id !== after.id || !sameShape(before, after));
}

interface Side {
  table: Table;
  contents: string;
  rows: number;
}

function wholeTable({ table, contents, rows }: Side, sign: 1 | -1, snapshotId: number): [Table, SignedRows] {
  return [
    table,
    { relation: signed(contents, sign, snapshotId), added: sign > 0 ? rows : 0, removed: sign < 0 ? rows : 0 },
  ];
}

/** The rows of a name whose table came, went or was replaced. Two sets, if the old rows do not fit the new columns. */
async function exchange(
  reader: RowReader,
  gone: Side | undefined,
  come: Side | undefined,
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
  reader: RowReader,
  span: Span,
  accounted: readonly Accounted[],
  options: { collapse: boolean },
): Promise<StreamPart[]> {
  const side = async (table: Table | undefined, ledger: Ledger | undefined): Promise<Side | undefined> =>
    table && ledger && { table, contents: await reader.contents(ledger), rows: growthOf(ledger) };
  const drafts = [];
  for (const { before, after, changes, gone, come } of accounted) {
    drafts.push({
      changed: after && changes && ([after.table, await reader.changes(changes, options)] as [Table, SignedRows]),
      gone: await side(before?.table, gone),
      come: await side(after?.table, come),
    });
  }
  await reader.publish();
  const parts: StreamPart[] = [];
  for (const { changed, gone, come } of drafts) {
    for (const [table, unnetted] of changed ? [changed] : await exchange(reader, gone, come, span.to.snapshotId)) {
      const rows = await reader.netted(unnetted, table);
      if (rows.added + rows.removed > 0) parts.push({ table, rows, isCopy: false, isResync: false });
    }
  }
  return parts;
}
