import type { Command } from 'commander';
import { keyOption, withLakeFlags, withReader, type ReadingFlags } from '../lake-flags.js';

interface Flags extends ReadingFlags {
  where: string;
}

export function register(program: Command): void {
  withLakeFlags(program.command('history'))
    .description('print every retained change of some rows, oldest first')
    .argument('<table>', 'the table, as schema.table or table')
    .requiredOption('--where <sql>', 'which rows, such as "id = 7"')
    .addOption(keyOption())
    .option('--json', 'print one Debezium event a line')
    .action((name: string, flags: Flags) =>
      withReader(flags, async (reader) => {
        const { gapsIn, rowHistory } = await import('../../read/history.js');
        const { findTable } = await import('../../read/find-tables.js');
        const { EventPrinter } = await import('../event-printer.js');
        const [table, oldest] = await reader.read(
          async ({ lake }) => [await findTable(lake, name), await lake.oldest()] as const,
        );
        const printer = new EventPrinter(reader.settings.name, flags);
        let isEmpty = true;
        for await (const staged of rowHistory(reader, { table, key: flags.key, filter: { where: flags.where } })) {
          await printer.print(staged);
          for (const [id, previousId] of await gapsIn(staged)) {
            const message = `Snapshot ${id} includes the expired snapshots after ${previousId}, so another author may have made its changes`;
            reader.log.warn({ snapshot: id }, message);
          }
          isEmpty = false;
        }
        if (isEmpty) reader.log.info({}, 'No retained change matches');
        if (oldest.id > 0) reader.log.info({ oldest: oldest.id }, `Changes up to snapshot ${oldest.id} have expired`);
      }),
    );
}
