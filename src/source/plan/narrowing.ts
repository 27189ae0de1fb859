import type { Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import type { SignedRows } from '../batch.js';
import { onFilesOf } from '../rows/file-faults.js';
import { counted } from '../rows/netting.js';
import type { Table } from '../schema.js';
import type { Contents } from './shown.js';

/**
 * For a reader that wants few rows. It applies before rows are netted and shaped, so that DuckDB skips the row groups
 * that cannot hold them.
 */
export type Narrow = (table: Table) => {
  /** A condition on the `c<id>` columns. */
  where: string;
  /** If given, the other side of an update is kept too, and so are the rows with these rowids. */
  rowids?: readonly string[];
};

interface Draft {
  changed: [Table, SignedRows] | undefined;
  gone: Contents | undefined;
  come: Contents | undefined;
}

async function narrowedChanges(
  workspace: Workspace,
  narrow: Narrow,
  table: Table,
  rows: SignedRows,
): Promise<SignedRows> {
  const { where, rowids } = narrow(table);
  const keep = async (condition: string): Promise<Relation> =>
    `SELECT * FROM ${(await onFilesOf(table, workspace.store(`FROM (${rows.relation}) WHERE ${condition}`))).table}`;
  let relation = await keep(where);
  if (rowids && rows.added > 0 && rows.removed > 0)
    relation = await keep(
      `_rowid IN (SELECT _rowid FROM (${relation}) UNION SELECT unnest([${rowids.join()}]::BIGINT[]))`,
    );
  return counted(workspace, relation);
}

/** Call it once the rows are published. */
export async function narrowed(workspace: Workspace, narrow: Narrow, { changed, gone, come }: Draft): Promise<Draft> {
  const side = async (whole: Contents | undefined): Promise<Contents | undefined> => {
    if (!whole) return undefined;
    const { table, contents } = whole;
    const kept = await onFilesOf(table, workspace.store(`FROM (${contents}) WHERE ${narrow(table).where}`));
    return { table, contents: `SELECT * FROM ${kept.table}`, rows: kept.rows };
  };
  return {
    changed: changed && [changed[0], await narrowedChanges(workspace, narrow, ...changed)],
    gone: await side(gone),
    come: await side(come),
  };
}
