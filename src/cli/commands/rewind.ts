import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { LakewakeError } from '../../errors/error.js';
import type { SinkStatus } from '../../pipeline/status.js';
import { ownerOf, request, steer, withRequestFlags, type Helm, type SteeringFlags } from '../operate/steering.js';
import { parsePoint } from '../point.js';

/** The lake's copy of a running sink's offset is at most this far behind. */
const COPY_DELAY_MS = 1000;

/** Going forward would skip changes, so it is refused. */
async function snapshotAtOrAfter(target: number, sink: SinkStatus, { view }: Helm): Promise<number> {
  let at = sink.snapshot_id ?? undefined;
  if ((at ?? -1) < target && sink.instance) {
    await sleep(COPY_DELAY_MS);
    const { lookUp } = await import('../../pipeline/steer.js');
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
    .action((text: string, flags: SteeringFlags) => {
      const point = parsePoint(text);
      return steer(flags, undefined, async (helm) => {
        const { id } = await helm.view.read((lake) => lake.resolve(point));
        const requests = [];
        for (const sink of helm.sinks) {
          const at = await snapshotAtOrAfter(id, sink, helm);
          const effect = `go back from snapshot ${at} to ${id}, and be given all later changes again`;
          requests.push({ sink, effect, order: { command: 'rewind', snapshot_id: id } as const });
        }
        await request(helm, flags, requests);
      });
    });
}
