import { z } from 'zod';
import { LakewakeError } from '../errors/error.js';
import { couldBeSameLake } from '../source/catalog/lake-identity.js';
import type { Position } from '../source/position.js';

export const CURSOR_FORMAT = 1;

/** Whose offset it is. */
export interface Owner {
  /** The pipeline's name. */
  name: string;
  sink: string;
  /** The lake that feeds the sink, where it is known. */
  lakeId?: string;
}

const tableName = { schema: z.string(), name: z.string() };

// Empty lists are left out when stored, which keeps the cursor of a lake with many tables small.
const tableState = z.object({
  ...tableName,
  id: z.int(),
  key: z.array(z.int()).default([]),
  keySetting: z.array(z.string()).default([]),
  excluded: z
    .array(
      z.object({
        columnId: z.int(),
        table: z.object(tableName),
        column: z.string(),
        aliases: z.array(z.string()).optional(),
      }),
    )
    .default([]),
  rows: z.int(),
  deadRows: z.record(z.string(), z.int()).default({}),
  vectors: z.record(z.string(), z.int()).optional(),
  copy: z.enum(['now', 'again', 'at-head']).optional(),
});

const storedCursor = z.object({
  format: z.literal(CURSOR_FORMAT),
  name: z.string(),
  sink: z.string(),
  lakeId: z.string(),
  snapshotId: z.int(),
  snapshotTimeUs: z.int(),
  nextFileId: z.int(),
  lakeFormat: z.string().optional(),
  tables: z.array(tableState),
  split: z
    .object({
      snapshotId: z.int(),
      part: z.int(),
      events: z.int(),
      parts: z.array(z.string()),
      tables: z.array(tableState),
    })
    .optional(),
  steeredBy: z.string().optional(),
});

const encodedStates = new WeakMap<object, string>();

/** A batch replaces the states of the tables that it touches and shares the rest, so those are encoded once. */
function encodeState(state: Position['tables'][number]): string {
  let text = encodedStates.get(state);
  if (text === undefined) {
    const filled = Object.entries(state).filter(
      ([, value]) => typeof value !== 'object' || Object.keys(value as object).length,
    );
    encodedStates.set(state, (text = JSON.stringify(Object.fromEntries(filled))));
  }
  return text;
}

/** The text that a sink stores in the transaction of its data. */
export function encodeCursor(owner: Owner, { tables, ...place }: Position): string {
  const head = JSON.stringify({ format: CURSOR_FORMAT, name: owner.name, sink: owner.sink, ...place });
  return `${head.slice(0, -1)},"tables":[${tables.map(encodeState).join(',')}]}`;
}

/** Reads a stored cursor. Refuses a newer format, and the cursor of another pipeline or lake. */
export function decodeCursor(owner: Owner, text: string): Position {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    throw new LakewakeError('OFFSET_DAMAGED', `The offset stored in sink ${owner.sink} is not JSON.`);
  }
  const { data: { format } = { format: 0 } } = z.object({ format: z.number() }).safeParse(json);
  if (format > CURSOR_FORMAT) {
    throw new LakewakeError(
      'OFFSET_FORMAT_NEWER',
      `The offset of sink ${owner.sink} has format ${format}, and this lakewake reads up to ${CURSOR_FORMAT}.`,
    );
  }
  const parsed = storedCursor.safeParse(json);
  if (!parsed.success) {
    const field = parsed.error.issues[0]?.path.join('.');
    throw new LakewakeError('OFFSET_DAMAGED', `The offset stored in sink ${owner.sink} has a wrong field: ${field}.`);
  }
  const { name, lakeId, snapshotId, snapshotTimeUs, nextFileId, lakeFormat, tables, split, steeredBy } = parsed.data;
  if (name !== owner.name) {
    throw new LakewakeError(
      'SINK_FOREIGN',
      `Sink ${owner.sink} belongs to another pipeline, "${name}", and this one is "${owner.name}".`,
    );
  }
  if (owner.lakeId && !couldBeSameLake(lakeId, owner.lakeId)) {
    throw new LakewakeError('SINK_FOREIGN', `Sink ${owner.sink} belongs to another lake: a different catalog fed it.`);
  }
  return {
    lakeId,
    snapshotId,
    snapshotTimeUs,
    nextFileId,
    ...(lakeFormat && { lakeFormat }),
    tables,
    ...(split && { split }),
    ...(steeredBy && { steeredBy }),
  };
}
