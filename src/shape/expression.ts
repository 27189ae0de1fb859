import { Engine } from '../engine/engine.js';
import type { Session } from '../engine/session.js';
import { literal } from '../engine/sql.js';

/** What a `where` or `set` expression reads. Names are folded as DuckDB does it, in ASCII letters alone. */
export interface Reads {
  columns: string[];
  /** Each is a lambda's parameter, or else a column before JSON's `->`. The parser cannot tell. */
  maybeColumns: string[];
}

/** Why an expression is refused, to follow its name in a sentence. */
export class Unfit extends Error {}

interface Node {
  class?: string;
  column_names?: string[];
  function_name?: string;
  schema?: string;
  children?: unknown[];
  lhs?: unknown;
}

const KINDS =
  /^(?:BETWEEN|CASE|CAST|COLLATE|COLUMN_REF|COMPARISON|CONJUNCTION|CONSTANT|FUNCTION|LAMBDA|OPERATOR|TYPE)$/;

/** DuckDB calls these consistent, though they read the clock, its settings or a query's files. */
const OUTSIDE_THE_ROW = /^(?:current_.*|get(?:variable|env)|json_(?:de)?serialize_.*|version|vector_type|alias|__.*)$/;

/** Words that DuckDB takes for such a function where no column has the name. */
const KEYWORDS = /^(?:current_\w+|localtime(?:stamp)?|session_user|user)$/;

function nodesOf(tree: unknown): Node[] {
  if (typeof tree !== 'object' || tree === null) return [];
  return [...('class' in tree ? [tree as Node] : []), ...Object.values(tree).flatMap(nodesOf)];
}

function namesIn(tree: unknown): string[] {
  return nodesOf(tree).flatMap(
    ({ column_names }) => column_names?.[0]?.replace(/[A-Z]/g, (letter) => letter.toLowerCase()) ?? [],
  );
}

async function parse(session: Session, select: string): Promise<Node> {
  const [row] = await session.rows<{ json: string }>(
    `SELECT json_serialize_sql(${literal(`SELECT ${select}`)}, skip_null := true, skip_empty := true) AS json`,
  );
  const { error_message, statements = [] } = JSON.parse(row!.json) as {
    error_message?: string;
    statements?: { node: { select_list?: Node[] } }[];
  };
  if (error_message) throw new Unfit(`is no expression: ${error_message}`);
  const [expression, ...more] = statements.flatMap(({ node }) => node.select_list ?? []);
  if (!expression || more.length) throw new Unfit('is not one expression');
  return expression;
}

async function checkCall(
  session: Session,
  { function_name = '', schema = 'main', children = [] }: Node,
): Promise<void> {
  const name = function_name.toLowerCase();
  if (schema !== 'main') throw new Unfit(`calls ${schema}.${name}. Write ${name}(${schema})`);
  const overloads = await session.rows<{ kind: string; isConsistent: boolean; macro: string | null }>(
    `SELECT function_type AS kind, stability = 'CONSISTENT' AND NOT has_side_effects AS isConsistent, macro_definition AS macro
     FROM functions WHERE lower(function_name) = ${literal(name)} AND function_type IN ('scalar', 'macro')`,
  );
  if (!overloads.length) throw new Unfit(`calls ${name}, which is no scalar function of DuckDB`);
  const varies = new Unfit(`calls ${name}, whose result depends on more than the row`);
  if (OUTSIDE_THE_ROW.test(name) || (name === 'age' && children.length === 1)) throw varies;
  if (overloads.some(({ kind, isConsistent }) => kind === 'scalar' && !isConsistent)) throw varies;
  for (const { macro } of overloads) {
    if (macro === null) continue;
    const body = await parse(session, macro);
    const isPure = (node: Node): boolean => node.function_name !== function_name;
    if (namesIn(body).some((word) => KEYWORDS.test(word)) || !nodesOf(body).every(isPure)) throw varies;
    await checkNodes(session, body).catch(() => Promise.reject(varies));
  }
}

async function checkNodes(session: Session, tree: Node): Promise<void> {
  for (const node of nodesOf(tree)) {
    if (!KINDS.test(node.class ?? ''))
      throw new Unfit(`has a ${node.class?.toLowerCase()}, and may use only the values of one row`);
    if (node.class === 'FUNCTION') await checkCall(session, node);
  }
}

async function readsOf(session: Session, text: string): Promise<Reads> {
  // Text that parses both bare and in brackets can neither close a bracket of ours nor add a clause.
  await parse(session, `${text}\n`);
  const tree = await parse(session, bracketed(text));
  await checkNodes(session, tree);
  const parameters = namesIn(nodesOf(tree).map(({ lhs }) => lhs)).filter((name) => !KEYWORDS.test(name));
  const names = [...new Set(namesIn(tree))];
  return {
    columns: names.filter((name) => !parameters.includes(name)),
    maybeColumns: names.filter((name) => parameters.includes(name)),
  };
}

/** The line breaks keep a trailing comment from swallowing the bracket. */
export function bracketed(text: string): string {
  return `(\n${text}\n)`;
}

const checked = new Map<string, Reads | Unfit>();

/** Checks that expressions are scalar and deterministic. It runs none, and uses a DuckDB that knows no lake or secret. */
export async function checkExpressions(texts: readonly string[]): Promise<ReadonlyMap<string, Reads | Unfit>> {
  const fresh = texts.filter((text) => !checked.has(text));
  if (!fresh.length) return checked;
  const engine = await Engine.open();
  try {
    const session = await engine.connect();
    await session.run('CREATE TABLE functions AS FROM duckdb_functions()');
    for (const text of fresh) {
      const refusal = (error: unknown): Unfit | Promise<never> =>
        error instanceof Unfit ? error : Promise.reject(error as Error);
      checked.set(text, await readsOf(session, text).catch(refusal));
    }
    return checked;
  } finally {
    await engine.close();
  }
}
