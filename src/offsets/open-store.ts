import { parseCatalog } from '../source/catalog/location.js';
import type { Lake } from '../source/lake.js';
import { currentLake } from '../source/settings.js';
import { FileStore } from './file-store.js';
import { QuackStore } from './quack-store.js';
import type { OffsetStore } from './store.js';

/** It takes an open lake, so that nothing is ever created beside a mistyped catalog. */
export async function openStore({ location, metadataSchema, engine, settings }: Lake): Promise<OffsetStore> {
  const patience = { timeoutMs: engine.timeoutMs, signal: engine.signal };
  // The store outlives the lake, and the credentials that opened it.
  const anew = <Location>(first: Location): Location =>
    settings.current ? (parseCatalog(currentLake(settings)) as Location) : first;
  if (location.kind === 'quack') return new QuackStore(() => anew(location), metadataSchema, patience);
  if (location.kind !== 'postgres') return FileStore.open(location.path);
  const { PostgresStore } = await import('./postgres-store.js');
  return new PostgresStore(() => anew(location).connection, metadataSchema, patience);
}
