// To write a table, DuckDB holds four blocks for each column. With its usual blocks, that is 800 MB for 800 columns.
import { chmod, rm, stat } from 'node:fs/promises';
import type { Session } from '../../engine/session.js';
import { literal } from '../../engine/sql.js';
import { MIRROR, moveIntoPlace, refuseLogs } from '../attached/mirror-file.js';

const SMALL_BLOCK_BYTES = 16_384;
const COPY = 'lakewake_small_blocks';

export async function hasSmallBlocks(session: Session): Promise<boolean> {
  const size = `SELECT block_size FROM pragma_database_size() WHERE database_name = '${MIRROR}'`;
  return (await session.count(size)) <= SMALL_BLOCK_BYTES;
}

/** Replaces the mirror, which is attached for reading, by a copy with small blocks. A crash leaves at most a spare file. */
export async function rewriteWithSmallBlocks(session: Session, path: string): Promise<void> {
  refuseLogs(path);
  const spare = `${path}.new`;
  const removeSpare = (): Promise<unknown> =>
    Promise.all([spare, `${spare}.wal`].map((file) => rm(file, { force: true })));
  const [file] = await session.rows<{ version: string }>(
    `SELECT rtrim(tags['storage_version'], '+') AS version FROM duckdb_databases() WHERE database_name = '${MIRROR}'`,
  );
  await removeSpare();
  try {
    await session.run(`ATTACH ${literal(spare)} AS ${COPY}
        (TYPE duckdb, BLOCK_SIZE ${SMALL_BLOCK_BYTES}, STORAGE_VERSION ${literal(file?.version)});
      COPY FROM DATABASE ${MIRROR} TO ${COPY}; CHECKPOINT ${COPY}; DETACH ${COPY}`);
    await chmod(spare, (await stat(path)).mode);
    await moveIntoPlace(spare, path);
  } finally {
    await session.cleanUp(`DETACH DATABASE IF EXISTS ${COPY}`).catch(() => undefined);
    await removeSpare();
  }
}
