import type { Settings, SinkSettings } from '../config/settings.js';
import type { SinkContext } from '../sinks/sink.js';
import { catalogFileOf } from '../source/catalog/location.js';
import type { Lake } from '../source/lake.js';

type Known = Pick<SinkContext, 'log'> & Partial<Omit<SinkContext, 'owner' | 'catalogFile' | 'engine' | 'leaseMs'>>;

/** What a driver's `open`, `check` and `inspect` are told, so that all three see the same lake and owner. */
export function sinkContext(
  { name, leaseMs }: Settings,
  sink: SinkSettings,
  { engine, id, location, paths, encrypted }: Lake,
  { log, signal, ...more }: Known,
): SinkContext {
  return {
    owner: { name, sink: sink.name, lakeId: id },
    catalogFile: catalogFileOf(location),
    source: { dataPath: paths.locate([]), isEncrypted: encrypted },
    engine,
    log,
    signal: signal ?? new AbortController().signal,
    leaseMs,
    holdsTables: sink.onTableError === 'hold',
    snapshotInLake: more.snapshotInLake,
    offsetStore: more.offsetStore,
    onProgress: more.onProgress ?? (() => undefined),
    onAlive: more.onAlive,
    onThrottle: more.onThrottle,
    isRunning: more.isRunning,
  };
}
