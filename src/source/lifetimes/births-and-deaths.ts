import { unionAll, values, type Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { groupBy } from '../../util/grouping.js';
import type { DataFile, DeleteFile, Locate, StoredFile } from '../catalog/file-queries.js';
import { decryptionOption, pathLiteral } from '../storage.js';
import { storeVectors } from './deletion-vectors.js';

/** The rows of one data file whose deletes carry one date. */
export interface DeleteGroup {
  recordedAt: number;
  /** False if the date may be the start of a transaction and not its commit. */
  exact: boolean;
  rows: number;
  /** Names the group in the table of deaths. */
  code: number;
  firstPosition: number;
  lastPosition: number;
  /** All of them, if they are few. */
  positions: number[] | undefined;
}

const SNAPSHOT_COLUMN = '_ducklake_internal_snapshot_id';
export const FEW_POSITIONS = 200;

/** Reads DuckLake's own columns from files: `owner` and `begin` as given for each, `pos`, and `recordedAt` if embedded. */
export function readInternal<File extends StoredFile>(
  files: readonly File[],
  locate: Locate,
  ownerOf: (file: File) => number,
  pos: string,
): Relation {
  // `union_by_name` crashes DuckDB on encrypted files, so each of those is a scan of its own.
  const scans = [...groupBy(files, (file) => file.encryptionKey && locate(file)).values()].map((group) => {
    const key = group[0]?.encryptionKey;
    const paths = [...new Set(group.map(locate))].map(pathLiteral);
    const option = key ? decryptionOption(key) : 'union_by_name = true';
    // The empty branch gives the date's column to files that lack it.
    return `SELECT _lakewake_file, ${pos} AS pos, ${SNAPSHOT_COLUMN} AS recordedAt FROM (
      SELECT * FROM read_parquet([${paths.join(', ')}], filename = '_lakewake_file', hive_partitioning = false, ${option})
      UNION ALL BY NAME SELECT NULL::BIGINT AS ${SNAPSHOT_COLUMN} WHERE false)`;
  });
  return `SELECT coalesce(f.owner, error('A Parquet file was read under an unexpected name: ' || _lakewake_file)) AS owner, f.begin, pos, recordedAt
    FROM (${unionAll(scans)})
    LEFT JOIN (VALUES ${values(files.map((file) => [locate(file), ownerOf(file), file.begin]))}) f(path, owner, begin) ON f.path = _lakewake_file`;
}

/** How many rows of each compacted file were born in each snapshot. By file id. */
export async function readBirths(
  workspace: Workspace,
  files: readonly DataFile[],
  locate: Locate,
): Promise<Map<number, { born: number; rows: number }[]>> {
  if (files.length === 0) return new Map();
  const rows = await workspace.session.rows<{ owner: number; born: bigint; n: bigint }>(
    `SELECT owner, coalesce(recordedAt, begin) AS born, count(*) AS n FROM (${readInternal(files, locate, (file) => file.id, 'NULL')}) GROUP BY ALL`,
  );
  const byFile = groupBy(rows, ({ owner }) => Number(owner));
  return new Map(
    [...byFile].map(([id, groups]) => [id, groups.map(({ born, n }) => ({ born: Number(born), rows: Number(n) }))]),
  );
}

/** Relations that together hold the delete files' positions: `owner` is the data file's id, the rest as in `readInternal`. */
export async function readDeletes(
  workspace: Workspace,
  files: readonly DeleteFile[],
  locate: Locate,
): Promise<Relation[]> {
  const { parquet, puffin } = Object.fromEntries(groupBy(files, ({ format }) => format));
  return [
    ...(parquet ? [readInternal(parquet, locate, (file) => file.dataFileId, 'pos')] : []),
    ...(puffin ? [await storeVectors(workspace, puffin, locate)] : []),
  ];
}

export interface Deaths {
  /** A working table of `file`, `pos` and `code`, with each deleted position once, at its earliest date. */
  table: string;
  /** By data file id, oldest date first. */
  groups: Map<number, DeleteGroup[]>;
}

/** Gathers the deletes of some data files, from delete files and from inlined deletes. */
export async function readDeaths(
  workspace: Workspace,
  sources: { deleteFiles: readonly DeleteFile[]; inlined: Relation | undefined; locate: Locate },
): Promise<Deaths | undefined> {
  // A code is twice the date, plus one if that is not exact. So the least code is the earliest and surest death.
  const relations = sources.inlined ? [`SELECT file, pos, recordedAt * 2 AS code FROM (${sources.inlined})`] : [];
  for (const deletes of await readDeletes(workspace, sources.deleteFiles, sources.locate)) {
    relations.push(`SELECT owner::BIGINT AS file, pos, coalesce(recordedAt, begin)::BIGINT * 2 + coalesce(recordedAt <> begin, false)::INT AS code
      FROM (${deletes})`);
  }
  if (relations.length === 0) return undefined;
  const { table } = await workspace.store(
    `SELECT file, pos, min(code) AS code FROM (${unionAll(relations)}) GROUP BY ALL`,
  );
  const rows = await workspace.session.rows<{
    file: bigint;
    code: bigint;
    n: bigint;
    first: bigint;
    last: bigint;
    few: bigint[] | null;
  }>(
    `SELECT file, code, count(*) AS n, min(pos) AS first, max(pos) AS last,
      CASE WHEN count(*) <= ${FEW_POSITIONS} THEN min(pos, ${FEW_POSITIONS}) END AS few
    FROM ${table} GROUP BY file, code ORDER BY code`,
  );
  const toGroup = (row: (typeof rows)[number]): DeleteGroup => ({
    recordedAt: Number(row.code / 2n),
    exact: row.code % 2n === 0n,
    rows: Number(row.n),
    code: Number(row.code),
    firstPosition: Number(row.first),
    lastPosition: Number(row.last),
    positions: row.few?.map(Number),
  });
  return {
    table,
    groups: new Map([...groupBy(rows, ({ file }) => Number(file))].map(([id, groups]) => [id, groups.map(toGroup)])),
  };
}
