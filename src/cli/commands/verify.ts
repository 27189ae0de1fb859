import type { Command } from 'commander';
import { LakewakeError } from '../../errors/error.js';
import { loadSettings, withSinkFlags, type SinkFlags } from '../lake-flags.js';
import { createLogger } from '../log.js';
import { verdictLines } from '../operate/verdict-text.js';
import { printLines } from '../output.js';
import { stopSignal } from '../signals.js';
import { colorsFor } from '../terminal/text.js';

export function register(program: Command): void {
  withSinkFlags(program.command('verify'))
    .description("compare a sink with the lake at the sink's own snapshot")
    .option('--repair', 'reconcile the tables of a mirror that differ')
    .option('--prune', 'with --repair: drop the tables that lakewake made and that are no longer selected')
    .action(async (flags: SinkFlags & { repair?: boolean; prune?: boolean }) => {
      const { repair, prune } = flags;
      if (prune && !repair) {
        const remedy = '`lakewake verify` alone names the tables that it would drop.';
        throw new LakewakeError('USAGE', '--prune needs --repair.', { remedy });
      }
      const signal = stopSignal();
      const settings = await loadSettings(flags);
      const { verify } = await import('../../admin/verify.js');
      const verdicts = await verify(settings, { repair, prune, log: createLogger('warn'), signal });
      const isMirror = (index: number): boolean => settings.sinks[index]?.driver.kind === 'mirror';
      const colors = colorsFor(process.stdout);
      // Set first, so that a reader who closes the pipe early still gets the verdict.
      if (!verdicts.every(({ ok }) => ok))
        process.exitCode = verdicts.some(({ error }) => error?.policy === 'usage') ? 2 : 1;
      await printLines(verdicts.flatMap((verdict, index) => verdictLines(verdict, isMirror(index), colors)));
    });
}
