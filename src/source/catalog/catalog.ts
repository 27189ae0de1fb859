import type { Session } from '../../engine/session.js';
import type { Relation } from '../../engine/sql.js';
import { allEnded } from '../../util/batcher.js';
import type { CatalogLocation } from './location.js';

/** A row of the catalog. SQLite and Postgres give every value as text, so read it with the functions below. */
export type CatalogRow = Record<string, string | number | bigint | boolean | null | undefined>;

/** One consistent view of the catalog. Queries are in the catalog's own SQL, so that its indexes serve them. */
export interface CatalogView {
  readonly kind: CatalogLocation['kind'];
  readonly session: Session;
  /** The quoted, qualified name of one of the catalog's tables. */
  table(name: string): string;
  /** Whether queries that are asked together share a round trip. A query's answer is then kept for its repeats. */
  readonly isPipelined?: boolean;
  rows(query: string): Promise<CatalogRow[]>;
  /** A DuckDB relation for a query in the catalog's SQL. It is valid only inside this view. */
  relation(query: string): Promise<Relation>;
  /** A query in the catalog's SQL that lists its tables, as `name`. */
  readonly tableNames: string;
}

/** Access to the database that holds a lake's `ducklake_*` tables, in a way that never fails the lake's writers. */
export interface Catalog {
  readonly kind: CatalogLocation['kind'];
  /** Runs `work` in one read-only transaction. Keep it short, and read no Parquet file in it. */
  read<Result>(work: (view: CatalogView) => Promise<Result>): Promise<Result>;
  /** Like `read`, for `work` whose queries need not see one state of the catalog, if that is cheaper. */
  glance?<Result>(work: (view: CatalogView) => Promise<Result>): Promise<Result>;
  /** The rows of `readHeadRows`. While the catalog is unchanged, it may answer from the last time. */
  pollHead(): Promise<CatalogRow[]>;
  /** What to give the extension after `ducklake:`, so that it too is no harm to the writers, if anything will do. */
  forExtension(): Promise<string | undefined>;
}

/** For a catalog that DuckDB itself queries. */
export function throughDuckdb(
  session: Session,
  relationOf: (query: string) => Relation,
): Pick<CatalogView, 'session' | 'rows' | 'relation'> {
  return {
    session,
    rows: (query) => session.rows<CatalogRow>(relationOf(query)),
    relation: (query) => Promise.resolve(relationOf(query)),
  };
}

/** Runs reads that do not depend on each other: at once where that saves round trips, and else in turn. */
export async function together<Results extends unknown[] | []>(
  view: CatalogView,
  reads: { [Index in keyof Results]: () => Promise<Results[Index]> },
): Promise<Results> {
  if (view.isPipelined) return allEnded(reads.map((read) => read())) as Promise<Results>;
  const results = [];
  for (const read of reads) results.push(await read());
  return results as Results;
}

/** Lets a read of `rows` that is likely to follow travel with the next one. It must leave DuckDB alone. */
export function askEarly(view: CatalogView, read: () => Promise<unknown>): void {
  if (view.isPipelined) read().catch(() => undefined);
}

/** SQLite joins at most 500 queries. */
const QUERIES_IN_A_UNION = 200;

/** Fewer queries that together give the rows of all these. */
export function unions(queries: readonly string[]): string[] {
  return Array.from({ length: Math.ceil(queries.length / QUERIES_IN_A_UNION) }, (_, index) =>
    queries.slice(index * QUERIES_IN_A_UNION, (index + 1) * QUERIES_IN_A_UNION).join(' UNION ALL '),
  );
}

export async function queryUnion(view: CatalogView, queries: readonly string[]): Promise<CatalogRow[]> {
  const reads = unions(queries).map((query) => () => view.rows(query));
  return (await together(view, reads)).flat();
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
