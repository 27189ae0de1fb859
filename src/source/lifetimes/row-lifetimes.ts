import { sumBy } from '../../util/grouping.js';
import type { DataFile, DeleteFile, NameMapping } from '../catalog/file-queries.js';
import type { InlinedRows } from '../catalog/inlined-queries.js';
import type { Boundary } from '../position.js';
import type { Column, LakeTable } from '../schema.js';
import type { Timeline } from '../timeline.js';
import type { Death } from './backdating.js';

/** When a data file's rows are born and die. Snapshots inside the range are retained ones. */
export interface FileLife {
  file: DataFile;
  /** Where to read it. */
  path: string;
  mapping: NameMapping[] | undefined;
  hasPlainVariants: boolean;
  births: { born: number; rows: number }[];
  /** Deletes that take effect before the file's end. */
  deaths: Death[];
  /** When the rest of its rows die. */
  end: number;
  /** The id of its deletion vector, if the next one may replace it and lose its date. */
  vectorId: number | undefined;
}

/** The lifetimes of the row versions of one table id that a range touches. It is worked out without reading a row. */
export interface RowLifetimes {
  table: LakeTable;
  /** All the table's columns, wanted or not. A file with no field ids and no mapping is read by position. */
  layout: Column[];
  /** Undefined if the lifetimes is of all the rows that are there at `to`. */
  timeline: Timeline | undefined;
  to: Boundary;
  files: FileLife[];
  inlined: InlinedRows[];
  /** The working table that the files' `deaths` refer to. */
  deathsTable: string | undefined;
  /** False if a file's deletes contradict what was delivered before. */
  consistent: boolean;
  /** The deletion vector that is the likely cause of that. */
  mergedVector?: DeleteFile;
}

export interface Turnover {
  born: number;
  died: number;
}

function deadRowsAt(life: FileLife, snapshotId: number): number {
  return sumBy(life.deaths, ({ at, rows }) => (at <= snapshotId ? rows : 0));
}

/** The rows of a file that no delete names, which die with it. */
export function survivorsOf(life: FileLife): number {
  return life.file.rows - sumBy(life.deaths, ({ rows }) => rows);
}

function* turnoverEntries({ files, inlined, timeline }: RowLifetimes): Generator<[number, keyof Turnover, number]> {
  for (const life of files) {
    for (const { born, rows } of life.births) yield [born, 'born', rows];
    for (const { at, rows } of life.deaths) yield [at, 'died', rows];
    yield [life.end, 'died', survivorsOf(life)];
  }
  for (const { born, died, rows } of inlined.flatMap(({ lifetimes }) => lifetimes)) {
    yield [timeline?.visibleAt(born) ?? born, 'born', rows];
    yield [timeline?.visibleAt(died) ?? died, 'died', rows];
  }
}

/** How many row versions each snapshot of the lifetimes's range gives and takes. */
export function turnoverOf(lifetimes: RowLifetimes): Map<number, Turnover> {
  const turnover = new Map<number, Turnover>();
  for (const [snapshotId, side, rows] of turnoverEntries(lifetimes)) {
    if (rows === 0 || snapshotId <= (lifetimes.timeline?.startId ?? -1) || snapshotId > lifetimes.to.snapshotId)
      continue;
    const entry = turnover.get(snapshotId) ?? { born: 0, died: 0 };
    entry[side] += rows;
    turnover.set(snapshotId, entry);
  }
  return turnover;
}

/** By how many rows the table grows over the range. */
export function growthOf(lifetimes: RowLifetimes): number {
  return sumBy(turnoverOf(lifetimes).values(), ({ born, died }) => born - died);
}

/** Each file's dead rows at the end of the range, given those at its start. */
export function deadRowsAfter(lifetimes: RowLifetimes, before: Record<number, number> = {}): Record<number, number> {
  if (lifetimes.files.length === 0) return before;
  const after = { ...before };
  for (const life of lifetimes.files) {
    const dead = deadRowsAt(life, lifetimes.to.snapshotId);
    if (dead > 0 && life.end > lifetimes.to.snapshotId && life.file.id < lifetimes.to.nextFileId)
      after[life.file.id] = dead;
    else delete after[life.file.id];
  }
  return after;
}

/** Each file's replaceable deletion vector at the end of the range, given those at its start. */
export function vectorsAfter({ files, to }: RowLifetimes, before: Record<number, number> = {}): Record<number, number> {
  const after = { ...before };
  for (const { file, end, vectorId } of files) {
    if (vectorId === undefined || end <= to.snapshotId) delete after[file.id];
    else after[file.id] = vectorId;
  }
  return after;
}

export function plainVariantPaths(files: readonly FileLife[]): string[] {
  return files.filter(({ hasPlainVariants }) => hasPlainVariants).map(({ path }) => path);
}
