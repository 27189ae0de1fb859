import type { Settings } from '../config/settings.js';
import { errorFields, explain } from '../errors/error.js';
import type { Logger } from '../util/logger.js';
import { Mutex } from '../util/mutex.js';

interface Reloading {
  load(): Promise<Settings>;
  /** Resolves once the signal has stopped it. */
  run(settings: Settings, signal: AbortSignal): Promise<void>;
  signal: AbortSignal;
  log: Logger;
}

/**
 * Runs the daemon, and at each SIGHUP runs it anew with the settings as they then are, unless those are wrong. It never
 * goes back to earlier settings, which may exclude less.
 */
export async function runReloading(first: Settings, options: Reloading): Promise<void> {
  const { signal, log } = options;
  const turns = new Mutex();
  let wanted = first;
  let stop = new AbortController();
  const reload = async (): Promise<void> => {
    const settings = await options.load();
    await (await import('../admin/try-settings.js')).trySettings(settings, wanted, signal);
    wanted = settings;
    stop.abort();
  };
  const keepOld = (thrown: unknown): void => {
    const error = explain(thrown);
    if (!signal.aborted) log.error(errorFields(error), `Keeping the old settings. ${error.message}`);
  };
  process.on('SIGHUP', () => void turns.run(reload).catch(keepOld));
  signal.addEventListener('abort', () => stop.abort());

  for (let current: Settings | undefined; current !== wanted && !signal.aborted; stop = new AbortController()) {
    if (current) log.info({}, 'Reloaded the settings');
    await options.run((current = wanted), stop.signal);
  }
}
