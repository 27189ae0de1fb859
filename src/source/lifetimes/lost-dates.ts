import { LakewakeError } from '../../errors/error.js';
import { asNumber, queryRows, type CatalogView } from '../catalog/catalog.js';
import { readReplacedFiles, type DataFile, type DeleteFile } from '../catalog/file-queries.js';
import { readSnapshots } from '../catalog/snapshot-queries.js';
import type { Lake } from '../lake.js';
import type { Snapshot } from '../snapshots.js';
import { displayName, type TableName } from '../tables.js';
import { Timeline } from '../timeline.js';
import type { Survey, SurveyContext, TableSurvey, Wanted } from './survey.js';

// DuckDB 1.5 replaces a data file's delete file with a bare deletion vector of all its deletes, dated at the newest.
// Nothing in the vector shows that. What shows is the replaced file's id, which is then missing from the catalog.

export interface VectorSurvey {
  /** By data file id, the bare vectors that DuckDB 1.5 may have written. */
  mergeableVectors: Map<number, DeleteFile>;
  /** By data file id, the vector that was delivered before such a one replaced it, while cleanup has not removed it. */
  replacedVectors: Map<number, DeleteFile>;
}

/** ducklakepy marks its commits, and never puts deletes of two snapshots in a bare vector. */
const KEEPS_DATES = /ducklakepy:transaction=/;

/** DuckDB 1.5 cannot write to the lake from this file id on. */
async function firstFileOf11({ view, history }: SurveyContext): Promise<number> {
  const [first] = await queryRows(
    view,
    `SELECT data_file_id FROM ${view.table('ducklake_data_file')} WHERE ${history.format.isFileOf11} ORDER BY data_file_id LIMIT 1`,
  );
  return asNumber(first?.data_file_id) ?? Infinity;
}

async function findMergeable(context: SurveyContext, deleteFiles: readonly DeleteFile[]): Promise<DeleteFile[]> {
  const bare = deleteFiles.filter(
    ({ format, partialMax, begin }) => format === 'puffin' && (partialMax ?? begin) === begin,
  );
  const limit = bare.length ? await firstFileOf11(context) : 0;
  const old = bare.filter(({ id }) => id < limit);
  if (old.length === 0) return [];
  const commits = await readSnapshots(context.view, { ids: [...new Set(old.map(({ begin }) => begin))] });
  const sound = new Set(commits.filter(({ extraInfo }) => KEEPS_DATES.test(extraInfo ?? '')).map(({ id }) => id));
  return old.filter(({ begin }) => !sound.has(begin));
}

export async function surveyVectors(
  context: SurveyContext,
  wanted: readonly Wanted[],
  deleteFiles: readonly DeleteFile[],
): Promise<VectorSurvey> {
  const mergeable = await findMergeable(context, deleteFiles);
  const byTable = new Map(wanted.map(({ table, vectorsAtFrom }) => [table.id, vectorsAtFrom]));
  const listed = new Set(deleteFiles.map(({ id }) => id));
  const gone = deleteFiles.flatMap((file) => {
    const id = byTable.get(file.tableId)?.[file.dataFileId];
    return id === undefined || listed.has(id) ? [] : [{ ...file, id, format: 'puffin' as const }];
  });
  const paths = await readReplacedFiles(
    context.view,
    gone.map(({ id }) => id),
  );
  return {
    mergeableVectors: new Map(mergeable.map((vector) => [vector.dataFileId, vector])),
    replacedVectors: new Map(
      gone.flatMap((vector) => {
        const path = paths.get(vector.id);
        return path ? [[vector.dataFileId, { ...vector, path }] as const] : [];
      }),
    ),
  };
}

export function lostDates(table: TableName, vector: DeleteFile): LakewakeError {
  const name = displayName(table);
  return new LakewakeError(
    'DELETION_VECTORS',
    `The deletion vector that snapshot ${vector.begin} wrote for ${name} may hold deletes of earlier snapshots, and does not say which.`,
    { table: name, snapshot: vector.begin },
  );
}

/** The snapshots, after one and up to another, whose deletes from the file would matter if the vector had them. */
function spanAtRisk(
  { from, to }: Survey,
  { deadAtFrom }: TableSurvey,
  [file, vector]: [DataFile, DeleteFile],
  collapse: boolean,
): { after: number; until: number } {
  // The count of dead rows vouches for what lies before the range.
  const after = Math.max(file.begin - 1, from && deadAtFrom ? from.snapshotId : -1);
  if (vector.begin > to.snapshotId) return { after, until: to.snapshotId };
  if (!from || vector.begin <= from.snapshotId) return { after, until: after };
  return { after, until: collapse ? from.snapshotId : vector.begin - 1 };
}

/** The snapshots of a span that wrote a file which the catalog no longer lists. */
async function withMissingFiles(
  view: CatalogView,
  span: { after: number; until: number },
): Promise<{ timeline: Timeline; ids: number[] }> {
  const [start] = await readSnapshots(view, { until: span.after, newestFirst: true, limit: 1 });
  const timeline = new Timeline(start?.id ?? -1, await readSnapshots(view, { after: span.after, until: span.until }));
  const [low, high] = [start?.nextFileId ?? 0, timeline.snapshots.at(-1)?.nextFileId ?? 0];
  const files = await queryRows(
    view,
    ['data_file', 'delete_file']
      .map(
        (kind) =>
          `SELECT ${kind}_id AS id FROM ${view.table(`ducklake_${kind}`)} WHERE ${kind}_id >= ${low} AND ${kind}_id < ${high}`,
      )
      .join(' UNION ALL '),
  );
  const listed = new Map<number, number>();
  for (const writer of files.map(({ id }) => timeline.writerOf(Number(id))))
    listed.set(writer, (listed.get(writer) ?? 0) + 1);
  const written = ({ nextFileId }: Snapshot, index: number): number =>
    nextFileId - (timeline.snapshots[index - 1]?.nextFileId ?? low);
  const short = timeline.snapshots.filter(
    (snapshot, index) => written(snapshot, index) > (listed.get(snapshot.id) ?? 0),
  );
  return { timeline, ids: short.map(({ id }) => id) };
}

/** Throws if a vector may hold a delete that the range needs at its true snapshot. It errs on the side of throwing. */
export async function refuseLostDates(lake: Lake, survey: Survey, { collapse }: { collapse: boolean }): Promise<void> {
  const risks = survey.tables.flatMap((surveyed) =>
    surveyed.files.flatMap((file) => {
      const vector = survey.mergeableVectors.get(file.id);
      const span = vector && spanAtRisk(survey, surveyed, [file, vector], collapse);
      return span && span.after < span.until ? [{ table: surveyed.table, vector, ...span }] : [];
    }),
  );
  if (risks.length === 0) return;
  const after = risks.reduce((least, risk) => Math.min(least, risk.after), Infinity);
  const { timeline, ids } = await lake.catalog.read((view) =>
    withMissingFiles(view, { after, until: survey.to.snapshotId }),
  );
  for (const { table, vector, after, until } of risks) {
    if (ids.some((id) => after < id && id <= until && timeline.mayDelete(id, table.id))) throw lostDates(table, vector);
  }
}
