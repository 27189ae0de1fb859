import { codeOf, explain } from '../../errors/error.js';
import { displayName, type TableName } from '../schema.js';

/** Awaits work that reads the files of one table, and names that table if a file is missing, damaged or too large. */
export async function onFilesOf<Result>(table: TableName | undefined, work: Promise<Result>): Promise<Result> {
  try {
    return await work;
  } catch (thrown) {
    if (!table || !['FILE_UNREADABLE', 'FILE_UNSUPPORTED', 'OUT_OF_MEMORY'].includes(codeOf(thrown))) throw thrown;
    const error = explain(thrown);
    error.context.table ??= displayName(table);
    throw error;
  }
}
