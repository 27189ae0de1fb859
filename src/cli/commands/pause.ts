import type { Command } from 'commander';
import { ownerOf, say, withChosenSinks, withSinkCommandFlags } from '../operate/sink-commands.js';
import type { SinkCommandFlags } from '../operate/sink-commands.js';

export function register(program: Command): void {
  withSinkCommandFlags(program.command('pause'))
    .description('hold a sink where it is, through restarts, until `resume`')
    .action((flags: SinkCommandFlags) =>
      withChosenSinks(flags, 'Stop the process instead. It goes on from the same place.', async ({ view, sinks }) => {
        const { give } = await import('../../control/commands.js');
        const { untilPaused } = await import('../../admin/carry-out.js');
        const store = await view.store();
        // All are told before any is waited for, so that one slow sink does not leave the rest running.
        const told = [];
        for (const sink of sinks) told.push({ sink, pause: await give(store, ownerOf(sink), { command: 'pause' }) });
        for (const { sink, pause } of told) {
          const snapshot = (await untilPaused(store, ownerOf(sink), pause))?.snapshot_id;
          const place = snapshot === undefined ? '' : ` at snapshot ${snapshot}, which it still needs`;
          await say(sink, `paused${place}. \`lakewake resume\` goes on.`);
        }
      }),
    );
}
