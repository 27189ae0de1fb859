import { InvalidArgumentError, type Command } from 'commander';
import { keyOption, withLakeFlags, withReader, type ReadingFlags } from '../lake-flags.js';
import { printLines } from '../output.js';
import { optionalPoint } from '../point.js';
import { colorsFor } from '../terminal/text.js';

interface Flags extends ReadingFlags {
  author?: string;
  after?: string;
  since?: string;
  until?: string;
  limit?: number;
  all?: boolean;
}

const SHOWN_ON_A_TERMINAL = 20;

function positive(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Expected a whole number above 0.');
  return Number(text);
}

export function register(program: Command): void {
  withLakeFlags(program.command('log'))
    .description('list commits, newest first, with what each really changed')
    .argument('[table]', 'only the commits that touched this table')
    .option('--author <name>', 'only the commits of this author')
    .option('--since <point>', 'from this snapshot id, ISO time or age on')
    .option('--after <point>', 'after this point')
    .option('--until <point>', 'up to this point')
    .option('-n, --limit <count>', `at most this many (default: ${SHOWN_ON_A_TERMINAL} on a terminal)`, positive)
    .option('--all', 'no limit, on a terminal too')
    .addOption(keyOption())
    .option('--json', 'print one commit a line')
    .action(async (table: string | undefined, flags: Flags) => {
      const [since, after, until] = [flags.since, flags.after, flags.until].map(optionalPoint);
      const limit = flags.limit ?? (process.stdout.isTTY && !flags.all && !flags.json ? SHOWN_ON_A_TERMINAL : Infinity);
      await withReader(flags, async (reader) => {
        const { readLog } = await import('../../read/log.js');
        const { inertJson } = await import('../event-printer.js');
        const { commitLines } = await import('../terminal/commit-lines.js');
        const colors = colorsFor(process.stdout);
        let count = 0;
        for await (const entry of readLog(reader, { ...flags, table, since, after, until })) {
          if (count === limit) return printLines(['', colors.dim('There are older commits: add --all or --limit.')]);
          await printLines(
            flags.json
              ? [inertJson(JSON.stringify(entry.summary))]
              : [...(count ? [''] : []), ...commitLines(entry, colors)],
          );
          if (++count === flags.limit) return;
        }
        if (count === 0) reader.log.info({}, 'No retained commit matches');
      });
    });
}
