import { ident, literal } from '../engine/sql.js';
import { groupBy } from '../util/grouping.js';
import type { DefinitionRows } from './catalog/definition-queries.js';
import type { SchemaHistory } from './catalog/schema-history.js';
import {
  duckdbType,
  isBookkeeping,
  isKnownType,
  lakeNameOf,
  nameKey,
  normalType,
  type Table,
  type TableName,
} from './schema.js';

/** A view or a macro. */
export interface Routine extends TableName {
  kind: 'view' | 'macro' | 'table macro';
  /** `names` is SQL for a view's column names or a macro's parameters. `body` is the lake's own text, unchecked. */
  overloads: { names: string; body: string }[];
  comment?: string;
  /** Set if a macro's parameter has a type. */
  isTyped?: boolean;
  /** Why it cannot be written in DuckDB, to follow "since". */
  problem?: string;
}

/** What the lake says of one of a mirror's tables, under the names that the mirror has. */
export interface TableDefinition {
  table: TableName;
  isRenamed: boolean;
  /** In lower case, the names that mean another column than in the lake, or that only one of the two has. */
  differingColumns: string[];
  /** By column. That of the table itself is under the empty name. */
  comments: Map<string, string>;
  /** SQL for each partition key. */
  partitionKeys: string[];
}

/** All that a lake has beside its rows and columns, at one snapshot. */
export interface Definitions {
  routines: Routine[];
  tables: TableDefinition[];
  /** Every table of the lake, selected or not. */
  lakeTables: TableName[];
  /** The comments of all retained snapshots. Any other that a mirror has is a user's own. */
  knownComments: ReadonlySet<string>;
}

export function saysNothing({ routines, tables, knownComments }: Definitions): boolean {
  return !routines.length && !knownComments.size && tables.every(({ partitionKeys }) => !partitionKeys.length);
}

const UNTYPED = /^(?:unknown)?$/i;
const NAME = String.raw`(?:"(?:[^"]|"")*"|[\p{L}\p{N}_$]+)`;
/** Quoted text comes first, so that nothing inside it matches. */
const OWN_CATALOG = new RegExp(String.raw`'[^']*'|"[^"]*"|\{DUCKLAKE_CATALOG\}\.(${NAME})(\.)?`, 'gu');

/** A reader may attach a mirror under any name. `schemaOf` gives SQL for the schema of a name that has none. */
function withoutCatalog(sql: string, schemaOf: (name: string) => string): string {
  return sql.replace(OWN_CATALOG, (text, name?: string, dot?: string) => {
    if (name === undefined) return text;
    return dot ? name + dot : `${schemaOf(name.replace(/^"|"$/g, '').replaceAll('""', '"'))}.${name}`;
  });
}

function byOrder(a: { order: string }, b: { order: string }): number {
  return Number(a.order) - Number(b.order);
}

function scalarType(name: string): string | undefined {
  const column = { id: 0, name, type: normalType(name), children: [], initialDefault: null };
  return isKnownType(column) ? duckdbType(column) : undefined;
}

/** Undefined if DuckDB lacks one of its types. */
function parameterOf({ name, type, value, valueType }: DefinitionRows['parameter'][number]): string | undefined {
  const [declared, ofDefault] = [type, valueType].map((one) => (UNTYPED.test(one) ? '' : scalarType(one)));
  if (declared === undefined || ofDefault === undefined) return undefined;
  // A lake stores only a bare constant as a default.
  const isBare = ofDefault !== 'VARCHAR' && /^(?:-?\d+(?:\.\d+)?(?:e[+-]?\d+)?|true|false)$/i.test(value);
  return `${ident(name)} ${declared}${ofDefault && ` := ${isBare ? value : literal(value)}`}`.trim();
}

