import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import type { SinkStatus } from '../../control/status.js';
import { LakewakeError } from '../../errors/error.js';
import { ownerOf, request, withChosenSinks, withRequestFlags } from '../operate/sink-commands.js';
import type { CommandContext, SinkCommandFlags } from '../operate/sink-commands.js';
import { parsePoint } from '../point.js';

/** The lake's copy of a running sink's offset is at most this far behind. */
const COPY_DELAY_MS = 1000;

/** Going forward would skip changes, so it is refused. */
async function snapshotAtOrAfter(target: number, sink: SinkStatus, { view }: CommandContext): Promise<number> {
  let at = sink.snapshot_id ?? undefined;
  if ((at ?? -1) < target && sink.instance) {
    await sleep(COPY_DELAY_MS);
    const { lookUp } = await import('../../control/commands.js');
    at = (await lookUp(await view.store(), ownerOf(sink))).record?.snapshot_id;
  }
  if (at !== undefined && at >= target) return at;
  const place = at === undefined ? 'has no offset' : `is at snapshot ${at}`;
  throw new LakewakeError('USAGE', `Sink ${sink.sink} ${place}, so it cannot go back to snapshot ${target}.`, {
    remedy:
      sink.last_error && at === undefined
        ? sink.last_error.message
        : 'To skip ahead with a fresh copy, run `lakewake resync`.',
  });
}

export function register(program: Command): void {
  withRequestFlags(program.command('rewind'))
    .description('move a sink back, so that what came after a point is delivered again')
    .argument('<point>', 'a snapshot id, ISO time or age')
    .action((text: string, flags: SinkCommandFlags) => {
      const point = parsePoint(text);
      return withChosenSinks(flags, undefined, async (context) => {
        const { id } = await context.view.read((lake) => lake.resolve(point));
        const requests = [];
        for (const sink of context.sinks) {
          const at = await snapshotAtOrAfter(id, sink, context);
          const effect = `go back from snapshot ${at} to ${id}, and be given all later changes again`;
          requests.push({ sink, effect, order: { command: 'rewind', snapshot_id: id } as const });
        }
        await request(context, flags, requests);
      });
    });
}
