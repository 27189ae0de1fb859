import { requireSinks, type Settings } from '../config/settings.js';
import { withLakeView } from '../control/lake-view.js';
import { sinkContext } from '../control/sink-context.js';
import { startProbeServer } from '../daemon/probes.js';
import { explain, LakewakeError } from '../errors/error.js';
import { plannerFor } from '../shape/selection.js';
import { failure, type Finding } from '../sinks/findings.js';
import type { Lake } from '../source/lake.js';
import { silentLogger } from '../util/logger.js';

/** What keeps a sink from being reached and written, whatever its tables. */
async function problemsOf(settings: Settings, name: string, lake: Lake, signal: AbortSignal): Promise<Finding[]> {
  const sink = settings.sinks.find((one) => one.name === name);
  const findings = await sink?.driver
    .check?.(sinkContext(settings, sink, lake, { log: silentLogger, signal }), [])
    .catch((error: unknown) => [failure(explain(error))]);
  return findings?.filter(({ level }) => level === 'error') ?? [];
}

/** Throws if a daemon that runs on `current` would be worse off with `next`. It changes nothing, and fences nobody. */
export async function trySettings(next: Settings, current: Settings, signal: AbortSignal): Promise<void> {
  requireSinks(next);
  if (next.http && next.http.port !== current.http?.port) await (await startProbeServer(next.http, {})).close();
  const options = { log: silentLogger, signal };
  await withLakeView(next, options, async (view) => {
    await (await view.store()).list();
    await view.read(async (lake) => {
      for (const { name, tables } of next.sinks) {
        // A key that the lake has since dropped is a matter for that sink alone.
        await plannerFor(lake, tables, { ...options, lenient: true }).tablesAt((await lake.head()).id);
        const problems = await problemsOf(next, name, lake, signal);
        // A sink that is down either way is no reason to refuse.
        const known = problems.length ? await problemsOf(current, name, lake, signal) : [];
        const problem = problems.find(({ message }) => !known.some((old) => old.message === message));
        if (problem)
          throw new LakewakeError('SETTINGS_INVALID', `Sink ${name}: ${problem.message}`, { remedy: problem.remedy });
      }
    });
  });
}
