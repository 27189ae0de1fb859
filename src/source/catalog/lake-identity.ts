import type { CatalogView } from './catalog.js';

/** DuckLake gives a lake no id, so its first schema stands for it, as `schema id:uuid`. */
export async function readLakeId(view: CatalogView): Promise<string> {
  const [first] = await view.rows(
    `SELECT schema_id, CAST(schema_uuid AS TEXT) AS uuid FROM ${view.table('ducklake_schema')} ORDER BY schema_id LIMIT 1`,
  );
  return first ? `${first.schema_id}:${first.uuid}` : `${Number.MAX_SAFE_INTEGER}:none`;
}

/** If the first schema has since been dropped and expired, the id cannot tell, and the snapshot's time must. */
export function couldBeSameLake(storedId: string, currentId: string): boolean {
  return storedId === currentId || parseInt(currentId) > parseInt(storedId) || storedId.endsWith(':none');
}
