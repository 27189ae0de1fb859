import { createInterface } from 'node:readline/promises';
import type { Command } from 'commander';
import type { Settings } from '../../config/settings.js';
import type { Order } from '../../control/commands.js';
import type { LakeView } from '../../control/lake-view.js';
import type { SinkStatus } from '../../control/status.js';
import { LakewakeError } from '../../errors/error.js';
import type { Owner } from '../../offsets/cursor.js';
import type { Logger } from '../../util/logger.js';
import { loadSettings, withSinkFlags, type SinkFlags } from '../lake-flags.js';
import { createLogger } from '../log.js';
import { printLines } from '../output.js';
import { stopSignal } from '../signals.js';
import { printable } from '../terminal/text.js';

export interface SinkCommandFlags extends SinkFlags {
  pipeline?: string;
  dryRun?: boolean;
  wait?: boolean;
  yes?: boolean;
}

/** What a command works with. */
export interface CommandContext {
  settings: Settings;
  view: LakeView;
  sinks: SinkStatus[];
  log: Logger;
}

export function withSinkCommandFlags(command: Command): Command {
  return withSinkFlags(command).option('--pipeline <name>', 'for a sink of another pipeline that the lake knows');
}

export function withDryRun(command: Command): Command {
  return withSinkCommandFlags(command).option('--dry-run', 'say what would happen, and change nothing');
}

/** For `resync` and `rewind`. */
export function withRequestFlags(command: Command): Command {
  return withDryRun(command)
    .option('--wait', 'return when it is done, and do it here if no instance runs the sink')
    .option('-y, --yes', 'on a terminal, do not ask before acting on several sinks');
}

export function ownerOf({ name, sink }: SinkStatus): Owner {
  return { name, sink };
}

export function say({ sink, replica }: SinkStatus, text: string): Promise<void> {
  const whose = replica && !replica.is_here ? ` (the mirror of ${replica.of})` : '';
  return printLines([printable(`${sink}${whose}: ${text}`)]);
}

/** Finds the sinks that the flags choose. `withoutOffsets` is the advice for a command that `offsets: none` rules out. */
export async function withChosenSinks(
  flags: SinkCommandFlags,
  withoutOffsets: string | undefined,
  work: (context: CommandContext) => Promise<void>,
): Promise<void> {
  const loaded = await loadSettings({ ...flags, sink: undefined });
  if (loaded.offsets === 'none' && withoutOffsets) {
    throw new LakewakeError('OFFSETS_DISABLED', 'With `offsets: none`, the lake keeps no record of a sink.', {
      remedy: withoutOffsets,
    });
  }
  // Without the lake's copy each sink is asked in person, so the others are left alone.
  const settings = loaded.offsets === 'none' ? await loadSettings(flags) : loaded;
  const { withLakeView } = await import('../../control/lake-view.js');
  const { statusThrough } = await import('../../admin/status.js');
  const { chooseSinks } = await import('../../admin/choose.js');
  const log = createLogger();
  await withLakeView(settings, { log }, async (view) => {
    const sinks = chooseSinks(await statusThrough(view, settings, { log }), flags);
    await work({ settings, view, sinks, log });
  });
}

/** A forgotten `--sink` would send every consumer its events again. */
async function confirmSeveral(flags: SinkCommandFlags, requests: { sink: SinkStatus; order: Order }[]): Promise<void> {
  if (requests.length < 2 || flags.dryRun || flags.yes || !process.stdin.isTTY || !process.stderr.isTTY) return;
  const names = requests.map(({ sink }) => sink.sink).join(', ');
  const terminal = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
  process.stderr.write(printable(`This will ${requests[0]?.order.command} every one of ${names}. Go on? [y/N] `));
  const answer = await terminal[Symbol.asyncIterator]().next();
  terminal.close();
  if (!/^\s*y(?:es)?\s*$/i.test(String(answer.value)))
    throw new LakewakeError('USAGE', 'Nothing was changed.', { remedy: 'Choose one sink with --sink.' });
}

/** Asks each sink for its `resync` or `rewind`, and says who will carry it out. */
export async function request(
  { settings, view, log }: CommandContext,
  flags: SinkCommandFlags,
  requests: { sink: SinkStatus; order: Order; effect: string }[],
): Promise<void> {
  const { give } = await import('../../control/commands.js');
  const { carryOut } = await import('../../admin/carry-out.js');
  const { settingsOf } = await import('../../admin/choose.js');
  await confirmSeveral(flags, requests);
  const direct = settings.offsets === 'none';
  const signal = direct || flags.wait ? stopSignal() : undefined;
  for (const { sink, order, effect } of requests) {
    const { command } = order;
    const replaced = sink.pending && (command === 'rewind' || sink.pending.command === 'rewind') && sink.pending;
    const notes = [
      replaced && `It replaces the ${replaced.command} that ${replaced.by} asked for.`,
      direct && 'With `offsets: none` this process does it, and an instance that runs the sink is fenced and exits.',
    ];
    await say(sink, [`${flags.dryRun ? 'would' : 'will'} ${effect}.`, ...notes].filter(Boolean).join(' '));
    if (flags.dryRun) continue;
    if (signal) {
      const sinkSettings = settingsOf(settings, sink);
      if (!sinkSettings) throw new LakewakeError('USAGE', `--wait needs the settings of sink ${sink.sink}.`);
      await carryOut(settings, sinkSettings, { order, until: order.snapshot_id, log, signal });
      await say(sink, `the ${command} is done.`);
    } else {
      await give(await view.store(), ownerOf(sink), order);
      await say(sink, `the ${command} is recorded. ${whoWill(sink)}`);
    }
  }
}

function whoWill({ paused, instance }: SinkStatus): string {
  if (paused) return 'The sink is paused, so it waits for `lakewake resume`.';
  if (instance) return `It is carried out by ${instance}; \`lakewake status\` shows it until it is done.`;
  return 'It is carried out by an instance that waits for this sink, or else by the next `lakewake run`.';
}
