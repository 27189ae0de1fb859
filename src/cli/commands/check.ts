import type { Command } from 'commander';
import { LakewakeError } from '../../errors/error.js';
import { redact } from '../../errors/secrets.js';
import { loadSettings, withSinkFlags, type SinkFlags } from '../lake-flags.js';
import { createLogger } from '../log.js';
import { printLines } from '../output.js';
import { colorsFor, counted, printable } from '../terminal/text.js';

/** The longest that a timer can wait. */
const LONGEST_MS = 2 ** 31 - 1;

async function parseLimit(text: string): Promise<number> {
  const { data } = (await import('../../util/setting-types.js')).duration.safeParse(text);
  if (data !== undefined) return Math.min(data, LONGEST_MS);
  throw new LakewakeError('USAGE', '--rehearse-for takes a duration such as 30s or 5m.');
}

export function register(program: Command): void {
  withSinkFlags(program.command('check'))
    .description('try everything that `run` will need, and change nothing')
    .option('--rehearse-for <duration>', "the most time to spend on each sink's next step (default: 10s)")
    .action(async (flags: SinkFlags & { rehearseFor?: string }) => {
      const rehearseForMs = flags.rehearseFor === undefined ? undefined : await parseLimit(flags.rehearseFor);
      const { check } = await import('../../admin/check.js');
      const results = await check(await loadSettings(flags), { log: createLogger('warn'), rehearseForMs });
      const colors = colorsFor(process.stdout);
      const paint = { ok: colors.green, warning: colors.yellow, error: colors.red };
      const safe = (text: string): string => printable(redact(text));
      const lines = results.flatMap(({ level, subject, code, message, remedy }) => [
        `${paint[level](level.padEnd(7))} ${safe(`${subject}: ${code ? `[${code}] ` : ''}${message}`)}`,
        ...(remedy ? [`${' '.repeat(8)}${safe(remedy)}`] : []),
      ]);
      const faults = results.filter(({ level }) => level === 'error');
      const unrehearsed = results.flatMap(({ subject, isUnrehearsed }) => (isUnrehearsed ? [subject] : []));
      const ready = `Ready to run${unrehearsed.length ? `, but not fully rehearsed: ${safe(unrehearsed.join(', '))}` : ''}.`;
      await printLines([...lines, '', faults.length ? `${counted(faults.length, 'problem')} found.` : ready]);
      if (faults.length) process.exitCode = faults.some(({ policy }) => policy === 'usage') ? 2 : 1;
    });
}
