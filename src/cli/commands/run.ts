import type { Command } from 'commander';
import type { Settings } from '../../config/settings.js';
import type { RunOptions } from '../../daemon/run.js';
import type { Logger } from '../../util/logger.js';
import { loadSettings, withSinkFlags, type SinkFlags } from '../lake-flags.js';
import { createLogger } from '../log.js';
import { optionalPoint } from '../point.js';
import { EXIT_INTERRUPTED, stopSignal } from '../signals.js';
import { Progress } from '../terminal/progress.js';

interface Flags extends SinkFlags {
  once?: boolean;
  until?: string;
}

/** A sink that logs an error has given up its batch, so its progress goes. */
function endingOnError(log: Logger, progress: Progress, sink?: unknown): Logger {
  return {
    ...log,
    child: (fields) => endingOnError(log.child(fields), progress, fields.sink ?? sink),
    error(fields, message) {
      progress.end(String(sink));
      log.error(fields, message);
    },
  };
}

export function register(program: Command): void {
  withSinkFlags(program.command('run'))
    .description("deliver the lake's changes to the sinks, and keep following")
    .option('--once', 'catch up to the head, then exit')
    .option('--until <point>', 'stop at this snapshot id, ISO time or age')
    .action(async (flags: Flags) => {
      const signal = stopSignal();
      const until = optionalPoint(flags.until);
      const settings = await loadSettings(flags);
      const { run } = await import('../../daemon/run.js');
      const progress = new Progress();
      const log = endingOnError(createLogger(), progress);
      const options: RunOptions = {
        once: flags.once,
        until,
        log,
        onProgress: (report) => progress.report(report),
        onDelivered: ({ sink }) => progress.end(sink),
        onInterrupted({ sink }) {
          log.warn({ sink }, 'Interrupted before the sink had caught up');
          process.exitCode = EXIT_INTERRUPTED;
        },
      };
      const runOn = (current: Settings, stop: AbortSignal): Promise<void> => run(current, { ...options, signal: stop });
      try {
        if (flags.once || until !== undefined) return await runOn(settings, signal);
        const { runReloading } = await import('../reload.js');
        await runReloading(settings, { load: () => loadSettings(flags), run: runOn, signal, log });
      } finally {
        progress.close();
      }
    });
}
