// A lake's view or macro is another person's SQL. It is parsed here, and never run.
import type { Session } from '../../engine/session.js';
import { ident, literal } from '../../engine/sql.js';
import type { Routine } from '../../source/definitions.js';
import { MIRROR } from './mirror-file.js';

/** DuckDB calls a table function to learn its columns. These read nothing to do so. */
const PLAIN_TABLE_FUNCTIONS = /^(?:range|generate_series|unnest|repeat|repeat_row|json_each|json_tree)$/;
/** DuckDB works out some constants as it binds, such as a `range`'s bounds. These would do more than compute. */
const HAS_EFFECTS =
  /^(?:current_setting|getvariable|getenv|json_serialize_plan|\w*sleep\w*|nextval|currval|setseed|write_log)$/;
const PLAIN_SOURCES = /^(?:BASE_TABLE|TABLE_FUNCTION|SUBQUERY|JOIN|EMPTY|EXPRESSION_LIST|PIVOT)$/;

interface Node {
  type?: unknown;
  catalog_name?: string;
  schema_name?: string;
  table_name?: string;
  catalog?: string;
  schema?: string;
  function_name?: string;
  class?: string;
  column_names?: string[];
  using_columns?: string[];
  column_name_alias?: string[];
  aliases?: string[];
  ref_type?: string;
  expression?: Node;
  cte_map?: { map?: { key: string; value: { query?: { node?: Node } } }[] };
}

/** A table, view or function that a body names. */
export interface Reference {
  kind: 'relation' | 'function' | 'table function';
  catalog?: string;
  schema?: string;
  name: string;
}

export interface Parsed {
  references: Reference[];
  /** The unqualified names of columns, in lower case. */
  columns: Set<string>;
  hasStar?: boolean;
  /** Set if it goes by which columns a table has, as a natural join does. */
  countsColumns?: boolean;
  /** Set if it would go by the order of the columns of a `*`. */
  countsStar?: boolean;
  /** Each body as this DuckDB prints it. */
  printed: string[];
  /** To follow "since". */
  problem?: string;
}

export function isPlainTableFunction(name: string): boolean {
  return PLAIN_TABLE_FUNCTIONS.test(name.toLowerCase());
}

function noteColumns(node: Node, parsed: Parsed): void {
  for (const name of [...(node.column_names?.slice(0, 1) ?? []), ...(node.using_columns ?? [])])
    parsed.columns.add(name.toLowerCase());
  const hasAliases = !!(node.column_name_alias?.length ?? node.aliases?.length);
  const isOrdinal =
    /^(?:ORDER_DEFAULT|ASCENDING|DESCENDING)$/.test(String(node.type)) && node.expression?.class === 'CONSTANT';
  parsed.hasStar ||= node.class === 'STAR';
  parsed.countsColumns ||=
    node.ref_type === 'NATURAL' || node.class === 'POSITIONAL_REFERENCE' || (node.type === 'BASE_TABLE' && hasAliases);
  parsed.countsStar ||= hasAliases || isOrdinal || node.type === 'SET_OPERATION_NODE';
}

function collect(tree: unknown, place: string, outer: readonly string[], parsed: Parsed): void {
  if (typeof tree !== 'object' || tree === null) return;
  const node = tree as Node;
  const ctes = [...outer];
  for (const { key, value } of node.cte_map?.map ?? []) {
    // A name with a dot might be read as a file, in the first half of a recursive CTE.
    const names = key.includes('.') ? [] : [key.toLowerCase()];
    collect(value, '', value.query?.node?.type === 'RECURSIVE_CTE_NODE' ? [...ctes, ...names] : ctes, parsed);
    ctes.push(...names);
  }
  if (/^(?:from_table|source)$/.test(place) && !PLAIN_SOURCES.test(String(node.type)))
    parsed.problem ??= 'it describes the database';
  if (node.type === 'SHOW_REF') parsed.problem ??= 'it describes the database';
  if (node.type === 'BASE_TABLE' && (node.schema_name || !ctes.includes(node.table_name!.toLowerCase())))
    parsed.references.push({
      kind: 'relation',
      catalog: node.catalog_name,
      schema: node.schema_name,
      name: node.table_name!,
    });
  if (node.function_name !== undefined) {
    const { catalog, schema, function_name: name } = node;
    parsed.references.push({ kind: place === 'function' ? 'table function' : 'function', catalog, schema, name });
    if (HAS_EFFECTS.test(name.toLowerCase())) parsed.problem ??= `it calls ${name}`;
  }
  noteColumns(node, parsed);
  for (const [name, child] of Object.entries(tree)) if (name !== 'cte_map') collect(child, name, ctes, parsed);
}

export async function parseRoutine(session: Session, { kind, overloads, problem }: Routine): Promise<Parsed> {
  const parsed: Parsed = { references: [], columns: new Set(), printed: [], problem };
  const select = kind === 'macro' ? 'SELECT ' : '';
  for (const { body } of overloads) {
    // Text that parses both bare and in brackets can neither close a bracket of ours nor add a statement.
    const [bare, inBrackets] = [select + body, `${select}(\n${body}\n)`].map(
      (text) => `json_serialize_sql(${literal(text)})`,
    );
    const [row] = await session.rows<{ tree: string; printed: string | null }>(
      `SELECT tree, CASE WHEN json_array_length(tree -> 'statements') = 1 AND NOT (${inBrackets} ->> 'error')::BOOLEAN
         THEN json_deserialize_sql(tree) END AS printed FROM (SELECT ${bare} AS tree)`,
    );
    if (row!.printed === null) parsed.problem ??= 'DuckDB 1.5 cannot parse it';
    parsed.printed.push(row!.printed?.slice(select.length) ?? '');
    collect(JSON.parse(row!.tree), '', [], parsed);
  }
  return parsed;
}

function nameOf({ kind, schema, name }: Routine): string {
  return `${kind === 'view' ? 'VIEW' : 'MACRO'} ${ident(MIRROR, schema, name)}`;
}

export function createRoutine(routine: Routine): string {
  const { kind, overloads, comment } = routine;
  const bodies = overloads.map(({ names, body }) =>
    kind === 'view'
      ? `${names && `(${names})`} AS (\n${body}\n)`
      : `(${names}) AS ${kind === 'macro' ? '' : 'TABLE'} (\n${body}\n)`,
  );
  const commenting = comment ? `; COMMENT ON ${nameOf(routine)} IS ${literal(comment.replaceAll('\0', ''))}` : '';
  return `CREATE ${nameOf(routine)} ${bodies.join(', ')}${commenting}`;
}

export function dropRoutine(routine: Routine): string {
  return `DROP ${nameOf(routine).replace('MACRO', routine.kind === 'macro' ? 'MACRO' : 'MACRO TABLE')}`;
}
