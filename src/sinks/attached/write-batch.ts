import type { Session } from '../../engine/session.js';
import { Workspace } from '../../engine/workspace.js';
import type { MirrorBatch, MirrorChange } from '../../source/batch.js';
import { nameKey } from '../../source/schema.js';
import type { OnDrop } from '../mirror/dialect.js';
import { MirrorWriter } from '../mirror/mirror-writer.js';
import type { EventCount, SinkContext } from '../sink.js';
import { listComments, writeComments } from './comments.js';
import { TryAgain, type DuckdbDialect } from './dialect.js';
import { Inventory } from './inventory.js';
import { Routines } from './routines.js';

export interface Wrote {
  counts: EventCount[];
  /** False if the mirror was as the batch wants it. */
  isChanged: boolean;
}

/** What differs between a DuckDB file and a lake. */
export interface BatchTarget {
  onDrop: OnDrop;
  takesViews: boolean;
  dialect(workspace: Workspace, inventory: Inventory): DuckdbDialect;
  /** Runs `write` in a transaction, and stores the offset. */
  transaction(write: () => Promise<Wrote>): Promise<EventCount[]>;
}

function involvesNames(change: MirrorChange): boolean {
  return change.kind !== 'delta' || nameKey(change.previous) !== nameKey(change.table);
}

/** Commits a batch to the attached mirror: its tables, and then the comments, views and macros around them. */
export async function writeBatch(
  session: Session,
  batch: MirrorBatch,
  context: SinkContext,
  target: BatchTarget,
): Promise<EventCount[]> {
  const definitions = batch.definitions && { ...batch.definitions, ...(!target.takesViews && { routines: [] }) };
  for (const spoilers = new Map<string, string>(); ;) {
    const [workspace, inventory] = [new Workspace(session, 'temp'), new Inventory(session)];
    if (definitions || batch.changes.some(involvesNames)) await inventory.take();
    const routines = definitions && new Routines(session, inventory, definitions, spoilers);
    await routines?.survey();
    const comments = definitions?.knownComments.size ? await listComments(session) : undefined;
    try {
      const counts = await target.transaction(async () => {
        await routines?.dropOutdated();
        const dialect = target.dialect(workspace, inventory);
        const written = await new MirrorWriter(dialect, batch, context).write(target.onDrop);
        const changes = [
          batch.changes.length > 0,
          await dialect.finish(),
          definitions && comments && (await writeComments(session, inventory, { ...batch, definitions }, comments)),
          await routines?.createMissing(),
        ];
        await workspace.clear();
        return { counts: written, isChanged: changes.includes(true) };
      });
      routines?.warnOfSkipped(context.log);
      return counts;
    } catch (error) {
      await session.cleanUp('USE memory').catch(() => undefined);
      if (!(error instanceof TryAgain)) throw error;
    }
  }
}
