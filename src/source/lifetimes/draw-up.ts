import type { Workspace } from '../../engine/workspace.js';
import type { DataFile, DeleteFile } from '../catalog/file-queries.js';
import type { SchemaHistory } from '../catalog/schema-history.js';
import type { Lake } from '../lake.js';
import { withNanoseconds } from '../rows/nanosecond-files.js';
import { fileExists } from '../storage.js';
import type { Timeline } from '../timeline.js';
import { dateDeaths, type DatingContext } from './backdating.js';
import type { FileLife, Ledger } from './ledger.js';
import { refuseLostDates } from './lost-dates.js';
import { PastSnapshots } from './past-snapshots.js';
import { readBirths, readDeaths, type Locate, type StampGroup } from './stamps.js';
import type { Survey, TableSurvey } from './survey.js';

export interface LedgerContext {
  lake: Lake;
  history: SchemaHistory;
  workspace: Workspace;
}

export function locator(lake: Lake, history: SchemaHistory): Locate {
  return (file) => lake.paths.locate([...history.pathsOf(file.tableId), file.path]);
}

/** Whether a compacted file has rows born on both sides of a boundary, or in a range where it matters when. */
function needsBirths(file: DataFile, { from, to }: Survey): boolean {
  return file.partialMax !== null && file.partialMax > (from ?? to).snapshotId;
}

/** The one delete file that alone says how many of a file's rows are dead, where rows are only counted. */
function countedDeleteFile(file: DataFile, survey: Survey, { table }: TableSurvey): DeleteFile | undefined {
  if (survey.from || table.columns.length || survey.inlinedDeletes?.files.has(file.id)) return undefined;
  const [only, another] = survey.deleteFiles.get(file.id) ?? [];
  return only && !another && only.id < survey.to.nextFileId ? only : undefined;
}

function asGroup({ begin, rows }: DeleteFile): StampGroup {
  return { stamp: begin, exact: true, rows, code: -1, firstPosition: 0, lastPosition: 0, positions: undefined };
}

function deleteFilesToRead(survey: Survey): DeleteFile[] {
  return survey.tables.flatMap((surveyed) =>
    surveyed.files.flatMap((file) =>
      countedDeleteFile(file, survey, surveyed) ? [] : (survey.deleteFiles.get(file.id) ?? []),
    ),
  );
}

/**
 * The replaced delete files that are still stored, by data file id. Cleanup removes a file before its entry, and a
 * transaction that deletes from a file twice lists the path of its own first try, which it has removed.
 */
async function storedReplacedFiles(lake: Lake, survey: Survey): Promise<Map<number, DeleteFile>> {
  const stored = new Map<number, DeleteFile>();
  for (const [dataFileId, file] of survey.replaced) {
    // Its path does not start at its table's, and it was delivered whole by the range's start.
    const path = lake.paths.locate([file.path]);
    if (await fileExists(lake.session, path))
      stored.set(dataFileId, { ...file, begin: survey.from?.snapshotId ?? 0, path: { path, isRelative: false } });
  }
  return stored;
}

/**
 * Works out a ledger for each surveyed table, by table id. It reads delete files, and no cell of a data file. With
 * `collapse`, only the two ends of the range need be right.
 */
export async function drawUpLedgers(
  context: LedgerContext,
  survey: Survey,
  { timeline, collapse = true }: { timeline?: Timeline; collapse?: boolean } = {},
): Promise<Map<number, Ledger>> {
  const { lake, history, workspace } = context;
  const { from, to, inlinedDeletes } = survey;
  const locate = locator(lake, history);
  const files = survey.tables.flatMap((table) => table.files);
  // DuckDB's own cipher can read, but only OpenSSL's, which comes with httpfs, is fast.
  if (files.some(({ encryptionKey }) => encryptionKey)) await lake.engine.load('httpfs');
  const births = await readBirths(
    workspace,
    files.filter((file) => needsBirths(file, survey)),
    locate,
  );
  const inlinedFor = files.filter(({ id }) => inlinedDeletes?.files.has(id)).map(({ id }) => id);
  const replaced = await storedReplacedFiles(lake, survey);
  const deaths = await readDeaths(workspace, {
    deleteFiles: [...deleteFilesToRead(survey), ...replaced.values()],
    inlined: inlinedFor.length
      ? `SELECT * FROM ${inlinedDeletes?.table} WHERE file IN (${inlinedFor.join(', ')})`
      : undefined,
    locate,
  });
  await refuseLostDates(lake, survey, { stamps: deaths?.groups, collapse });
  const visibleAt = (snapshotId: number): number => timeline?.visibleAt(snapshotId) ?? snapshotId;

  const past = new PastSnapshots(lake);
  const ledgers = new Map<number, Ledger>();
  for (const surveyed of survey.tables) {
    const { table, inlined, deadAtFrom, deadAtTo } = surveyed;
    const layout = table.columns.length && surveyed.files.length ? history.columnsAt(table.id, to.snapshotId) : [];
    const ledger: Ledger = {
      table,
      layout,
      timeline,
      to,
      files: [],
      inlined,
      deathsTable: deaths?.table,
      consistent: true,
    };
    for (const file of surveyed.files) {
      const counted = countedDeleteFile(file, survey, surveyed);
      const dating: DatingContext = {
        from: from && { ...from, deadRows: deadAtFrom && (deadAtFrom[file.id] ?? 0) },
        to: { ...to, deadRows: deadAtTo && (deadAtTo[file.id] ?? 0) },
        timeline,
        past,
      };
      const groups = counted ? [asGroup(counted)] : (deaths?.groups.get(file.id) ?? []);
      const dated = await dateDeaths(file, { groups, deleteFiles: survey.deleteFiles.get(file.id) ?? [] }, dating);
      const vector = survey.mayBeMerged.get(file.id);
      if (!dated) ledger.consistent = false;
      if (!dated && vector) ledger.mergedVector = vector;
      const end = visibleAt(file.end);
      const mapping = survey.mappings.get(file.mappingId ?? -1);
      const life: FileLife = {
        file,
        path: await withNanoseconds(context, { ...file, path: locate(file), mapping }, table.columns),
        mapping,
        births: (births.get(file.id) ?? [{ born: file.begin, rows: file.rows }]).map(({ born, rows }) => ({
          born: visibleAt(born),
          rows,
        })),
        deaths: (dated ?? []).filter(({ at }) => at < end),
        end,
        vectorId: (vector && vector.id < to.nextFileId ? vector : replaced.get(file.id))?.id,
      };
      ledger.files.push(life);
    }
    ledgers.set(table.id, ledger);
  }
  return ledgers;
}

export function ledgerOf(ledgers: Map<number, Ledger>, table: { id: number }): Ledger {
  const ledger = ledgers.get(table.id);
  if (!ledger) throw new Error(`Table ${table.id} was not surveyed.`);
  return ledger;
}
