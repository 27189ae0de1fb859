import type { Session } from '../../engine/session.js';
import type { Relation } from '../../engine/sql.js';
import type { CatalogLocation } from './location.js';

/** A row of the catalog. SQLite gives every value as text, so read it with the functions below. */
export type CatalogRow = Record<string, string | number | bigint | boolean | null | undefined>;

/** One consistent view of the catalog. Queries are in the catalog's own SQL, so that its indexes serve them. */
export interface CatalogView {
  readonly kind: CatalogLocation['kind'];
  readonly session: Session;
  /** The quoted, qualified name of one of the catalog's tables. */
  table(name: string): string;
  /** A DuckDB relation for a query in the catalog's SQL. It is valid only inside this view. */
  relation(query: string): Relation;
  /** A query in the catalog's SQL that lists its tables, as `name`. */
  readonly tableNames: string;
}

/** Access to the database that holds a lake's `ducklake_*` tables, in a way that never fails the lake's writers. */
export interface Catalog {
  readonly kind: CatalogLocation['kind'];
  /** Runs `work` in one read-only transaction. Keep it short, and read no Parquet file in it. */
  read<Result>(work: (view: CatalogView) => Promise<Result>): Promise<Result>;
  /** The rows of `headQuery`. While the catalog is unchanged, it may answer from the last time. */
  pollHead(): Promise<CatalogRow[]>;
  /** What to give the extension after `ducklake:`, so that it too is no harm to the writers, if anything will do. */
  forExtension(): Promise<string | undefined>;
}

export function queryRows(view: CatalogView, query: string): Promise<CatalogRow[]> {
  return view.session.rows<CatalogRow>(view.relation(query));
}

/** SQLite joins at most 500 queries. */
const QUERIES_IN_A_UNION = 200;

/** Relations that together hold the rows of all the queries. */
export function unionRelations(view: CatalogView, queries: readonly string[]): Relation[] {
  const relations: Relation[] = [];
  for (let start = 0; start < queries.length; start += QUERIES_IN_A_UNION) {
    relations.push(view.relation(queries.slice(start, start + QUERIES_IN_A_UNION).join(' UNION ALL ')));
  }
  return relations;
}

export async function queryUnion(view: CatalogView, queries: readonly string[]): Promise<CatalogRow[]> {
  const results: CatalogRow[][] = [];
  for (const relation of unionRelations(view, queries)) results.push(await view.session.rows<CatalogRow>(relation));
  return results.flat();
}

export function asNumber(value: CatalogRow[string]): number | null {
  return value === null || value === undefined ? null : Number(value);
}

export function asText(value: CatalogRow[string]): string | null {
  return value === null || value === undefined ? null : String(value);
}

export function asBoolean(value: CatalogRow[string]): boolean {
  return /^(?:1|t|true)$/i.test(String(value));
}
