import type { Lake } from '../source/lake.js';
import { FileStore } from './file-store.js';
import { QuackStore } from './quack-store.js';
import type { OffsetStore } from './store.js';

/** It takes an open lake, so that nothing is ever created beside a mistyped catalog. */
export async function openStore({ location, metadataSchema, engine }: Lake): Promise<OffsetStore> {
  const patience = { timeoutMs: engine.timeoutMs, signal: engine.signal };
  if (location.kind === 'quack') return new QuackStore(location, metadataSchema, patience);
  if (location.kind !== 'postgres') return FileStore.open(location.path);
  const { PostgresStore } = await import('./postgres-store.js');
  return new PostgresStore(location.connection, metadataSchema, patience);
}
