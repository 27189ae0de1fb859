import type { Command } from 'commander';
import { loadSettings, withSinkFlags, type SinkFlags } from '../lake-flags.js';
import { createLogger } from '../log.js';
import { printLines } from '../output.js';
import { colorsFor } from '../terminal/text.js';

export function register(program: Command): void {
  withSinkFlags(program.command('status'))
    .description("each sink's snapshot, lag, state and last error, and the oldest snapshot still needed")
    .option('--json', 'print one JSON object')
    .action(async (flags: SinkFlags & { json?: boolean }) => {
      const { readStatus } = await import('../../admin/status.js');
      const { unknownSink } = await import('../../admin/choose.js');
      const { statusLines } = await import('../operate/status-text.js');
      const whole = await readStatus(await loadSettings({ ...flags, sink: undefined }), { log: createLogger() });
      const shown = ({ sink }: { sink: string }): boolean => flags.sink === undefined || sink === flags.sink;
      const status = { ...whole, sinks: whole.sinks.filter(shown), commands: whole.commands.filter(shown) };
      if (flags.sink !== undefined && !status.sinks.length) throw unknownSink(whole, whole.sinks, flags.sink);
      await printLines(flags.json ? [JSON.stringify(status)] : statusLines(status, colorsFor(process.stdout)));
    });
}
