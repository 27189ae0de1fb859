import { literal, type Relation } from '../../engine/sql.js';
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

const COLUMNS = `s.snapshot_id, s.snapshot_time, s.schema_version, s.next_file_id,
  c.changes_made, c.author, c.commit_message, c.commit_extra_info`;

function withTime(relation: Relation): Relation {
  return `SELECT * EXCLUDE (snapshot_time), epoch_us(snapshot_time::TIMESTAMPTZ) AS time_us FROM (${relation})`;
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
export function headQuery(view: CatalogView): Relation {
  const newest = `(SELECT max(snapshot_id) FROM ${view.table('ducklake_snapshot')})`;
  return withTime(
    view.relation(`SELECT ${COLUMNS},
        (SELECT max(value) FROM ${view.table('ducklake_metadata')} WHERE key = 'version') AS format
      FROM ${view.table('ducklake_snapshot')} s
      LEFT JOIN ${view.table('ducklake_snapshot_changes')} c ON c.snapshot_id = s.snapshot_id
      WHERE s.snapshot_id = ${newest}`),
  );
}

export function toHead([row]: CatalogRow[]): Head {
  if (!row) throw new LakewakeError('NOT_A_DUCKLAKE', 'The catalog has no snapshot.');
  return { ...toSnapshot(row), format: formatOf(asText(row.format)).version };
}

export async function readHead(view: CatalogView): Promise<Head> {
  return toHead(await view.session.rows<CatalogRow>(headQuery(view)));
}

/** Call it when the head is before a snapshot that was seen. On a standby, that is lag and no lost history. */
export async function refuseLaggingStandby(view: CatalogView, snapshot: number): Promise<void> {
  if (view.kind !== 'postgres') return;
  if (!(await view.session.count(view.relation('SELECT pg_is_in_recovery()::int')))) return;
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
  // Catalogs spell times in several ways, so DuckDB compares them.
  const tests = [
    author !== undefined && `lower(author) = lower(${literal(author)})`,
    since && `time_us >= ${since.getTime()}000`,
    before && `time_us < ${before.getTime()}000`,
  ].filter(Boolean);
  const order = `${newestFirst ? 'DESC' : 'ASC'} ${limit === undefined ? '' : `LIMIT ${limit}`}`;
  const within = (alias: string): string =>
    `${alias}.snapshot_id > ${after} AND ${alias}.snapshot_id <= ${until}` +
    (filter.ids ? ` AND ${alias}.snapshot_id IN (${filter.ids.join(', ')})` : '');
  const relation = view.relation(`SELECT ${COLUMNS} FROM ${view.table('ducklake_snapshot')} s
    LEFT JOIN ${view.table('ducklake_snapshot_changes')} c ON c.snapshot_id = s.snapshot_id AND ${within('c')}
    WHERE ${within('s')} ${tests.length ? '' : `ORDER BY s.snapshot_id ${order}`}`);
  const filtered = `SELECT * FROM (${withTime(relation)}) WHERE ${tests.join(' AND ')} ORDER BY snapshot_id::BIGINT ${order}`;
  const rows = await view.session.rows<CatalogRow>(tests.length ? filtered : withTime(relation));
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
  const rows = await view.session.rows<CatalogRow>(view.relation(`SELECT * FROM ${view.table('ducklake_metadata')}`));
  return Object.fromEntries(rows.filter((row) => !row.scope).map((row) => [String(row.key), String(row.value)]));
}
