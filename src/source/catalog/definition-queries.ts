import { asText, type CatalogView } from './catalog.js';

/** The columns of each kind of row. Comments are those of all snapshots. */
const KINDS = {
  view: ['id', 'schemaId', 'name', 'dialect', 'sql', 'aliases'],
  macro: ['id', 'schemaId', 'name', 'dialect', 'sql', 'type', 'overload'],
  parameter: ['id', 'overload', 'order', 'name', 'type', 'value', 'valueType'],
  comment: ['id', 'columnId', 'text', 'begin', 'end'],
  partition: ['id', 'order', 'columnId', 'transform'],
} as const;
const WIDTH = 7;

/** Every value is text, and NULL is empty. */
export type DefinitionRows = { [Kind in keyof typeof KINDS]: Record<(typeof KINDS)[Kind][number], string>[] };

/** A snapshot's views, macros, comments and partition keys, in one query. */
export async function readDefinitionRows(view: CatalogView, snapshotId: number): Promise<DefinitionRows> {
  const isVisible = `begin_snapshot <= ${snapshotId} AND (end_snapshot IS NULL OR end_snapshot > ${snapshotId})`;
  const select = (kind: keyof typeof KINDS, columns: string, from: string, where = isVisible): string => {
    const padded = Array.from({ length: WIDTH }, (_, index) => columns.split(', ')[index] ?? 'NULL');
    const cells = padded.map((column, index) => `CAST(${column} AS TEXT) AS c${index}`);
    const tables = from.replace(/ducklake_\w+/g, (name) => view.table(name));
    return `SELECT '${kind}' AS kind, ${cells.join(', ')} FROM ${tables} WHERE ${where}`;
  };
  const [lifetime, isComment] = ['begin_snapshot, end_snapshot', `key = 'comment'`];
  const queries = [
    select('view', 'view_id, schema_id, view_name, dialect, sql, column_aliases', 'ducklake_view'),
    select(
      'macro',
      'macro_id, schema_id, macro_name, dialect, sql, type, impl_id',
      'ducklake_macro JOIN ducklake_macro_impl USING (macro_id)',
    ),
    select(
      'parameter',
      'macro_id, impl_id, column_id, parameter_name, parameter_type, default_value, default_value_type',
      'ducklake_macro JOIN ducklake_macro_parameters USING (macro_id)',
    ),
    select('comment', `object_id, NULL, value, ${lifetime}`, 'ducklake_tag', isComment),
    select('comment', `table_id, column_id, value, ${lifetime}`, 'ducklake_column_tag', isComment),
    select(
      'partition',
      'table_id, partition_key_index, column_id, transform',
      'ducklake_partition_info JOIN ducklake_partition_column USING (partition_id, table_id)',
    ),
  ];
  const found: Record<string, Record<string, string>[]> = Object.fromEntries(
    Object.keys(KINDS).map((kind) => [kind, []]),
  );
  for (const row of await view.rows(queries.join(' UNION ALL '))) {
    const kind = row.kind as keyof typeof KINDS;
    found[kind]!.push(Object.fromEntries(KINDS[kind].map((name, index) => [name, asText(row[`c${index}`]) ?? ''])));
  }
  return found as DefinitionRows;
}
