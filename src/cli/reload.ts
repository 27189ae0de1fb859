import { requireSinks, type Settings } from '../config/settings.js';
import { withLakeView } from '../control/lake-view.js';
import { errorFields, explain } from '../errors/error.js';
import { plannerFor } from '../shape/selection.js';
import { silentLogger, type Logger } from '../util/logger.js';
import { Mutex } from '../util/mutex.js';

interface Reloading {
  load(): Promise<Settings>;
  /** Resolves once the signal has stopped it. */
  run(settings: Settings, signal: AbortSignal): Promise<void>;
  signal: AbortSignal;
  log: Logger;
}

/** Throws unless the lake can be read with these settings, and each sink's rules fit it. */
async function tryOnLake(settings: Settings, signal: AbortSignal): Promise<void> {
  requireSinks(settings);
  const options = { log: silentLogger, signal };
  await withLakeView(settings, options, async (view) => {
    for (const { tables } of settings.sinks) {
      // A key that the lake has since dropped is a matter for that sink alone.
      await view.read(async (lake) =>
        plannerFor(lake, tables, { ...options, lenient: true }).tablesAt((await lake.head()).id),
      );
    }
  });
}

/** Runs the daemon, and at each SIGHUP runs it anew with the settings as they then are, unless those are wrong. */
export async function runReloading(first: Settings, options: Reloading): Promise<void> {
  const { signal, log } = options;
  const turns = new Mutex();
  let [current, wanted] = [first, first];
  let previous: Settings | undefined;
  let stop = new AbortController();
  const keepOld = (thrown: unknown): void => {
    const error = explain(thrown);
    if (!signal.aborted) log.error(errorFields(error), `Keeping the old settings. ${error.message}`);
  };
  const reload = async (): Promise<void> => {
    const settings = await options.load();
    await tryOnLake(settings, signal);
    wanted = settings;
    stop.abort();
  };
  process.on('SIGHUP', () => void turns.run(reload).catch(keepOld));
  signal.addEventListener('abort', () => stop.abort());

  while (!signal.aborted) {
    try {
      await options.run(current, stop.signal);
      if (wanted === current) return;
    } catch (error) {
      // Some faults of new settings show only when they are used, as a port that is taken does.
      const { policy, code } = explain(error);
      if (!previous || (policy !== 'usage' && code !== 'LISTEN_FAILED')) throw error;
      keepOld(error);
      [current, wanted, previous] = [previous, previous, undefined];
    }
    if (wanted !== current) {
      [previous, current] = [current, wanted];
      log.info({}, 'Reloaded the settings');
    }
    stop = new AbortController();
  }
}
