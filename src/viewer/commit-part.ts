import { literal, type Relation } from '../engine/sql.js';
import type { Workspace } from '../engine/workspace.js';
import { imagesOf } from '../events/envelope.js';
import { jsonRow } from '../events/json-values.js';
import { afterOf, beforeOf, ofSubject, pairRows } from '../events/pairing.js';
import { namingColumns } from '../read/naming-columns.js';
import { anyColumnHas, columnNamed, conditionSql, conditionsOf, criteriaSql } from '../read/rows/conditions.js';
import type { ValueOf } from '../read/rows/conditions.js';
import { soughtBy } from '../read/rows/row-life.js';
import { hasCell, hasDigest } from '../read/rows/row-match.js';
import { noCounts, type Counts } from '../read/walk.js';
import type { StreamPart } from '../source/batch.js';
import { identityOf, isNested } from '../source/schema.js';
import { gridColumns, gridRow, type GridColumn, type GridRow } from './grid.js';
import { ROWS_A_PAGE, type Query } from './queries.js';

/** A bigger load is paged straight from its files, in their order. */
const MOST_INSERTS_SORTED = 50_000;
/** A change is odd if at most this share of the rows had one like it. */
const ODD_SHARE = 0.02;
const KIND_OF = { c: 'added', u: 'changed', d: 'removed' } as const;

export interface PartView extends Counts {
  schema: string;
  table: string;
  columns: GridColumn[];
  /** For each column, in how many rows it changed. */
  changed_cells: number[];
  /** So many rows come first because few others changed as they did. */
  odd_rows: number;
}

/** The rows that are of one kind and changed in the same columns. */
interface Pattern {
  /** The operation, then the index of each changed column, with a comma after each. */
  pattern: string;
  rows: number;
}

function patternSql({ table, rows }: StreamPart): string {
  const changed = table.columns.map(
    (column, index) =>
      `if(_op = 'u' AND ${identityOf(column, beforeOf(column))} IS DISTINCT FROM ${identityOf(column, afterOf(column))}, '${index},', '')`,
  );
  return `concat(${['_op', "','", ...(rows.added && rows.removed ? changed : [])].join(', ')})`;
}

/** What one commit did to one table. Its rows stay in the engine, so that turning a page is cheap. */
export class CommitPart {
  readonly view: PartView;
  #pairs: Relation;
  #order = '';

  private constructor(
    private readonly workspace: Workspace,
    private readonly part: StreamPart,
  ) {
    const { table, rows } = part;
    this.#pairs = `SELECT *, ${patternSql(part)} AS _pattern FROM (${pairRows(part)})`;
    this.view = {
      ...{ schema: table.schema, table: table.name, ...noCounts(), added: rows.added },
      ...{ columns: gridColumns(table), changed_cells: table.columns.map(() => 0), odd_rows: 0 },
    };
  }

  static async open(workspace: Workspace, part: StreamPart): Promise<CommitPart> {
    const opened = new CommitPart(workspace, part);
    if (part.rows.removed > 0 || part.rows.added <= MOST_INSERTS_SORTED) await opened.#store();
    return opened;
  }

  /** A page of the changes that meet the query, counted from 0, and how many there are on all pages. */
  async changes(query: Query<'changes'>): Promise<{ rows: GridRow[]; count: number }> {
    const { session } = this.workspace;
    const matching = `FROM (${this.#pairs}) WHERE ${await this.#conditionOf(query)}`;
    const page = await session.rows<{
      _op: string;
      _rowid: bigint | null;
      _before: string | null;
      _after: string | null;
    }>(
      `SELECT _op, _rowid, ${imagesOf(this.part, jsonRow)}
       FROM (${matching} ${this.#order} LIMIT ${ROWS_A_PAGE} OFFSET ${query.page * ROWS_A_PAGE})`,
    );
    // The gaps between rowids would tell how many rows a filter leaves out.
    const isFiltered = !!this.part.table.source?.view?.filters.length;
    const rows = page.map(({ _op: op, _rowid, _before: before, _after: after }) =>
      gridRow(this.view.columns, { op, rowid: isFiltered ? null : _rowid?.toString(), before, after }),
    );
    return { rows, count: await session.count(`SELECT count(*) ${matching}`) };
  }

  async #store(): Promise<void> {
    const { workspace, part, view } = this;
    const stored = await workspace.store(this.#pairs);
    this.#pairs = `SELECT *, rowid AS _place FROM ${stored.table}`;
    const patterns = await workspace.store(
      `SELECT _pattern, count(*)::DOUBLE AS rows FROM ${stored.table} GROUP BY ALL`,
    );
    const sums = await workspace.session.rows<{ item: string; rows: number }>(
      `SELECT item, sum(rows) AS rows FROM ${patterns.table}, unnest(string_split(rtrim(_pattern, ','), ',')) t(item) GROUP BY ALL`,
    );
    view.added = 0;
    for (const { item, rows } of sums) {
      if (Object.hasOwn(KIND_OF, item)) view[KIND_OF[item as keyof typeof KIND_OF]] = rows;
      else view.changed_cells[Number(item)] = rows;
    }
    const odd = stored.rows > ROWS_A_PAGE ? await this.#oddAmong(patterns.table, stored.rows) : [];
    view.odd_rows = odd.reduce((sum, { rows }) => sum + rows, 0);
    const sortable = namingColumns(part.table).filter((column) => !isNested(column) && column.type !== 'variant');
    this.#order = `ORDER BY ${[
      ...(odd.length ? [`list_position([${odd.map(({ pattern }) => literal(pattern)).join()}], _pattern)`] : []),
      ...sortable.map((column) => ofSubject(part, (valueOf) => valueOf(column))),
      '_op DESC, _place',
    ].join(', ')}`;
  }

  /** The rarest patterns, as many as fill half a page. */
  async #oddAmong(patterns: string, total: number): Promise<Pattern[]> {
    return this.workspace.session.rows<Pattern>(
      `SELECT _pattern AS pattern, rows FROM ${patterns} WHERE rows <= ${total * ODD_SHARE}
       QUALIFY sum(rows) OVER (ORDER BY rows) <= ${ROWS_A_PAGE / 2} ORDER BY rows, pattern`,
    );
  }

  async #conditionOf({ op, column, value, filters, cells, digest }: Query<'changes'>): Promise<string> {
    const { table, rows } = this.part;
    const all = await conditionsOf(this.workspace.session, table, filters);
    const criteria = { all, any: value ? anyColumnHas(table.columns, value) : undefined };
    const meets = (valueOf: ValueOf): string => criteriaSql(criteria, (condition) => conditionSql(condition, valueOf));
    const images = [
      rows.removed && `(_op <> 'c' AND ${meets(beforeOf)})`,
      rows.added && `(_op <> 'd' AND ${meets(afterOf)})`,
    ];
    const isNamed = (valueOf: ValueOf): string =>
      [
        ...soughtBy(table, cells).cells.map(([named, json]) => hasCell(named, valueOf(named), json)),
        hasDigest(jsonRow(table.columns, valueOf), digest),
      ].join(' AND ');
    return [
      op && `_op = '${op}'`,
      column !== undefined && `contains(_pattern, ',${table.columns.indexOf(columnNamed(table, column))},')`,
      `(${images.filter(Boolean).join(' OR ')})`,
      ofSubject(this.part, isNamed),
    ]
      .filter(Boolean)
      .join(' AND ');
  }
}
