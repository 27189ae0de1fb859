import { ident } from '../../engine/sql.js';
import { LakewakeError, messageOf } from '../../errors/error.js';
import { displayName, type Column, type LakeTable } from '../schema.js';
import type { CatalogView } from './catalog.js';

/** Postgres sends bytes as hex, and the driver would end the process over a text that is too long for JavaScript. */
const MOST_BYTES = 250e6;
const MARK = 'too large to read inlined:';

/** Further columns for a query of inlined rows, which make Postgres fail it at such a value. */
export function sizeCheck({ isPipelined }: CatalogView, tableId: number, columns: readonly Column[]): string[] {
  const cases = columns
    .filter(({ type }) => type === 'varchar' || type === 'blob')
    .map(({ id, name }) => `WHEN octet_length(${ident(name)}) > ${MOST_BYTES} THEN '${MARK} ${tableId} ${id}'`);
  return isPipelined && cases.length ? [`CAST(CASE ${cases.join(' ')} END AS int) AS _too_large`] : [];
}

export function explainTooLarge(error: unknown, tables: readonly LakeTable[]): unknown {
  const [, tableId, columnId] = new RegExp(`${MARK} (\\d+) (\\d+)`).exec(messageOf(error)) ?? [];
  const found = tables.find(({ id }) => id === Number(tableId));
  if (!found) return error;
  const [table, column] = [displayName(found), found.columns.find(({ id }) => id === Number(columnId))?.name];
  const message = `The catalog holds an inlined value of over ${MOST_BYTES / 1e6} MB in ${table}, column ${column}.`;
  const remedy = `Move it to a file with \`ducklake_flush_inlined_data\`, or add ${column} to the table's \`exclude_columns\`.`;
  return new LakewakeError('COLUMN_UNREADABLE', message, { table, column, remedy });
}