function routinesOf(
  rows: DefinitionRows,
  history: SchemaHistory,
  lakeTables: TableName[],
  commentOf: (id: string) => string | undefined,
): Routine[] {
  const common = ({
    schemaId,
    name,
    dialect,
  }: Record<'schemaId' | 'name' | 'dialect', string>): Omit<Routine, 'kind' | 'overloads'> => ({
    schema: history.schemaNamed(Number(schemaId)),
    name,
    ...(dialect.toLowerCase() !== 'duckdb' && { problem: `it is written for ${dialect}` }),
  });
  const taken = new Set(
    [...lakeTables, ...[...rows.view, ...rows.macro].map(common)].map((one) => nameKey(one).toLowerCase()),
  );
  const views = rows.view.map((row): Routine => {
    const names = [...row.aliases.matchAll(/"(?:[^"]|"")*"/g)].join(', ');
    const { schema } = common(row);
    const schemaOf = (name: string): string =>
      taken.has(nameKey({ schema, name }).toLowerCase()) ? ident(schema) : 'main';
    const overloads = [{ names, body: withoutCatalog(row.sql, schemaOf) }];
    return { ...common(row), kind: 'view', overloads, comment: commentOf(row.id) };
  });
  const parameters = groupBy(rows.parameter.toSorted(byOrder), ({ id, overload }) => `${id} ${overload}`);
  const macros = [...groupBy(rows.macro, ({ id }) => id).values()].map((all): Routine => {
    const inDuckdb = all.filter(({ dialect }) => dialect.toLowerCase() === 'duckdb');
    const bodies = (inDuckdb.length ? inDuckdb : all).sort((a, b) => Number(a.overload) - Number(b.overload));
    const lists = bodies.map(({ id, overload }) => (parameters.get(`${id} ${overload}`) ?? []).map(parameterOf));
    return {
      ...common(bodies[0]!),
      kind: bodies[0]!.type === 'table' ? 'table macro' : 'macro',
      overloads: bodies.map(({ sql }, index) => ({
        names: lists[index]!.join(', '),
        body: withoutCatalog(sql, () => 'main'),
      })),
      isTyped: rows.parameter.some(({ id, type }) => id === bodies[0]!.id && !UNTYPED.test(type)),
      ...(lists.flat().includes(undefined) && { problem: 'a parameter has a type that cannot be carried over' }),
    };
  });
  return [...macros, ...views].filter((routine) => !isBookkeeping(routine));
}

/** Undefined for a transform that DuckDB 1.5 lacks. */
function partitionKey(transform: string, column: string): string | undefined {
  if (transform === 'identity') return ident(column);
  if (/^(?:year|month|day|hour)$/.test(transform)) return `${transform}(${ident(column)})`;
  const [, buckets] = /^bucket\((\d+)\)$/.exec(transform) ?? [];
  return buckets && `bucket(${buckets}, ${ident(column)})`;
}

function idsByName(columns: { name: string; id?: number }[]): Map<string, number> {
  return new Map(columns.map(({ name, id = -1 }) => [name.toLowerCase(), id]));
}

/** `tables` are those of a mirror, as they are planned. */
export function definitionsOf(
  rows: DefinitionRows,
  history: SchemaHistory,
  snapshotId: number,
  tables: readonly Table[],
): Definitions {
  const current = rows.comment.filter(
    ({ begin, end, text }) => text && Number(begin) <= snapshotId && (!end || Number(end) > snapshotId),
  );
  const [comments, partitions] = [groupBy(current, ({ id }) => id), groupBy(rows.partition, ({ id }) => id)];
  const commentOf = (id: string): string | undefined => comments.get(id)?.find(({ columnId }) => !columnId)?.text;
  const lakeTables = history.versionsAt(snapshotId);
  const definitionOf = (table: Table): TableDefinition => {
    const { schema, name, view, columns } = table;
    const shown = new Map((view?.outputs ?? columns).map((column) => [String(column.id), column]));
    const inLake = idsByName(history.columnsAt(table.id, snapshotId));
    const inMirror = idsByName([...shown.values(), ...(view?.computed ?? [])]);
    const said = (comments.get(String(table.id)) ?? []).filter(({ columnId }) => !columnId || shown.has(columnId));
    const keys = (partitions.get(String(table.id)) ?? []).sort(byOrder).flatMap(({ columnId, transform }) => {
      const column = shown.get(columnId);
      return (column && !('mask' in column && column.mask) && partitionKey(transform, column.name)) || [];
    });
    return {
      table: { schema, name },
      isRenamed: nameKey(lakeNameOf(table)) !== nameKey(table),
      differingColumns: [...inLake.keys(), ...inMirror.keys()].filter((one) => inLake.get(one) !== inMirror.get(one)),
      comments: new Map(said.map(({ columnId, text }) => [shown.get(columnId)?.name ?? '', text])),
      partitionKeys: keys,
    };
  };
  return {
    routines: routinesOf(rows, history, lakeTables, commentOf),
    tables: tables.map(definitionOf),
    lakeTables,
    knownComments: new Set(rows.comment.map(({ text }) => text)),
  };
}
