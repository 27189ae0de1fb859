import type { Command } from 'commander';
import type { SinkStatus } from '../../control/status.js';
import { ownerOf, say, withChosenSinks, withSinkCommandFlags } from '../operate/sink-commands.js';
import type { SinkCommandFlags } from '../operate/sink-commands.js';

function outcome({ state, instance }: SinkStatus): string {
  if (state === 'stopped')
    return 'resumed. An instance that waits for it tries again now, or else the next `lakewake run`.';
  const done = state === 'paused' ? 'resumed.' : 'was not paused.';
  return instance ? done : `${done} No instance runs it: start \`lakewake run\`.`;
}

export function register(program: Command): void {
  withSinkCommandFlags(program.command('resume'))
    .description('let a paused sink go on, or a stopped one try again')
    .action((flags: SinkCommandFlags) =>
      withChosenSinks(
        flags,
        'Restart the process instead. A stopped sink then tries again.',
        async ({ view, sinks }) => {
          const { give } = await import('../../control/commands.js');
          for (const sink of sinks) {
            if (sink.state !== 'new') await give(await view.store(), ownerOf(sink), { command: 'resume' });
            await say(sink, outcome(sink));
          }
        },
      ),
    );
}
