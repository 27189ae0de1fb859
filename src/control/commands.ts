import { randomUUID } from 'node:crypto';
import { hostname, userInfo } from 'node:os';
import type { Owner } from '../offsets/cursor.js';
import { newRecord, oldestOf, RECORD_FORMAT, type Command, type SinkRecord } from '../offsets/record.js';
import type { OffsetStore } from '../offsets/store.js';
import type { Position, SinkCommand } from '../source/position.js';
import { describeHolder, liveHolder } from './holder.js';

export type Order = Pick<Command, 'command' | 'tables' | 'prune' | 'snapshot_id'>;

export function whoAmI(): string {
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
  const tables = earlier.tables && later.tables && [...new Set([...earlier.tables, ...later.tables])];
  return { ...later, tables, prune: later.prune ?? earlier.prune };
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
  const { records, now } = await store.list();
  const record = records.find(({ name, sink }) => name === owner.name && sink === owner.sink);
  const holder = liveHolder(record, now);
  return { record, instance: holder && describeHolder(holder) };
}

/** The `resync` or `rewind` that a sink at this position has yet to take up. */
export function dueCommand(record: SinkRecord | undefined, position: Position | undefined): SinkCommand | undefined {
  if (!record?.pending || record.pending.id === position?.steeredBy) return undefined;
  const { id, command, tables, snapshot_id } = record.pending;
  return command === 'rewind' ? { id, kind: 'rewind', snapshotId: snapshot_id ?? 0 } : { id, kind: 'resync', tables };
}

export function isRunningIn(store: OffsetStore, name: string): (sink: string, pipeline?: string) => Promise<boolean> {
  return async (sink, pipeline = name) => !!(await lookUp(store, { name: pipeline, sink })).instance;
}
