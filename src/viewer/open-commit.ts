import type { Relation } from '../engine/sql.js';
import { Workspace } from '../engine/workspace.js';
import { imagesOf } from '../events/envelope.js';
import { jsonRow } from '../events/json-values.js';
import { ofSubject, pairRows } from '../events/pairing.js';
import { summaryOf, Tally, type CommitSummary } from '../read/commits.js';
import { namingColumns } from '../read/naming-columns.js';
import type { Reading, Rules } from '../read/reader.js';
import { countPairs, noCounts, snapshotBefore, type Counts } from '../read/walk.js';
import type { StreamPart } from '../source/batch.js';
import type { Snapshot } from '../source/position.js';
import { isNested } from '../source/schema.js';
import { gridColumns, gridRow, type GridColumn, type GridRow } from './grid.js';

const PAGE_ROWS = 50;
/** A bigger load is paged straight from its files, in their order. */
const MOST_INSERTS_SORTED = 50_000;

export interface PartView extends Counts {
  schema: string;
  table: string;
  columns: GridColumn[];
}

/** The commit that the page is showing. Its rows stay in the engine, so that turning a page is cheap. */
export class OpenCommit {
  readonly #workspace: Workspace;
  readonly #parts: { part: StreamPart; view: PartView; pairs: Relation; order: string }[] = [];
  #summary!: CommitSummary;

  private constructor(
    readonly reading: Reading,
    readonly snapshot: Snapshot,
  ) {
    this.#workspace = new Workspace(reading.session, 'memory');
  }

  /** It is valid until the planner of these rules is used again. */
  static async open(reading: Reading, rules: Rules, snapshot: Snapshot): Promise<OpenCommit> {
    const commit = new OpenCommit(reading, snapshot);
    const previous = await snapshotBefore(reading.lake, snapshot.id);
    const batch = previous && (await reading.planner(rules).between(previous.id, snapshot.id, { net: false }));
    const tally = new Tally();
    if (batch) tally.addShapes(batch);
    for (const part of batch?.parts ?? []) tally.addRows(snapshot.id, part.table, await commit.#add(part));
    commit.#summary = summaryOf(snapshot, previous?.id, tally.of(snapshot.id));
    return commit;
  }

  get view(): CommitSummary & { parts: PartView[]; page_rows: number } {
    return { ...this.#summary, parts: this.#parts.map(({ view }) => view), page_rows: PAGE_ROWS };
  }

  /** A page of one part's events, counted from 0. A part or page that is not there is empty. */
  async rows(partIndex: number, op: 'c' | 'u' | 'd' | undefined, page: number): Promise<GridRow[]> {
    const { part, view, pairs, order } = this.#parts[partIndex] ?? {};
    if (!part || !view) return [];
    const paged = `${pairs} ${op ? `WHERE _op = '${op}'` : ''} ${order} LIMIT ${PAGE_ROWS} OFFSET ${page * PAGE_ROWS}`;
    const rows = await this.reading.session.rows<{ _op: string; _before: string | null; _after: string | null }>(
      `SELECT _op, ${imagesOf(part, jsonRow)} FROM (${paged})`,
    );
    return rows.map(({ _op, _before, _after }) => gridRow(view.columns, { op: _op, before: _before, after: _after }));
  }

  close(): Promise<void> {
    return this.#workspace.clear();
  }

  async #add(part: StreamPart): Promise<Counts> {
    const { table, rows } = part;
    let pairs = `SELECT * FROM (${pairRows(part)})`;
    let counts = { ...noCounts(), added: rows.added };
    let order = '';
    if (rows.removed > 0 || rows.added <= MOST_INSERTS_SORTED) {
      pairs = `SELECT * FROM ${(await this.#workspace.store(pairs)).table}`;
      counts = (await countPairs(this.reading.session, pairs)).get(this.snapshot.id) ?? counts;
      const sortable = namingColumns(table).filter((column) => !isNested(column) && column.type !== 'variant');
      order = `ORDER BY ${[...sortable.map((column) => ofSubject(part, (valueOf) => valueOf(column))), '_op DESC', 'rowid'].join(', ')}`;
    }
    this.#parts.push({
      part,
      pairs,
      order,
      view: { schema: table.schema, table: table.name, ...counts, columns: gridColumns(table) },
    });
    return counts;
  }
}
