import { z } from 'zod';
import { remedyFor } from '../errors/codes.js';
import { errorCodes, LakewakeError, type ErrorCode } from '../errors/error.js';
import { redact } from '../errors/secrets.js';
import { snapshotTime, type Position } from '../source/position.js';
import { parseJson } from '../util/json.js';
import { hiddenTable } from './cursor-formats.js';
import type { Owner } from './cursor.js';

export const RECORD_FORMAT = 1;

const time = z.iso.datetime();

const holder = z.object({
  /** New for each run. */
  id: z.string(),
  host: z.string(),
  pid: z.int(),
  /** Equal for two processes only if a pid means the same to both. */
  pid_space: z.string(),
  /** Tells the process from a later one with its pid, where the system says. */
  pid_started: z.string().optional(),
});

const command = z.object({
  id: z.string(),
  command: z.enum(['pause', 'resume', 'resync', 'rewind', 'forget']),
  at: time,
  by: z.string(),
  tables: z.array(z.string()).optional(),
  /** Leftover tables to drop after a `resync`. An earlier release could not read a new kind of command, and skips this. */
  prune: z.array(z.string()).optional(),
  snapshot_id: z.int().optional(),
});

const loggedCommand = command.extend({ format: z.literal(RECORD_FORMAT), name: z.string(), sink: z.string() });

const error = z.object({
  code: z.string(),
  message: z.string(),
  remedy: z.string(),
  since: time,
  table: z.string().optional(),
  column: z.string().optional(),
  key: z.string().optional(),
  snapshot: z.int().optional(),
});

const unselected = z.object({
  table: z.string(),
  kind: z.enum(['table', 'adopted', 'topic']),
  /** Its name in the sink. */
  place: z.string(),
  /** Why it was not pruned. */
  refusal: z.string().optional(),
});

const sinkRecord = z.object({
  format: z.literal(RECORD_FORMAT),
  name: z.string(),
  sink: z.string(),
  lake_id: z.string().optional(),
  /** What the sink had committed when this was written. It may have gone on since. */
  snapshot_id: z.int().optional(),
  snapshot_time: time.optional(),
  /** The oldest snapshot that the sink needs: its own, one pinned for a copy, or the target of a rewind. */
  needed_snapshot_id: z.int().optional(),
  /** A stream has yet to finish a copy, so its own snapshot is not delivered whole. */
  copying: z.boolean().optional(),
  /** As the last holder of the lease left it. */
  state: z.enum(['running', 'retrying', 'paused', 'stopped', 'idle']),
  error: error.optional(),
  /** The tables that do not stand at `snapshot_id`. One with an error is held, and one without is being copied. */
  behind: z.array(z.object({ table: z.string(), snapshot_id: z.int().optional(), error: error.optional() })).optional(),
  unselected: z.array(unselected).optional(),
  /** For readers that keep no offset. It outlasts the names that an expiry takes from the catalog. */
  hidden: z.array(hiddenTable).optional().catch(undefined),
  /** The whole offset of a sink that cannot hold one, and who may move it. */
  kept: z.object({ fence: z.string(), stream: z.string(), cursor: z.string().optional() }).optional(),
  /** Set if it was written over a record that could not be read, and that may have had `kept`. */
  replaces_damaged: z.boolean().optional(),
  /** For a sink that many people may run: which of their files this is, and whose. */
  replica: z.object({ id: z.string(), of: z.string() }).optional(),
  /** After this it counts as abandoned, and needs no snapshot. */
  needed_until: time.optional(),
  lease: z.object({ holder, until: time }).optional(),
  /** The `pause` in force. */
  paused: command.optional(),
  /** The `resync` or `rewind` that is still to be carried out. */
  pending: command.optional(),
  last_command: command.optional(),
  /** The id of the last command that the holder of the lease has acted on. */
  heeded: z.string().optional(),
  updated_at: time,
});

/** The process that holds a lease. */
export type Holder = z.infer<typeof holder>;
/** Something that a person told a sink to do. */
export type Command = z.infer<typeof command>;
export type RecordedError = z.infer<typeof error>;
/** A table that a sink no longer follows, and still has rows of. */
export type Unselected = z.infer<typeof unselected>;
export type Hidden = z.infer<typeof hiddenTable>;
export type LoggedCommand = z.infer<typeof loggedCommand>;
/** The lake's copy of one sink's offset, with its lease and what it was told to do. Only `kept` decides where to resume. */
export type SinkRecord = z.infer<typeof sinkRecord>;

