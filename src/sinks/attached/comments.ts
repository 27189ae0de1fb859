import type { Session } from '../../engine/session.js';
import { ident, literal } from '../../engine/sql.js';
import type { MirrorBatch } from '../../source/batch.js';
import type { Definitions } from '../../source/definitions.js';
import type { TableName } from '../../source/schema.js';
import { groupBy } from '../../util/grouping.js';
import { commentChanges } from '../mirror/comments.js';
import { foldedName, type Inventory } from './inventory.js';
import { MIRROR, mirrorTable } from './mirror-file.js';

/** By table, and then by column. */
export type Comments = Map<string, Map<string, string | null>>;

/** Call it outside a transaction, as `Inventory.take`. */
export async function listComments(session: Session): Promise<Comments> {
  const rows = await session.rows<TableName & { column: string; comment: string }>(
    `SELECT schema_name AS schema, table_name AS name, "column", comment FROM (
       SELECT database_name, schema_name, table_name, '' AS "column", comment FROM duckdb_tables()
       UNION ALL SELECT database_name, schema_name, table_name, column_name, comment FROM duckdb_columns())
     WHERE database_name = '${MIRROR}' AND comment <> ''`,
  );
  return new Map(
    [...groupBy(rows, foldedName)].map(([table, own]) => [table, new Map(own.map((row) => [row.column, row.comment]))]),
  );
}

/** Call it after the batch's tables are written. `listed` is from before them. It says whether it wrote any. */
export async function writeComments(
  session: Session,
  inventory: Inventory,
  { changes, definitions }: MirrorBatch & { definitions: Definitions },
  listed: Comments,
): Promise<boolean> {
  let isChanged = false;
  const written = new Map(
    changes.flatMap((change) => (change.kind === 'drop' ? [] : [[foldedName(change.table), change]])),
  );
  for (const definition of definitions.tables) {
    const { table, comments } = definition;
    const change = written.get(foldedName(table));
    const before = inventory.isNew(table) ? undefined : listed.get(foldedName(change?.previous ?? table));
    if (inventory.occupant(table) !== 'ours' || !(before || comments.size)) continue;
    // A comment has moved with its column.
    const formerName = (name: string): string | undefined => {
      const id = change?.table.columns.find((column) => column.name === name)?.id;
      return change?.previous && name ? change.previous.columns.find((column) => column.id === id)?.name : name;
    };
    const columns = await session.rows<{ name: string }>(
      `SELECT column_name AS name FROM (DESCRIBE FROM ${mirrorTable(table)})`,
    );
    const present = ['', ...columns.map(({ name }) => name)].map(
      (name) => [name, before?.get(formerName(name) ?? '\0') ?? null] as const,
    );
    for (const [column, text] of commentChanges(definition, new Map(present), definitions)) {
      const place = column ? `COLUMN ${mirrorTable(table)}.${ident(column)}` : `TABLE ${mirrorTable(table)}`;
      await session.run(`COMMENT ON ${place} IS ${literal(text)}`);
      isChanged = true;
    }
  }
  return isChanged;
}
