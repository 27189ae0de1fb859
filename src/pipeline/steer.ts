import { randomUUID } from 'node:crypto';
import { hostname, userInfo } from 'node:os';
import type { Settings, SinkSettings } from '../config/settings.js';
import { LakewakeError } from '../errors/error.js';
import type { Owner } from '../offsets/cursor.js';
import { describeHolder, liveHolder } from '../offsets/holder.js';
import { newRecord, oldestOf, RECORD_FORMAT, type Command, type SinkRecord } from '../offsets/record.js';
import type { OffsetStore } from '../offsets/store.js';
import { nap } from './alarm.js';
import type { CommandOptions } from './inspect.js';
import { withLakeView } from './lake-view.js';
import { runWith } from './run.js';

export type Order = Pick<Command, 'command' | 'tables' | 'snapshot_id'>;

const LOOK_EVERY_MS = 100;
/** Longer than the batch in hand may take, and than a frozen holder usually keeps its lease. */
const PAUSE_WAIT_MS = 30_000;

function whoAmI(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container may run under a uid that has no name.
    return `uid ${process.getuid?.()}@${hostname()}`;
  }
}

/** Two resyncs become one. Otherwise the later request replaces the earlier. */
function merged(earlier: Command | undefined, later: Command): Command {
  if (earlier?.command !== 'resync' || later.command !== 'resync') return later;
  return { ...later, tables: earlier.tables && later.tables && [...new Set([...earlier.tables, ...later.tables])] };
}

function commanded(record: SinkRecord, command: Command): SinkRecord | undefined {
  const next = { ...record, last_command: command, updated_at: command.at };
  switch (command.command) {
    case 'pause':
      return { ...next, paused: record.paused ?? command };
    case 'resume':
      return { ...next, paused: undefined };
    case 'resync':
    case 'rewind': {
      const needed_snapshot_id = oldestOf(record.needed_snapshot_id, command.snapshot_id);
      return { ...next, needed_snapshot_id, pending: merged(record.pending, command) };
    }
    case 'forget':
      return undefined;
  }
}

/** Writes a command into the sink's record, where the instance that runs the sink, now or later, finds it. */
export async function give(store: OffsetStore, owner: Owner, order: Order): Promise<Command> {
  const command = { ...order, id: randomUUID(), at: new Date().toISOString(), by: whoAmI() };
  // The log comes first: it is how a running instance tells a forgotten sink from a lost record.
  await store.logCommand({ format: RECORD_FORMAT, name: owner.name, sink: owner.sink, ...command });
  await store.update(owner, (record, now) => commanded(record ?? newRecord(owner, now), command));
  return command;
}

/** A sink's record, and the instance that runs it, if any. */
export async function lookUp(store: OffsetStore, owner: Owner): Promise<{ record?: SinkRecord; instance?: string }> {
  let instance: string | undefined;
  const record = await store.update(owner, (stored, now) => {
    const holder = liveHolder(stored, now);
    instance = holder && describeHolder(holder);
    return stored;
  });
  return { record, instance };
}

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
 */
export async function carryOut(
  settings: Settings,
  sink: SinkSettings,
  { order, until, log, signal }: CommandOptions & { order: Order; until: number | undefined },
): Promise<void> {
  const owner = { name: settings.name, sink: sink.name };
  const alone = { ...settings, sinks: [sink], http: undefined };
  await withLakeView(alone, { log, signal }, async (view) => {
    const store = await view.store();
    const command = await give(store, owner, order);
    for (;;) {
      const { record, instance } = await lookUp(store, owner);
      if (!record?.pending) return;
      if (signal?.aborted) {
        const remedy = settings.offsets === 'none' ? 'Run the command again.' : undefined;
        throw new LakewakeError('COMMAND_PENDING', `The ${order.command} of sink ${sink.name} is not done.`, {
          remedy,
        });
      }
      if (record.paused) {
        throw new LakewakeError('COMMAND_PENDING', `Sink ${sink.name} is paused, so its ${order.command} waits.`, {
          remedy: 'Run `lakewake resume`.',
        });
      }
      if (instance && record.error && record.heeded === command.id) {
        const { code, message, remedy } = record.error;
        const problem = `The ${order.command} of sink ${sink.name} is recorded, and waits on ${code}: ${message}`;
        throw new LakewakeError('COMMAND_PENDING', problem, { remedy });
      }
      if (instance) await nap(LOOK_EVERY_MS, signal);
      else await runWith(view, alone, { once: true, until, log, signal }).catch(unlessLeaseHeld);
    }
  });
}

/** An instance that had stopped the sink wakes at the command, and may get the lease first. */
function unlessLeaseHeld(error: unknown): void {
  if (!(error instanceof LakewakeError && error.code === 'LEASE_HELD')) throw error;
}