export function newRecord(owner: Owner, now: Date): SinkRecord {
  return { format: RECORD_FORMAT, name: owner.name, sink: owner.sink, state: 'idle', updated_at: now.toISOString() };
}

/** A resync of every table is leave to start afresh in a sink that has lost its own offset. */
export function startsAfresh(record: SinkRecord | undefined): boolean {
  return record?.pending?.command === 'resync' && !record.pending.tables;
}

export function refuseNewerFormat(format: unknown, place: string): void {
  if (typeof format !== 'number' || format <= RECORD_FORMAT) return;
  const message = `The offset in ${place} has format ${format}, and this lakewake reads up to ${RECORD_FORMAT}.`;
  throw new LakewakeError('OFFSET_FORMAT_NEWER', message);
}

/** Undefined if the text is damaged. Refuses a newer format. */
export function decodeRecord(text: string, place: string): SinkRecord | undefined {
  const json = parseJson(text);
  refuseNewerFormat((json as { format?: unknown } | null | undefined)?.format, place);
  return sinkRecord.safeParse(json).data;
}

export function damagedRecord(place: string): LakewakeError {
  return new LakewakeError('OFFSET_DAMAGED', `The copy of an offset in ${place} cannot be read.`, {
    remedy: 'Run that sink, which writes the copy anew from its own offset. If the sink is retired, delete the copy.',
  });
}

/** Undefined for an entry that is cut short, or has another format. */
export function decodeCommand(text: string): LoggedCommand | undefined {
  return loggedCommand.safeParse(parseJson(text)).data;
}

/** The oldest of the snapshots that are defined, and never one before the first. */
export function oldestOf(...snapshotIds: (number | undefined)[]): number | undefined {
  const defined = snapshotIds.filter((id) => id !== undefined);
  return defined.length ? Math.max(0, Math.min(...defined)) : undefined;
}

/** The tables of a position of which rules hide something. Undefined if there are none. */
export function hiddenIn({ tables, behind = [] }: Pick<Position, 'tables' | 'behind'>): Hidden[] | undefined {
  const hidden = [
    ...tables,
    ...behind.flatMap(({ position, departed = [] }) => [...(position?.tables ?? []), ...departed]),
  ]
    .filter(({ excluded, shape }) => excluded.length > 0 || shape)
    .map(({ schema, name, id, excluded, shape }) => ({ schema, name, id, excluded, ...(shape && { shape }) }));
  return hidden.length ? hidden : undefined;
}

/** What the lake's copy says of a sink's position. `planned` is the snapshot of the batch in hand. */
export function offsetCopyOf(
  position: Position | undefined,
  planned?: number,
): Pick<SinkRecord, 'snapshot_id' | 'snapshot_time' | 'needed_snapshot_id' | 'copying' | 'behind' | 'hidden'> {
  const behind = position?.behind?.map(({ table, position: own, held }) => ({
    table,
    snapshot_id: own?.snapshotId,
    error: held && standardError({ ...held, table }),
  }));
  const snapshotsBehind = (position?.behind ?? []).flatMap(({ position: own, command }) => [
    own?.snapshotId,
    command?.kind === 'rewind' ? command.snapshotId : undefined,
  ]);
  return {
    snapshot_id: position?.snapshotId,
    snapshot_time: position && snapshotTime({ timeUs: position.snapshotTimeUs }).toISOString(),
    needed_snapshot_id: oldestOf(position?.snapshotId, position?.split?.snapshotId, planned, ...snapshotsBehind),
    behind,
    hidden: position && hiddenIn(position),
    copying: position?.tables.some(({ copy }) => copy) || undefined,
  };
}

/** An error in the standard wording of its code, which names no row. */
export function standardError({ code, ...facts }: Omit<RecordedError, 'message' | 'remedy' | 'key'>): RecordedError {
  const { meaning, remedy } = errorCodes[Object.hasOwn(errorCodes, code) ? (code as ErrorCode) : 'UNEXPECTED'];
  return { code, message: meaning, remedy: remedyFor(remedy), ...facts };
}

export function recordedError(error: LakewakeError, earlier?: RecordedError): RecordedError {
  const { code, message, remedy, context } = error;
  const since = earlier?.since ?? new Date().toISOString();
  return { code, message: redact(message), remedy: redact(remedy), since, ...context };
}
