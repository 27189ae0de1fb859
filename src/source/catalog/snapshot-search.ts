import { literal } from '../../engine/sql.js';
import type { CatalogView } from './catalog.js';
import type { TableVersion } from './schema-history.js';

export interface SnapshotSearch {
  /** Exclusive. With it the oldest matches are given, and otherwise the newest. */
  after?: number;
  /** Inclusive. */
  until?: number;
  limit?: number;
  /** In any case. */
  author?: string;
  /** Only snapshots that may have changed one of these tables. */
  touching?: readonly TableVersion[];
  /** Only snapshots that have this id, or the text in their author or message, or may have changed one of the tables. */
  matching?: { text: string; tables: readonly TableVersion[] };
}

/** How many snapshots are retained. Any expiry shows in it, also one between the oldest and the head. */
export async function countSnapshots(view: CatalogView): Promise<number> {
  const [row] = await view.rows(`SELECT count(*) AS retained FROM ${view.table('ducklake_snapshot')}`);
  return Number(row?.retained);
}

async function snapshotsIn(view: CatalogView): Promise<string> {
  return `SELECT snapshot_id::BIGINT AS id, changes_made, author, commit_message, commit_extra_info
    FROM (${await view.relation(`SELECT s.snapshot_id, c.changes_made, c.author, c.commit_message, c.commit_extra_info
      FROM ${view.table('ducklake_snapshot')} s
      LEFT JOIN ${view.table('ducklake_snapshot_changes')} c ON c.snapshot_id = s.snapshot_id`)})`;
}

function holds(column: string, text: string): string {
  return `contains(lower(${column}), lower(${literal(text)}))`;
}

/** A snapshot that follows expired ones may have changed any table. */
function touches(tables: readonly TableVersion[]): string {
  if (!tables.length) return 'false';
  const ids = [...new Set(tables.map(({ id }) => id))];
  const edges = tables.flatMap(({ begin, end }) => [begin, end]).filter(Number.isFinite);
  return `(changes_made IS NULL OR regexp_matches(changes_made, ':(${ids.join('|')})(,|$)') OR id IN (${edges.join(', ')}) OR previous < id - 1)`;
}

/** The ids of the snapshots that meet every condition. */
export async function searchSnapshots(view: CatalogView, search: SnapshotSearch): Promise<number[]> {
  const { after, until, limit, author, touching, matching } = search;
  const tests = [
    after !== undefined && `id > ${after}`,
    until !== undefined && `id <= ${until}`,
    author !== undefined && `lower(author) = lower(${literal(author)})`,
    touching && touches(touching),
    matching &&
      `(${[
        ...['author', 'commit_message', 'commit_extra_info'].map((column) => holds(column, matching.text)),
        `id::VARCHAR = ${literal(matching.text.replace(/^#/, ''))}`,
        touches(matching.tables),
      ].join(' OR ')})`,
  ].filter(Boolean);
  const rows = await view.session.rows<{ id: bigint }>(
    `SELECT id FROM (SELECT *, lag(id) OVER (ORDER BY id) AS previous FROM (${await snapshotsIn(view)}))
     WHERE ${['true', ...tests].join(' AND ')} ORDER BY id ${after === undefined ? 'DESC' : 'ASC'} LIMIT ${limit ?? 'ALL'}`,
  );
  return rows.map(({ id }) => Number(id));
}

/** The authors whose name holds the text, the busiest first. */
export async function searchAuthors(
  view: CatalogView,
  text: string,
  limit: number,
): Promise<{ author: string; commits: number }[]> {
  const rows = await view.session.rows<{ author: string; commits: bigint }>(
    `SELECT min(author) AS author, count(*) AS commits FROM (${await snapshotsIn(view)}) s WHERE ${holds('s.author', text)}
     GROUP BY lower(s.author) ORDER BY commits DESC, 1 LIMIT ${limit}`,
  );
  return rows.map(({ author, commits }) => ({ author, commits: Number(commits) }));
}
