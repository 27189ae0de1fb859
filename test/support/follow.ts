import type { Settings, SinkSettings } from '../../src/config/settings.js';
import { Follower, type Delivered, type StepOptions } from '../../src/daemon/follower.js';
import type { Holds } from '../../src/daemon/holds.js';
import type { OffsetStore } from '../../src/offsets/store.js';
import type { SinkDriver } from '../../src/sinks/sink.js';
import type { LakeSettings } from '../../src/source/settings.js';
import type { Logger } from '../../src/util/logger.js';
import { QUACK_TOKEN } from '../services/quack.js';
import { closeAfterTest } from './cleanup.js';

export interface FollowOptions extends Partial<Pick<SinkSettings, 'tables' | 'start' | 'onTableError'>> {
  pipeline?: string;
  sinkName?: string;
  lake?: Partial<LakeSettings>;
  snapshotInLake?: number;
  holds?: Holds;
  offsetStore?: OffsetStore;
  memoryLimitBytes?: number;
  frugality?: number;
}

/** A logger that keeps what it is told. */
export function recordingLogger() {
  const lines: { level: string; message: string; [field: string]: unknown }[] = [];
  const at = (level: string) => (fields: object, message: string) => void lines.push({ ...fields, level, message });
  const log: Logger = { debug: () => {}, info: at('info'), warn: at('warn'), error: at('error'), child: () => log };
  return { log, lines };
}

/** The settings of a pipeline with one sink. */
export function settingsFor(lake: { catalog: string }, driver: SinkDriver, options: FollowOptions = {}): Settings {
  const { tables, start = 'copy', onTableError } = options;
  return {
    name: options.pipeline ?? 'lakewake',
    lake: { catalog: lake.catalog, quack: { token: QUACK_TOKEN }, ...options.lake },
    pollIntervalMs: 20,
    offsets: 'none',
    leaseMs: 15_000,
    memoryLimitBytes: options.memoryLimitBytes ?? 1e9,
    tables,
    sinks: [{ name: options.sinkName ?? 'test', type: 'test', driver, tables, start, onTableError }],
  };
}

/** Opens a sink as the daemon does, without its loop. Nothing is retried. It is closed when the test ends. */
export async function follow(lake: { catalog: string }, driver: SinkDriver, options: FollowOptions = {}) {
  const settings = settingsFor(lake, driver, options);
  const { log, lines } = recordingLogger();
  const { signal } = new AbortController();
  const follower = await Follower.open({
    settings,
    sink: settings.sinks[0],
    log,
    signal,
    holds: options.holds,
    frugality: options.frugality,
    offsetStore: options.offsetStore,
    snapshotInLake: options.snapshotInLake,
  });
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= follower.close());
  closeAfterTest(close);
  return {
    follower,
    logs: lines,
    close,
    /** Steps until there is nothing to do, and returns the batches. */
    async sync(step?: StepOptions) {
      const delivered: Delivered[] = [];
      for (let one; (one = await follower.step(step));) delivered.push(one);
      return delivered;
    },
  };
}

/** Opens a sink, catches up and closes it. */
export async function syncOnce(
  lake: { catalog: string },
  driver: SinkDriver,
  options: FollowOptions & StepOptions = {},
) {
  const following = await follow(lake, driver, options);
  try {
    const delivered = await following.sync(options);
    await following.follower.flush();
    return { delivered, logs: following.logs, position: following.follower.position };
  } finally {
    await following.close();
  }
}
