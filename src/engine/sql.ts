/** A query in DuckDB's dialect, without parentheses. Use it as `FROM (${relation})`. */
export type Relation = string;

/** Quotes a name, or the parts of a qualified one, for DuckDB, Postgres and SQLite. */
export function ident(...parts: string[]): string {
  return parts.map((part) => `"${part.replaceAll('"', '""')}"`).join('.');
}

/** Quotes a value for DuckDB. */
export function literal(value: string | number | bigint | boolean | null | undefined): string {
  if (value === null || value === undefined) return 'NULL';
  if (typeof value !== 'string') return String(value);
  const quoted = `'${value.replaceAll("'", "''")}'`;
  // A NUL would end the statement's text.
  return value.includes('\0') ? `(${quoted.replaceAll('\0', "' || chr(0) || '")})` : quoted;
}

/** Quotes text for Postgres, whatever `standard_conforming_strings` says. */
export function postgresLiteral(value: string): string {
  return `E'${value.replaceAll('\\', '\\\\').replaceAll("'", "''")}'`;
}

/** Rows of a VALUES list. */
export function values(rows: readonly (readonly (string | number | boolean | null | undefined)[])[]): string {
  return rows.map((row) => `(${row.map(literal).join(', ')})`).join(', ');
}

/** Bytes that compare as ORDER BY compares these values. No value is lost in them. */
export function sortKey(expressions: readonly string[]): string {
  // Without the text at its end, a short key would be a number.
  return `create_sort_key(${[...expressions, `''`].map((expression) => `${expression}, 'ASC NULLS LAST'`).join(', ')})`;
}

/** Joins relations as a balanced tree, since DuckDB limits the depth of a query. */
export function unionAll(relations: readonly Relation[]): Relation {
  if (relations.length <= 8) return relations.map((relation) => `(${relation})`).join(' UNION ALL ');
  const half = relations.length >> 1;
  return `(${unionAll(relations.slice(0, half))}) UNION ALL (${unionAll(relations.slice(half))})`;
}
