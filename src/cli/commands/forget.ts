import type { Command } from 'commander';
import { LakewakeError } from '../../errors/error.js';
import { ownerOf, say, withChosenSinks, withDryRun } from '../operate/sink-commands.js';
import type { CommandContext, SinkCommandFlags } from '../operate/sink-commands.js';

async function forget({ view, sinks }: CommandContext, { dryRun }: SinkCommandFlags): Promise<void> {
  const [sink, another] = sinks;
  if (!sink || another) {
    throw new LakewakeError('USAGE', '`forget` retires one sink, and there are several.', {
      remedy: `Choose one with --sink: ${sinks.map((entry) => entry.sink).join(', ')}.`,
    });
  }
  if (sink.state === 'new') return say(sink, 'has never run, so there is nothing to forget.');
  const { give } = await import('../../control/commands.js');
  if (!dryRun) await give(await view.store(), ownerOf(sink), { command: 'forget' });
  const needed = sink.needed_snapshot_id;
  const sentences = [
    dryRun ? 'would be forgotten.' : 'forgotten.',
    needed !== null && `That frees snapshot ${needed} and later ones for expiry.`,
    "The sink's data and its own offset stay.",
    sink.instance && `Delivery by ${sink.instance} ends.`,
    sink.type !== null && 'Take it out of the settings, or the next `lakewake run` brings it back.',
  ];
  await say(sink, sentences.filter(Boolean).join(' '));
}

export function register(program: Command): void {
  const withoutOffsets = 'There is nothing to forget. Take the sink out of the settings.';
  withDryRun(program.command('forget'))
    .description('retire a sink, so that it holds back no expiry; its data stays')
    .action((flags: SinkCommandFlags) => withChosenSinks(flags, withoutOffsets, (context) => forget(context, flags)));
}
