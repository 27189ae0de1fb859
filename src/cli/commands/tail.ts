import type { Command } from 'commander';
import { keyOption, withLakeFlags, withReader, type ReadingFlags } from '../lake-flags.js';
import { optionalPoint } from '../point.js';

interface Flags extends ReadingFlags {
  after?: string;
  until?: string;
  follow?: boolean;
}

export function register(program: Command): void {
  withLakeFlags(program.command('tail'))
    .description('print changes as they are committed; moves no offset')
    .argument('[tables...]', 'names or patterns (default: all that the settings select)')
    .option('--after <point>', 'start after this snapshot id, ISO time or age, and end at the head')
    .option('--until <point>', 'end with this point')
    .option('-f, --follow', 'wait for new commits (the default without --after)')
    .addOption(keyOption())
    .option('--json', 'print one Debezium event a line')
    .action(async (tables: string[], flags: Flags) => {
      const [after, until] = [flags.after, flags.until].map(optionalPoint);
      const follow = flags.follow ?? after === undefined;
      await withReader(
        flags,
        async (reader, signal) => {
          const { followBatches } = await import('../../read/changes.js');
          const { EventPrinter } = await import('../event-printer.js');
          const printer = new EventPrinter(reader.settings.name, flags);
          for await (const staged of followBatches(reader, { tables, key: flags.key, after, until, follow, signal })) {
            await printer.print(staged);
          }
        },
        { isEndless: follow },
      );
    });
}
