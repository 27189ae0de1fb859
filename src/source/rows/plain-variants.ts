// pyarrow has no VARIANT, so a writer that uses it stores one as a plain group of two byte strings. The extension reads
// that as an object with the fields `metadata` and `value`.
import type { Workspace } from '../../engine/workspace.js';
import { LakewakeError } from '../../errors/error.js';
import { FIRST_FORMAT } from '../catalog/format.js';
import type { SchemaHistory } from '../catalog/schema-history.js';
import { contains, type Column } from '../schema.js';
import { describeFile } from './parquet-footer.js';

/** Whether a data file holds these columns' variants so. Only format 1.1 inlines variants, which a flush then writes. */
export async function hasPlainVariants(
  { workspace, history }: { workspace: Workspace; history: SchemaHistory },
  file: { path: string; encryptionKey: string | null },
  columns: readonly Column[],
): Promise<boolean> {
  if (history.format.version === FIRST_FORMAT) return false;
  if (!columns.some((column) => contains(column, ({ type }) => type === 'variant'))) return false;
  const types = (await describeFile(workspace, file)).join();
  if (/\bVARIANT\b/.test(types) || !/[( ]metadata BLOB/.test(types)) return false;
  if (!/\btyped_value\b/.test(types)) return true;
  throw new LakewakeError('COLUMN_UNREADABLE', `${file.path} has a shredded variant that is not marked as one.`);
}

/** The variant that the extension has read as such an object. */
export function unwrapVariant(value: string): string {
  const bytes = (field: string): string => `CAST(variant_extract(${value}, '${field}') AS BLOB)`;
  return `variant_bytes_to_variant(${bytes('metadata')} || ${bytes('value')})`;
}
