import type { Command } from 'commander';
import type { TableFlow } from '../../admin/lineage.js';
import { loadSettings, withSinkFlags, type SinkFlags } from '../lake-flags.js';
import { createLogger } from '../log.js';
import { printLines } from '../output.js';
import { aligned, colorsFor, printable, type Colors } from '../terminal/text.js';

function flowLines({ sink, source, target, columns, filters, leftOut }: TableFlow, colors: Colors): string[] {
  const rows = [
    ...columns.map(({ column, from, mask, expression }) => [
      from.join(', '),
      `→ ${column.name}`,
      mask ?? expression ?? '',
    ]),
    ...leftOut.map((name) => [name, 'left out', '']),
  ];
  return [
    colors.bold(printable(`${source.name} → ${sink}: ${target.name}`)),
    ...filters.map(({ expression }) => `  where ${printable(expression)}`),
    ...aligned(rows.map((row) => row.map(printable))).map((line) => `  ${line}`),
  ];
}

export function register(program: Command): void {
  withSinkFlags(program.command('lineage'))
    .description('where each column goes, and how it is changed on the way')
    .argument('[subject]', 'TABLE or TABLE.COLUMN (default: every selected table)')
    .option('--json', 'print one OpenLineage event a line')
    .action(async (subject: string | undefined, flags: SinkFlags & { json?: boolean }) => {
      const { lineage } = await import('../../admin/lineage.js');
      const { jobEvent } = await import('../../admin/open-lineage.js');
      const settings = await loadSettings(flags);
      const flows = await lineage(settings, { log: createLogger(), subject });
      const [now, colors] = [new Date(), colorsFor(process.stdout)];
      await printLines(
        flags.json
          ? flows.map((flow) => JSON.stringify(jobEvent(settings.name, flow, now)))
          : flows.flatMap((flow, index) => [...(index ? [''] : []), ...flowLines(flow, colors)]),
      );
    });
}
