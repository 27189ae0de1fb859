import type { Batch } from '../../source/batch.js';
import type { Position } from '../../source/position.js';
import type { Sink, SinkContext } from '../sink.js';
import { explainPostgres } from './explain-postgres.js';
import { ownTables, type OwnTable } from './own-tables.js';
import { Store } from './store.js';
import { takeOver } from './take-over.js';
import { openWorkspace, type Target, type Workspace } from './workspace.js';

/** A connected and fenced sink, before it is a mirror or a change log. */
export interface Opened {
  workspace: Workspace;
  store: Store;
  target: Target;
  position: Position | undefined;
  /** Those that it had then. */
  tables: OwnTable[];
}

/** Connects and fences, then hands over to a mirror or a change log. No raw error of Postgres gets past it. */
export async function openSink<B extends Batch>(
  open: (opened: Opened) => Promise<Omit<Sink<B>, 'close'>>,
  target: Target,
  context: SinkContext,
): Promise<Sink<B>> {
  const explained = (error: unknown): never => {
    throw explainPostgres(error);
  };
  const workspace = await openWorkspace(target, context);
  try {
    const store = new Store(workspace.postgres, context.owner);
    const isEstablished = await store.isEstablished(target.settings);
    if (!isEstablished) await takeOver(workspace);
    const { position, seen } = await store.fence(target.settings, { isEstablished, look: () => ownTables(workspace) });
    const sink = await open({ workspace, store, target, position, tables: seen });
    const { background } = sink;
    return {
      ...sink,
      background: background && {
        accepts: async (table) => (await background.accepts?.(table).catch(explained)) ?? true,
        copy: (batch, turns) => background.copy(batch, turns).catch(explained),
      },
      apply: (batch) => sink.apply(batch).catch(explained),
      idle: (position) =>
        store
          .watch()
          .then(() => sink.idle?.(position))
          .catch(explained),
      flush: async () => sink.flush?.().catch(explained),
      leftovers: async (followed) => (await sink.leftovers?.(followed).catch(explained)) ?? [],
      close: () => workspace.close(),
    };
  } catch (error) {
    await workspace.close();
    return explained(error);
  }
}
