import { requireSinks, type Settings } from '../config/settings.js';
import { withLakeView, type LakeView } from '../control/lake-view.js';
import type { OffsetStore } from '../offsets/store.js';
import type { Batch } from '../source/batch.js';
import { findGoal, type Goal } from '../source/goal.js';
import type { Point } from '../source/position.js';
import { silentLogger, type Logger } from '../util/logger.js';
import type { Delivered } from './follower.js';
import type { Metrics } from './metrics.js';
import { Monitor } from './monitor.js';
import { probeRoutes, startProbeServer, type ProbeServer } from './probes.js';
import { SinkLoop } from './sink-loop.js';

export interface RunOptions {
  /** Catch up to the head as it is now, then resolve. A fault that does not pass soon rejects. */
  once?: boolean;
  /** Go no further than this point, and resolve there. */
  until?: Point;
  /** Stops cleanly: the batch in hand is finished or abandoned, the leases are freed, and the run resolves. */
  signal?: AbortSignal;
  log?: Logger;
  /** How long `once` retries a fault (at most 45 seconds by default), and any run an unknown error (a minute). */
  giveUpAfterMs?: number;
  /** Called when a batch starts, and as the sink writes it. */
  onProgress?(progress: { sink: string; batch: Batch; rowsDone: number }): void;
  /** Called when a batch is committed. */
  onDelivered?(delivered: Delivered & { sink: string }): void;
  /** With `once` or `until`: called for each sink that `signal` stopped short of the end. */
  onInterrupted?(interrupted: { sink: string }): void;
}

/**
 * Feeds every sink from the lake, each at its own pace. One that fails leaves the others going.
 *
 * It rejects with the error of a sink that stopped, once no other has anything left to do. With `http` set, a run
 * that follows for ever stays up even then, to be watched and resumed, unless only a restart can help.
 */
export async function run(settings: Settings, options: RunOptions = {}): Promise<void> {
  const { log = silentLogger, signal } = options;
  await withLakeView(settings, { log, signal }, (view) => runWith(view, settings, options));
}

/** As `run`, through a view of the caller's. */
export async function runWith(view: LakeView, settings: Settings, options: RunOptions): Promise<void> {
  const { signal, log = silentLogger, once = false } = options;
  requireSinks(settings);
  const finite = once || options.until !== undefined;
  const prepare = rememberSuccess(async (): Promise<{ store: OffsetStore; goal: Goal | undefined }> => {
    const [store, goal] = await Promise.all([view.store(), view.read((lake) => findGoal(lake, options))]);
    return { store, goal };
  });
  let metrics: Metrics | undefined;
  let server: ProbeServer | undefined;
  const running = new Set<SinkLoop>();
  const stop = (): void => running.forEach((loop) => loop.stop());
  const endIfAllRest = (): void => {
    const resting = [...running].every(({ status: { state } }) => state === 'stopped' || state === 'forgotten');
    if (resting && (finite || !settings.http || loops.every((loop) => loop.status.isBeyondResume))) stop();
  };
  const loops: SinkLoop[] = settings.sinks.map(
    (sink) =>
      new SinkLoop({
        settings,
        sink,
        once,
        isFinite: finite,
        prepare,
        giveUpAfterMs: options.giveUpAfterMs,
        log: log.child({ sink: sink.name }),
        onProgress: (progress) => options.onProgress?.({ sink: sink.name, ...progress }),
        onDelivered(delivered, tookMs) {
          metrics?.countBatch(sink.name, delivered, tookMs);
          options.onDelivered?.({ sink: sink.name, ...delivered });
        },
        onRetry: ({ code }) => metrics?.countRetry(sink.name, code),
        onThrottle: (waitMs) => metrics?.countThrottle(sink.name, waitMs),
        onRest: endIfAllRest,
      }),
  );
  const monitor = new Monitor(settings, view, loops, log);
  const ended = new AbortController();
  signal?.addEventListener('abort', stop);
  try {
    // `--once` often runs beside a daemon with the same settings, and is gone before the first scrape.
    if (settings.http && !once) {
      metrics = new (await import('./metrics.js')).Metrics(settings.name, loops);
      server = await startProbeServer(settings.http, probeRoutes(loops, monitor, metrics, settings.http.stuckAfterMs));
      log.info({ address: server.address }, 'Serving metrics and probes');
    }
    if (!once) void monitor.watch(ended.signal);
    for (const loop of loops) running.add(loop);
    if (signal?.aborted) stop();
    await Promise.all(
      loops.map(async (loop) => {
        const isDone = await loop.run();
        if (finite && !isDone && signal?.aborted) options.onInterrupted?.({ sink: loop.name });
        running.delete(loop);
        endIfAllRest();
      }),
    );
  } finally {
    signal?.removeEventListener('abort', stop);
    ended.abort();
    await server?.close();
  }
  const failure = loops.find(({ status }) => status.failure)?.status.failure;
  if (failure && (finite || !signal?.aborted)) throw failure;
}

function rememberSuccess<Result>(work: () => Promise<Result>): () => Promise<Result> {
  let result: Promise<Result> | undefined;
  return () =>
    (result ??= work().catch((error: unknown) => {
      result = undefined;
      throw error;
    }));
}
