import { literal, values, type Relation } from '../../engine/sql.js';
import { groupBy, sumBy } from '../../util/grouping.js';
import type { Death } from '../lifetimes/backdating.js';
import { FEW_POSITIONS } from '../lifetimes/births-and-deaths.js';
import { plainVariantPaths, type FileLife, type RowLifetimes } from '../lifetimes/row-lifetimes.js';
import { fromPrivateLake } from './private-lake.js';
import type { ScratchLake } from './scratch-lake.js';

/** Which rows of a file to read, and the snapshot to give them. */
export interface FileRead {
  life: FileLife;
  /** Only rows that these deletes name, each with its delete's snapshot. */
  only?: Death[];
  /** Not the rows that these deletes name. */
  except?: Death[];
  /** Only rows whose embedded snapshot lies in the range. Without `at`, each with that snapshot. */
  bornInRange?: boolean;
  at?: number;
}

/** Lets the reader skip row groups, which a join alone does not. */
function positionFilter(deaths: readonly Death[]): string {
  if (sumBy(deaths, ({ rows }) => rows) <= FEW_POSITIONS) {
    return `t.file_row_number IN (${[...new Set(deaths.flatMap(({ positions }) => positions ?? []))].join(', ')})`;
  }
  const first = deaths.reduce((least, { firstPosition }) => Math.min(least, firstPosition), Infinity);
  const last = deaths.reduce((most, { lastPosition }) => Math.max(most, lastPosition), 0);
  return `t.file_row_number BETWEEN ${first} AND ${last}`;
}

/** Each `word` of 64 positions has a bit for each dead row, so that millions of deletes still join in memory. */
function positionsOf(lifetimes: RowLifetimes, reads: readonly FileRead[]): Relation {
  const groups = reads.flatMap(({ life, only, except, at }, index) =>
    (only ?? except ?? []).map((death) => [index, life.file.id, death.code, only ? (at ?? death.at) : 0]),
  );
  return `SELECT index, pos >> 6 AS word, snapshot, bit_or(1::UBIGINT << (pos & 63)::UBIGINT) AS bits
    FROM ${lifetimes.deathsTable} JOIN (VALUES ${values(groups)}) g(index, file, code, snapshot) USING (file, code) GROUP BY ALL`;
}

/** One scan of files that are all read in the same way. */
function scan(scratch: ScratchLake, lifetimes: RowLifetimes, reads: FileRead[]): Relation {
  const [{ only, except, bornInRange, at }] = reads as [FileRead];
  const { timeline, table, to } = lifetimes;
  const files = reads.map(({ life }) => life);
  const clauses = [`${scratch.tableOf(lifetimes.layout, files)} t`];
  const tests = bornInRange ? [`t.snapshot_id > ${timeline?.startId ?? -1}`, `t.snapshot_id <= ${to.snapshotId}`] : [];
  // The cast finds a file's index once for each chunk, where a join on its path would compare that for each row.
  const index = `enum_code(CAST(t.filename AS ENUM(${files.map(({ path }) => literal(path)).join(', ')})))::INTEGER`;
  const sameWord = `ON d.word = t.file_row_number >> 6 AND d.index = ${index}`;
  const isDead = '((coalesce(d.bits, 0::UBIGINT) >> (t.file_row_number & 63)::UBIGINT) & 1::UBIGINT) = 1';
  let snapshot = String(at);
  if (only) {
    clauses.push(`JOIN (${positionsOf(lifetimes, reads)}) d ${sameWord}`);
    tests.push(isDead, positionFilter(reads.flatMap((read) => read.only ?? [])));
    snapshot = 'd.snapshot';
  } else if (at === undefined) {
    snapshot = timeline?.visibleAtSql('t.snapshot_id') ?? 't.snapshot_id';
  } else if (reads.some((read) => read.at !== at)) {
    clauses.push(
      `JOIN (VALUES ${values(reads.map((read) => [read.life.path, read.at]))}) f(path, snapshot) ON f.path = t.filename`,
    );
    snapshot = 'f.snapshot';
  }
  if (except?.length) {
    clauses.push(`LEFT JOIN (${positionsOf(lifetimes, reads)}) d ${sameWord}`);
    tests.push(`NOT (${isDead})`);
  }
  return `SELECT (${snapshot})::BIGINT AS _snapshot, t.rowid AS _rowid, concat(t.file_row_number, ' ', t.filename) AS _place,
      ${fromPrivateLake(table.columns, plainVariantPaths(files))}
    FROM ${clauses.join(' ')} ${tests.length ? `WHERE ${tests.join(' AND ')}` : ''}`;
}

/** Relations of `_snapshot`, `_rowid`, `_place` (the position and the file) and `c<id>` that together hold the rows. */
export function readFiles(scratch: ScratchLake, lifetimes: RowLifetimes, reads: readonly FileRead[]): Relation[] {
  // Rows are told apart by their file's path, and one file can be added to a table twice.
  const timesSeen = new Map<string, number>();
  const manners = groupBy(reads, ({ life, only, except, bornInRange, at }) => {
    const manner = [!!only, !!except?.length, !!bornInRange, at === undefined].join();
    const repeat = timesSeen.get(manner + life.path) ?? 0;
    timesSeen.set(manner + life.path, repeat + 1);
    return manner + repeat;
  });
  return [...manners.values()].map((group) => scan(scratch, lifetimes, group));
}
