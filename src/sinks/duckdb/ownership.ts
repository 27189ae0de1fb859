import { statSync } from 'node:fs';
import type { Session } from '../../engine/session.js';
import { literal } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import type { Position } from '../../source/position.js';
import type { SinkContext } from '../sink.js';
import { FORMER_SINKS, OFFSETS, readPosition } from './bookkeeping.js';
import { MIRROR } from './mirror-file.js';

export function refuseCatalog(path: string, catalogFile: string | undefined): void {
  const [mirror, catalog] = [path, catalogFile].map((file) => file && statSync(file, { throwIfNoEntry: false }));
  if (!mirror || !catalog || mirror.ino !== catalog.ino || mirror.dev !== catalog.dev) return;
  throw new LakewakeError('SETTINGS_INVALID', `${path} is the lake's own catalog, and cannot be its mirror.`, {
    remedy: 'Choose another path.',
  });
}

/** Whether the attached file has a table of that name, in any schema. */
async function hasTable(session: Session, name: string): Promise<boolean> {
  const found = `SELECT count(*) FROM duckdb_tables() WHERE database_name = '${MIRROR}' AND table_name = '${name}'`;
  return (await session.count(found)) > 0;
}

/**
 * The mirror's position, if this sink may write the file. A sink may be renamed, and so takes over from one that is
 * not running. The old name cannot take the file back, or two sinks could pass one offset between them.
 */
export async function readOwnPosition(session: Session, context: SinkContext): Promise<Position | undefined> {
  const { owner } = context;
  const position = await readPosition(session, owner);
  if (!position) {
    if (!(await hasTable(session, 'ducklake_snapshot'))) return undefined;
    const remedy = 'Choose another path for the mirror.';
    throw new LakewakeError('SINK_FOREIGN', `The file of sink ${owner.sink} is the catalog of a DuckLake.`, { remedy });
  }
  const [{ sink } = owner] = await session.rows<{ sink: string }>(`SELECT sink FROM ${OFFSETS}`);
  if (sink === owner.sink) return position;
  const gaveItUp =
    (await hasTable(session, 'former_sinks')) &&
    (await session.count(`SELECT count(*) FROM ${FORMER_SINKS} WHERE sink = ${literal(owner.sink)}`));
  if (!gaveItUp && !(await context.isRunning?.(sink))) return position;
  throw new LakewakeError('SINK_FOREIGN', `The file of sink ${owner.sink} is the mirror of sink ${sink}.`, {
    remedy: `Give each sink a file of its own. If the two are one, use the settings that name it ${sink}.`,
  });
}
