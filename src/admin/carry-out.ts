import type { Settings, SinkSettings } from '../config/settings.js';
import { give, lookUp, type Order } from '../control/commands.js';
import { withLakeView } from '../control/lake-view.js';
import { runWith } from '../daemon/run.js';
import { hasCode, LakewakeError } from '../errors/error.js';
import type { Owner } from '../offsets/cursor.js';
import type { Command, SinkRecord } from '../offsets/record.js';
import type { OffsetStore } from '../offsets/store.js';
import { foldedTable } from '../source/behind.js';
import { nap } from '../util/alarm.js';
import type { CommandOptions } from './inspect.js';

const LOOK_EVERY_MS = 100;
/** Longer than the batch in hand may take, and than a frozen holder usually keeps its lease. */
const PAUSE_WAIT_MS = 30_000;

/** Resolves once nothing more can reach the sink, with its record. */
export async function untilPaused(store: OffsetStore, owner: Owner, pause: Command): Promise<SinkRecord | undefined> {
  const deadlineMs = performance.now() + PAUSE_WAIT_MS;
  for (;;) {
    const { record, instance } = await lookUp(store, owner);
    if (!instance || record?.heeded === pause.id || record?.last_command?.id !== pause.id) return record;
    if (performance.now() > deadlineMs) {
      throw new LakewakeError('COMMAND_PENDING', `Sink ${owner.sink} is told to pause, and ${instance} has not yet.`);
    }
    await nap(LOOK_EVERY_MS, undefined);
  }
}

/**
 * Gives a `resync` or `rewind`, and resolves when it is done: by the instance that runs the sink, or else by this
 * process, which goes no further than `until`. With `offsets: none` it is always this process, and that fences the other.
 * Gives the sink's record as it then is.
 */
export async function carryOut(
  settings: Settings,
  sink: SinkSettings,
  { order, until, log, signal }: CommandOptions & { order: Order; until: number | undefined },
): Promise<SinkRecord | undefined> {
  const owner = { name: settings.name, sink: sink.name };
  const alone = { ...settings, sinks: [sink], http: undefined };
  return withLakeView(alone, { log, signal }, async (view) => {
    const store = await view.store();
    const command = await give(store, owner, order);
    for (;;) {
      const { record, instance } = await lookUp(store, owner);
      if (!record?.pending) {
        refuseHeld(record, order);
        return record;
      }
      if (signal?.aborted) {
        const remedy = settings.offsets === 'none' ? 'Run the command again.' : undefined;
        throw new LakewakeError('COMMAND_PENDING', `The ${order.command} of sink ${sink.name} is not done.`, {
          remedy,
        });
      }
      if (record.paused) {
        throw new LakewakeError('COMMAND_PENDING', `Sink ${sink.name} is paused, so its ${order.command} waits.`, {
          remedy: `Run \`lakewake resume --sink ${sink.name}\`.`,
        });
      }
      if (instance && record.error && record.heeded === command.id) {
        const { code, message, remedy } = record.error;
        const problem = `The ${order.command} of sink ${sink.name} is recorded, and waits on ${code}: ${message}`;
        throw new LakewakeError('COMMAND_PENDING', problem, { remedy });
      }
      if (instance) await nap(LOOK_EVERY_MS, signal);
      else await runWith(view, alone, { once: true, until, log, signal }).catch(unlessRecordTells);
    }
  });
}

function refuseHeld(record: SinkRecord | undefined, { command, tables }: Order): void {
  const isMeant = (table: string): boolean => tables?.map(foldedTable).includes(foldedTable(table)) ?? true;
  const { table, error } = record?.behind?.find((one) => one.error && isMeant(one.table)) ?? {};
  if (!error) return;
  const message = `The ${command} of sink ${record?.sink} leaves ${table} on hold, for ${error.code}: ${error.message}`;
  throw new LakewakeError('TABLE_HELD', message, { table, remedy: error.remedy });
}

/** An instance that had stopped the sink wakes at the command, and may get the lease first. The record shows holds. */
function unlessRecordTells(error: unknown): void {
  if (!hasCode(error, 'LEASE_HELD', 'TABLE_HELD')) throw error;
}
