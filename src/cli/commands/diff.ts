import type { Command } from 'commander';
import { displayName } from '../../source/schema.js';
import { keyOption, withLakeFlags, withReader, type ReadingFlags } from '../lake-flags.js';
import { printLines } from '../output.js';
import { optionalPoint, parsePoint } from '../point.js';
import { colorsFor, printable } from '../terminal/text.js';

export function register(program: Command): void {
  withLakeFlags(program.command('diff'))
    .description('print the net difference of a table between two points')
    .argument('<table>', 'the table, as schema.table or table')
    .argument('<from>', 'a snapshot id, ISO time or age')
    .argument('[to]', 'a later one (default: the head)')
    .addOption(keyOption())
    .option('--json', 'print one Debezium event a line, and log the summary')
    .action(async (name: string, fromText: string, toText: string | undefined, flags: ReadingFlags) => {
      const points = { from: parsePoint(fromText), to: optionalPoint(toText) };
      await withReader(flags, async (reader) => {
        const { diffTable } = await import('../../read/diff.js');
        const { EventPrinter } = await import('../event-printer.js');
        const { describeCounts } = await import('../terminal/commit-lines.js');
        const { table, from, to, counts, staged } = await diffTable(reader, { table: name, key: flags.key, ...points });
        if (staged)
          await new EventPrinter(reader.settings.name, { json: flags.json, withHeadings: false }).print(staged);
        if (flags.json)
          return reader.log.info({ table: displayName(table), from: from.id, to: to.id, ...counts }, 'Compared');
        const colors = colorsFor(process.stdout);
        const subject = `${printable(displayName(table))}, from snapshot ${from.id} to ${to.id}:`;
        await printLines([`${colors.bold(subject)} ${describeCounts(counts, colors, true)}`]);
      });
    });
}
