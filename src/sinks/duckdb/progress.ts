import type { Session } from '../../engine/session.js';
import type { MirrorBatch } from '../../source/batch.js';
import { rowsToWrite } from '../mirror/apply-changes.js';
import type { SinkContext } from '../sink.js';

const REPORT_EVERY_MS = 250;

/** A table is written by one statement, so progress within it comes from DuckDB's own estimate. */
export async function withProgress<Result>(
  session: Session,
  batch: MirrorBatch,
  context: SinkContext,
  work: (context: SinkContext) => Promise<Result>,
): Promise<Result> {
  const sizes = batch.changes.flatMap((change) => (change.kind === 'drop' ? [] : rowsToWrite(change)));
  let [tablesDone, rowsDone, reported] = [0, 0, 0];
  const timer = setInterval(() => {
    const share = Math.min(1, Math.max(0, session.connection.progress.percentage / 100));
    reported = Math.max(reported, rowsDone + Math.floor(share * (sizes[tablesDone] ?? 0)));
    context.onProgress(reported);
  }, REPORT_EVERY_MS);
  const onProgress = (rows: number): void => {
    tablesDone++;
    context.onProgress((rowsDone = reported = rows));
  };
  try {
    return await work({ ...context, onProgress });
  } finally {
    clearInterval(timer);
  }
}
