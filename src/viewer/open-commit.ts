import { Workspace } from '../engine/workspace.js';
import { withRenames } from '../read/column-changes.js';
import { summaryOf, Tally, type CommitSummary } from '../read/commits.js';
import { UnseenWrites } from '../read/unseen-writes.js';
import type { Reading, Rules } from '../read/reader.js';
import type { Snapshot } from '../source/position.js';
import { CommitPart, type PartView } from './commit-part.js';
import type { GridRow } from './grid.js';
import { ROWS_A_PAGE, type Query } from './queries.js';

/** The commit that the page is showing. */
export class OpenCommit {
  private constructor(
    readonly reading: Reading,
    private readonly workspace: Workspace,
    private readonly summary: CommitSummary,
    private readonly parts: CommitPart[],
  ) {}

  /** It is valid until the planner of these rules is used again. */
  static async open(
    reading: Reading,
    rules: Rules,
    snapshot: Snapshot,
    previousId: number | undefined,
  ): Promise<OpenCommit> {
    const workspace = new Workspace(reading.session, 'memory');
    const tally = new Tally();
    const parts: CommitPart[] = [];
    if (previousId !== undefined) {
      const batch = await reading.planner(rules).between(previousId, snapshot.id, { net: false });
      tally.addShapes(await withRenames(reading.lake, batch));
      for (const part of batch.parts) {
        const opened = await CommitPart.open(workspace, part);
        tally.addRows(snapshot.id, part.table, opened.view);
        parts.push(opened);
      }
    }
    const summary = await summaryOf(new UnseenWrites(reading, rules), {
      snapshot,
      previousId,
      tables: tally.of(snapshot.id),
    });
    return new OpenCommit(reading, workspace, summary, parts);
  }

  get view(): CommitSummary & { parts: PartView[]; page_rows: number } {
    return { ...this.summary, parts: this.parts.map(({ view }) => view), page_rows: ROWS_A_PAGE };
  }

  /** A part or page that is not there is empty. */
  async changes(query: Query<'changes'>): Promise<{ rows: GridRow[]; count: number }> {
    return (await this.parts[query.part]?.changes(query)) ?? { rows: [], count: 0 };
  }

  close(): Promise<void> {
    return this.workspace.clear();
  }
}
