// The lists at the page's side: commits, tables and what a search finds.
import { headerOf, type CommitHeader } from '../read/commits.js';
import type { Reading, Rules } from '../read/reader.js';
import { shownAt } from '../read/rows/contents.js';
import { lineageOf } from '../read/rows/row-events.js';
import { Rules as CompiledRules } from '../shape/rules.js';
import type { TableVersion } from '../source/catalog/schema-history.js';
import { searchAuthors, searchSnapshots } from '../source/catalog/snapshot-search.js';
import { displayName, type Table } from '../source/schema.js';
import { COMMITS_A_PAGE, type Query } from './queries.js';

export interface ListedTable {
  schema: string;
  table: string;
  columns: number;
  key: string[];
}

export interface Hits {
  tables: ListedTable[];
  columns: { schema: string; table: string; column: string }[];
  authors: { author: string; commits: number }[];
  /** Some kind has more hits than are given. */
  more: boolean;
}

const HITS_OF_A_KIND = 12;

function holds(name: string, text: string): boolean {
  return name.toLowerCase().includes(text.toLowerCase());
}

function listed({ schema, name, columns, key }: Table): ListedTable {
  return { schema, table: name, columns: columns.length, key: key.map((column) => column.name) };
}

async function tablesNow({ lake, planner }: Reading, rules: Rules): Promise<Table[]> {
  return planner(rules).tablesAt((await lake.head()).id);
}

export async function listTables(reading: Reading, rules: Rules): Promise<ListedTable[]> {
  return (await tablesNow(reading, rules)).map(listed);
}

/** The selected tables, past or present, whose name holds the text. Only a text with a dot is set against schemas. */
async function tablesNamed(reading: Reading, rules: Rules, text: string): Promise<TableVersion[]> {
  const isHit = (table: Table | TableVersion): boolean =>
    holds(text.includes('.') || table.schema !== 'main' ? displayName(table) : table.name, text);
  const compiled = new CompiledRules(rules);
  const present = await reading.planner(rules).selectedAt((await reading.lake.head()).id);
  const ids = new Set(present.filter(isHit).map(({ id }) => id));
  const { tableVersions } = await reading.lake.historyAtHead();
  return tableVersions.filter(
    (one) => ids.has(one.id) || (isHit(one) && compiled.verdictOn(one).outcome === 'selected'),
  );
}

export async function search(reading: Reading, rules: Rules, text: string): Promise<Hits> {
  const present = await tablesNow(reading, rules);
  const ids = new Set((await tablesNamed(reading, rules, text)).map(({ id }) => id));
  const tables = present.filter(({ id }) => ids.has(id)).map(listed);
  const columns = present
    .flatMap(({ schema, name: table, columns }) => columns.map(({ name: column }) => ({ schema, table, column })))
    .filter(
      (hit) =>
        holds(hit.column, text) ||
        `${hit.schema}.${hit.table}.${hit.column}`.toLowerCase().endsWith(`.${text.toLowerCase()}`),
    )
    .sort((a, b) => a.column.length - b.column.length);
  const authors = await reading.lake.catalog.read((view) => searchAuthors(view, text, HITS_OF_A_KIND + 1));
  return {
    tables: tables.slice(0, HITS_OF_A_KIND),
    columns: columns.slice(0, HITS_OF_A_KIND),
    authors: authors.slice(0, HITS_OF_A_KIND),
    more: [tables, columns, authors].some((hits) => hits.length > HITS_OF_A_KIND),
  };
}

/** Newest first. With `after` they are the oldest that follow it, and `more` tells of newer ones. */
export async function listCommits(
  reading: Reading,
  rules: Rules,
  { q, schema, table, ...filter }: Query<'commits'>,
): Promise<{ commits: CommitHeader[]; more: boolean }> {
  const { lake } = reading;
  let touching: TableVersion[] | undefined;
  if (schema !== undefined && table !== undefined) {
    const shown = await shownAt(reading, rules, { schema, name: table }, [(await lake.head()).id]);
    touching = lineageOf(await lake.historyAtHead(), rules, shown.table);
  }
  const matching = q ? { text: q, tables: await tablesNamed(reading, rules, q) } : undefined;
  const limit = COMMITS_A_PAGE + 1;
  const ids = await lake.catalog.read((view) => searchSnapshots(view, { ...filter, touching, matching, limit }));
  const snapshots = ids.length ? await lake.snapshots({ ids: ids.slice(0, COMMITS_A_PAGE), newestFirst: true }) : [];
  return { commits: snapshots.map(headerOf), more: ids.length > COMMITS_A_PAGE };
}
