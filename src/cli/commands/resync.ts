import type { Command } from 'commander';
import { request, say, withChosenSinks, withRequestFlags, type SinkCommandFlags } from '../operate/sink-commands.js';

const NAMES_SHOWN = 20;

function listed(names: string[]): string {
  const rest = names.length - NAMES_SHOWN;
  return names.slice(0, NAMES_SHOWN).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}

export function register(program: Command): void {
  withRequestFlags(program.command('resync'))
    .description("copy the lake's current rows to a sink again")
    .argument('[tables...]', 'names or patterns (default: every selected table)')
    .action((patterns: string[], flags: SinkCommandFlags) =>
      withChosenSinks(flags, undefined, async (context) => {
        const { settings, sinks, view } = context;
        const { chooseTables } = await import('../../admin/choose.js');
        const chosen = await view.read((lake) => chooseTables(lake, settings, { sinks, patterns }));
        const requests = [];
        for (const [index, sink] of sinks.entries()) {
          const names = chosen[index] ?? [];
          const tables = patterns.length ? names : undefined;
          const isBehind = sink.lag_snapshots > 0 && sink.snapshot_id !== null;
          const skips =
            isBehind && settings.sinks.some(({ name, driver }) => name === sink.sink && driver.kind === 'stream');
          const copy = `be given a fresh copy of ${tables ? listed(tables) : `every table (${listed(names)})`}`;
          const effect = skips ? `${copy}, in place of their changes after snapshot ${sink.snapshot_id}` : copy;
          if (tables?.length === 0) await say(sink, 'has none of those tables, and is left alone.');
          else requests.push({ sink, effect, order: { command: 'resync', tables } as const });
        }
        await request(context, flags, requests);
      }),
    );
}
