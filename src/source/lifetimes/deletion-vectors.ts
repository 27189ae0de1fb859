import type { Session } from '../../engine/session.js';
import type { Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { LakewakeError } from '../../errors/error.js';
import type { DeleteFile, Locate } from '../catalog/file-queries.js';
import { pathLiteral } from '../storage.js';
import type { Vector } from './puffin.js';

/** Few enough to hold in memory, and enough to hide an object store's latency. */
const FILES_AT_ONCE = 64;
/** Positions cross into DuckDB as the text of a list, which is far faster than one call each. */
const POSITIONS_IN_A_ROW = 10_000;

/** The vectors of each file, read through DuckDB, which has the object store's secrets. */
export async function* readVectorFiles(
  session: Session,
  files: readonly DeleteFile[],
  locate: Locate,
): AsyncGenerator<{ file: DeleteFile; path: string; vectors: Vector[] }> {
  // The Roaring library is loaded only by a lake that needs it.
  const { vectorsOf } = await import('./puffin.js');
  for (let start = 0; start < files.length; start += FILES_AT_ONCE) {
    const located = files.slice(start, start + FILES_AT_ONCE).map((file) => ({ file, path: locate(file) }));
    const rows = await session.rows<{ filename: string; content: Uint8Array }>(
      `SELECT filename, content FROM read_blob([${located.map(({ path }) => pathLiteral(path)).join(', ')}])`,
    );
    for (const { file, path } of located) {
      // `read_blob` passes over a missing file without an error.
      const content = rows.find(({ filename }) => filename === path)?.content;
      if (!content) throw new LakewakeError('FILE_UNREADABLE', `The deletion vector ${path} is missing.`);
      yield { file, path, vectors: vectorsOf(Buffer.from(content), path) };
    }
  }
}

/** A relation of `owner`, `begin`, `pos` and `recordedAt`, with each file's positions once, at their first vector. */
export async function storeVectors(
  workspace: Workspace,
  files: readonly DeleteFile[],
  locate: Locate,
): Promise<Relation> {
  const { newPositions } = await import('./puffin.js');
  const { session } = workspace;
  const { table } = await workspace.store(
    'SELECT 0::BIGINT AS owner, 0::BIGINT AS begin, 0::BIGINT AS recordedAt, []::UINTEGER[] AS positions WHERE false',
  );
  await session.append(table.slice(table.lastIndexOf('.') + 1), async (appender) => {
    for await (const { file, path, vectors } of readVectorFiles(session, files, locate)) {
      for (const { snapshotId, positions } of newPositions(vectors, path)) {
        for (let start = 0; start < positions.length; start += POSITIONS_IN_A_ROW) {
          for (const id of [file.dataFileId, file.begin, snapshotId ?? file.begin]) appender.appendBigInt(BigInt(id));
          appender.appendVarchar(`[${positions.subarray(start, start + POSITIONS_IN_A_ROW).join()}]`);
          appender.endRow();
        }
      }
    }
  });
  return `SELECT owner, begin, unnest(positions)::BIGINT AS pos, recordedAt FROM ${table}`;
}
