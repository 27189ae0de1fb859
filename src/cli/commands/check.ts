import type { Command } from 'commander';
import { redact } from '../../errors/secrets.js';
import { loadSettings, withSinkFlags, type SinkFlags } from '../lake-flags.js';
import { createLogger } from '../log.js';
import { printLines } from '../output.js';
import { colorsFor, counted, printable } from '../terminal/text.js';

export function register(program: Command): void {
  withSinkFlags(program.command('check'))
    .description('try everything that `run` will need, and change nothing')
    .action(async (flags: SinkFlags) => {
      const { check } = await import('../../admin/check.js');
      const results = await check(await loadSettings(flags), { log: createLogger('warn') });
      const colors = colorsFor(process.stdout);
      const paint = { ok: colors.green, warning: colors.yellow, error: colors.red };
      const safe = (text: string): string => printable(redact(text));
      const lines = results.flatMap(({ level, subject, code, message, remedy }) => [
        `${paint[level](level.padEnd(7))} ${safe(`${subject}: ${code ? `[${code}] ` : ''}${message}`)}`,
        ...(remedy ? [`${' '.repeat(8)}${safe(remedy)}`] : []),
      ]);
      const faults = results.filter(({ level }) => level === 'error');
      await printLines([...lines, '', faults.length ? `${counted(faults.length, 'problem')} found.` : 'Ready to run.']);
      if (faults.length) process.exitCode = faults.some(({ policy }) => policy === 'usage') ? 2 : 1;
    });
}
