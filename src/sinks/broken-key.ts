import type { Session } from '../engine/session.js';
import type { Relation } from '../engine/sql.js';
import { jsonRow } from '../events/json-values.js';
import { alias, identities, type Table } from '../source/schema.js';

/** A key that several of these `c<id>` rows share, or that holds a NULL, as JSON text. */
export async function findBrokenKey(
  session: Session,
  { key }: Table,
  rows: Relation,
): Promise<{ key: string; rows: bigint; hasNull: boolean } | undefined> {
  if (!key.length) return undefined;
  const hasNull = key.map((column) => `${alias(column)} IS NULL`).join(' OR ');
  const cells = key.map((column) => `first(${alias(column)}) AS key${column.id}`);
  const [broken] = await session.rows<{ key: string; rows: bigint; hasNull: boolean }>(
    `SELECT ${jsonRow(key, (column) => `key${column.id}`)} AS key, _rows AS rows, hasNull
     FROM (SELECT ${cells.join(', ')}, count(*) AS _rows, first(${hasNull}) AS hasNull FROM (${rows})
       GROUP BY ${identities(key).join(', ')} HAVING hasNull OR _rows > 1 LIMIT 1)`,
  );
  return broken;
}
