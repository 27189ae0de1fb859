import type { Command } from 'commander';
import { LakewakeError } from '../../errors/error.js';
import { ownerOf, say, withChosenSinks, withDryRun, type SinkCommandFlags } from '../operate/sink-commands.js';

export function register(program: Command): void {
  withDryRun(program.command('forget'))
    .description('retire a sink, so that it holds back no expiry; its data stays')
    .action((flags: SinkCommandFlags) =>
      withChosenSinks(
        flags,
        'There is nothing to forget. Take the sink out of the settings.',
        async ({ view, sinks }) => {
          const [sink, another] = sinks;
          if (!sink || another) {
            throw new LakewakeError('USAGE', '`forget` retires one sink, and there are several.', {
              remedy: `Choose one with --sink: ${sinks.map((entry) => entry.sink).join(', ')}.`,
            });
          }
          if (sink.state === 'new') return say(sink, 'has never run, so there is nothing to forget.');
          const { give } = await import('../../control/commands.js');
          if (!flags.dryRun) await give(await view.store(), ownerOf(sink), { command: 'forget' });
          const needed = sink.needed_snapshot_id;
          const sentences = [
            flags.dryRun ? 'would be forgotten.' : 'forgotten.',
            needed !== null && `That frees snapshot ${needed} and later ones for expiry.`,
            "The sink's data and its own offset stay.",
            sink.instance && `Delivery by ${sink.instance} ends.`,
            sink.type !== null && 'Take it out of the settings, or the next `lakewake run` brings it back.',
          ];
          await say(sink, sentences.filter(Boolean).join(' '));
        },
      ),
    );
}
