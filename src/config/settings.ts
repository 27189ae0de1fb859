import { LakewakeError } from '../errors/error.js';
import type { Before } from '../events/before.js';
import type { TableRule } from '../shape/rules.js';
import type { SinkDriver } from '../sinks/sink.js';
import type { LakeSettings } from '../source/settings.js';

/** Where a sink with no offset begins: with a copy of the head, at the oldest snapshot, or at the head with no copy. */
export type Start = 'copy' | 'earliest' | 'latest';

/** One sink, with the pipeline's defaults filled in. */
export interface SinkSettings {
  name: string;
  /** Its name in the registry, or one of the library user's choosing. */
  type: string;
  driver: SinkDriver;
  /** Undefined selects every table. */
  tables: TableRule[] | undefined;
  start: Start;
  /** Whether a table that cannot be delivered stops the sink, which is the default, or is held. */
  onTableError?: 'stop' | 'hold';
  /** For a stream. The default is `full`. */
  before?: Before;
  /** For a DuckDB mirror: how long it may be away before expiry stops waiting for it. The default is 7 days. */
  abandonAfterMs?: number;
  /** For a stream: what to do when a column is added with a default. The default is `warn`. */
  onNewDefault?: 'warn' | 'resync';
  /** For a mirror: wait until the lake has been quiet for `quietMs`, but no longer than `maxMs`. */
  settle?: { quietMs: number; maxMs: number };
}

/** A pipeline's settings, checked and with defaults filled in. */
export interface Settings {
  name: string;
  lake: LakeSettings;
  pollIntervalMs: number;
  offsets: 'lake' | 'none';
  leaseMs: number;
  /** Shared by all the sinks of the process. */
  memoryLimitBytes: number;
  tables: TableRule[] | undefined;
  sinks: SinkSettings[];
  http?: { host: string; port: number; stuckAfterMs?: number };
}

export function requireSinks(settings: Settings): void {
  if (settings.sinks.length) return;
  throw new LakewakeError('SETTINGS_INVALID', 'The settings have no sink.', {
    remedy: 'Add one under `sinks:`, or give `--to`.',
  });
}
