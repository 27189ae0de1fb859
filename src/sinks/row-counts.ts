import { LakewakeError } from '../errors/error.js';
import { displayName, type TableName } from '../source/schema.js';
import type { SinkContext } from './sink.js';

const REPORT_EVERY_MS = 250;

/** Throws unless a sink got as many rows as were planned. */
export function requirePlannedRows(table: TableName, rows: number, planned: number): void {
  if (rows === planned) return;
  const message = `The files of ${displayName(table)} gave ${rows} rows where the catalog lists ${planned}.`;
  throw new LakewakeError('FILE_UNREADABLE', message, { table: displayName(table) });
}

/** Reports progress through `rows` that a database writes in one go, and of which it tells only a share. */
export async function withProgress<Result>(
  context: SinkContext,
  { rowsDone, rows, shareDone }: { rowsDone: number; rows: number; shareDone: () => number },
  work: () => Promise<Result>,
): Promise<Result> {
  let reported = 0;
  const timer = setInterval(() => {
    const written = Math.floor(rows * Math.min(1, shareDone()));
    if (written > reported) context.onProgress(rowsDone + (reported = written));
  }, REPORT_EVERY_MS);
  const result = await work().finally(() => clearInterval(timer));
  context.onProgress(rowsDone + rows);
  return result;
}
