import { literal, postgresLiteral } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import type { Head, Snapshot } from '../position.js';
import { asText, type CatalogRow, type CatalogView } from './catalog.js';
import { formatOf } from './format.js';

export interface SnapshotFilter {
  /** Exclusive. */
  after?: number;
  /** Inclusive. */
  until?: number;
  /** Only these. It must not be empty. */
  ids?: readonly number[];
  limit?: number;
  newestFirst?: boolean;
  /** In any case. */
  author?: string;
  /** Inclusive. */
  since?: Date;
  /** Exclusive. */
  before?: Date;
}

/** Postgres counts the microseconds itself. Other catalogs spell times in several ways, so DuckDB reads them. */
const POSTGRES_TIME = 'CAST(round(extract(epoch FROM CAST(s.snapshot_time AS timestamptz)) * 1000000) AS BIGINT)';

function columnsIn({ kind }: Pick<CatalogView, 'kind'>): string {
  return `s.snapshot_id, ${kind === 'postgres' ? `${POSTGRES_TIME} AS time_us` : 's.snapshot_time'}, s.schema_version,
    s.next_file_id, c.changes_made, c.author, c.commit_message, c.commit_extra_info`;
}

/** The rows of a query for `columnsIn`, with `time_us`. `clauses` are in SQL that DuckDB and Postgres share. */
async function rowsWithTime(view: CatalogView, query: string, clauses = ''): Promise<CatalogRow[]> {
  if (view.kind === 'postgres') return view.rows(`SELECT * FROM (${query}) s ${clauses}`);
  return view.session.rows<CatalogRow>(`SELECT * FROM (SELECT * EXCLUDE (snapshot_time),
    epoch_us(snapshot_time::TIMESTAMPTZ) AS time_us FROM (${await view.relation(query)})) ${clauses}`);
}

/** Postgres folds case by its locale, which may know only ASCII. */
async function isBy(view: CatalogView, author: string): Promise<string> {
  if (view.kind !== 'postgres') return `lower(author) = lower(${literal(author)})`;
  const all = await view.relation(`SELECT DISTINCT author FROM ${view.table('ducklake_snapshot_changes')}`);
  const spellings = await view.session.rows<{ author: string }>(
    `SELECT author FROM (${all}) WHERE lower(author) = lower(${literal(author)})`,
  );
  return `author IN (${['NULL', ...spellings.map((row) => postgresLiteral(row.author))].join(', ')})`;
}

function toSnapshot(row: CatalogRow): Snapshot {
  return {
    id: Number(row.snapshot_id),
    timeUs: Number(row.time_us),
    schemaVersion: Number(row.schema_version),
    nextFileId: Number(row.next_file_id),
    changesMade: asText(row.changes_made),
    author: asText(row.author),
    message: asText(row.commit_message),
    extraInfo: asText(row.commit_extra_info),
  };
}

/** The newest snapshot, with the format: a writer may migrate the lake at any time. */
export function headQuery(view: Pick<CatalogView, 'kind' | 'table'>): string {
  return `SELECT ${columnsIn(view)},
      (SELECT max(value) FROM ${view.table('ducklake_metadata')} WHERE key = 'version') AS format
    FROM ${view.table('ducklake_snapshot')} s
    LEFT JOIN ${view.table('ducklake_snapshot_changes')} c ON c.snapshot_id = s.snapshot_id
    WHERE s.snapshot_id = (SELECT max(snapshot_id) FROM ${view.table('ducklake_snapshot')})`;
}

export function readHeadRows(view: CatalogView): Promise<CatalogRow[]> {
  return rowsWithTime(view, headQuery(view));
}

export function toHead([row]: CatalogRow[]): Head {
  if (!row) throw new LakewakeError('NOT_A_DUCKLAKE', 'The catalog has no snapshot.');
  return { ...toSnapshot(row), format: formatOf(asText(row.format)).version };
}

export async function readHead(view: CatalogView): Promise<Head> {
  return toHead(await readHeadRows(view));
}

export async function isStandby(view: CatalogView): Promise<boolean> {
  return view.kind === 'postgres' && (await view.rows('SELECT 1 AS standby WHERE pg_is_in_recovery()')).length > 0;
}

/** Call it when the head is before a snapshot that was seen. On a standby, that is lag and no lost history. */
export async function refuseLaggingStandby(view: CatalogView, snapshot: number): Promise<void> {
  if (!(await isStandby(view))) return;
  throw new LakewakeError(
    'CATALOG_UNAVAILABLE',
    `The catalog is a standby that has not yet got snapshot ${snapshot}.`,
    {
      snapshot,
      remedy: 'Let the standby catch up, or list the primary in `lake.catalog` too.',
    },
  );
}

export async function readSnapshots(view: CatalogView, filter: SnapshotFilter): Promise<Snapshot[]> {
  const { after = -1, until = Number.MAX_SAFE_INTEGER, limit, newestFirst, author, since, before } = filter;
  const tests = [
    author !== undefined && (await isBy(view, author)),
    since && `time_us >= ${since.getTime()}000`,
    before && `time_us < ${before.getTime()}000`,
  ].filter(Boolean);
  const order = `${newestFirst ? 'DESC' : 'ASC'} ${limit === undefined ? '' : `LIMIT ${limit}`}`;
  const within = (alias: string): string =>
    `${alias}.snapshot_id > ${after} AND ${alias}.snapshot_id <= ${until}` +
    (filter.ids ? ` AND ${alias}.snapshot_id IN (${filter.ids.join(', ')})` : '');
  const query = `SELECT ${columnsIn(view)} FROM ${view.table('ducklake_snapshot')} s
    LEFT JOIN ${view.table('ducklake_snapshot_changes')} c ON c.snapshot_id = s.snapshot_id AND ${within('c')}
    WHERE ${within('s')} ${tests.length ? '' : `ORDER BY s.snapshot_id ${order}`}`;
  const filtered = `WHERE ${tests.join(' AND ')} ORDER BY snapshot_id::BIGINT ${order}`;
  const rows = await rowsWithTime(view, query, tests.length ? filtered : '');
  return rows.map(toSnapshot).sort((a, b) => (newestFirst ? b.id - a.id : a.id - b.id));
}

export async function readSnapshot(view: CatalogView, id: number): Promise<Snapshot | undefined> {
  return (await readSnapshots(view, { after: id - 1, until: id }))[0];
}

export async function readOldest(view: CatalogView): Promise<Snapshot> {
  return (await readSnapshots(view, { limit: 1 }))[0] ?? readHead(view);
}

/** The lake's own settings, of global scope. */
export async function readOptions(view: CatalogView): Promise<Record<string, string>> {
  const rows = await view.rows(`SELECT * FROM ${view.table('ducklake_metadata')}`);
  return Object.fromEntries(rows.filter((row) => !row.scope).map((row) => [String(row.key), String(row.value)]));
}
