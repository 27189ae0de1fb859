import { z } from 'zod';
import type { Position, TableState } from '../source/position.js';

export const CURSOR_FORMAT = 2;

const tableName = { schema: z.string(), name: z.string() };
const byFileId = z.record(z.string(), z.int());

/** What the lake had of a table. The audit goes by these, whatever the sink is shown. */
const lakeFacts = { rows: z.int(), deadRows: byFileId.default({}), vectors: byFileId.optional() };

const markedColumns = z.array(
  z.object({
    columnId: z.int(),
    table: z.object(tableName),
    column: z.string(),
    aliases: z.array(z.string()).optional(),
  }),
);

const shape = z.strictObject({
  digest: z.string(),
  lakeName: z.object(tableName),
  formerName: z.object(tableName).optional(),
  isFiltered: z.boolean(),
  ruledAs: z.array(z.object(tableName)),
  columns: z.record(z.string(), z.object({ id: z.int(), name: z.string() })),
  masked: markedColumns,
});

/** How the sink was given a table. */
const sinkFacts = {
  key: z.array(z.int()).default([]),
  keySetting: z.array(z.string()).default([]),
  excluded: markedColumns.default([]),
  copy: z.enum(['now', 'again', 'at-head']).optional(),
};

/** What a sink knows of a table's hidden columns. */
export const hiddenTable = z.object({ ...tableName, id: z.int(), excluded: markedColumns, shape: shape.optional() });

const tableOfFormat1 = z.object({ ...tableName, id: z.int(), ...lakeFacts, ...sinkFacts });

// Strict, so that a later lakewake can add a fact that this one must not ignore.
const tableOfFormat2 = z
  .strictObject({
    ...tableName,
    id: z.int(),
    lake: z.strictObject(lakeFacts),
    sink: z.strictObject({ ...sinkFacts, shape: shape.optional(), rows: z.int().optional() }).prefault({}),
  })
  .transform(({ lake, sink: { rows, ...sink }, ...table }) => ({
    ...table,
    ...lake,
    ...sink,
    ...(rows !== undefined && { shownRows: rows }),
  }));

const command = z.union([
  z.object({ id: z.string(), kind: z.literal('resync'), tables: z.array(z.string()).optional() }),
  z.object({ id: z.string(), kind: z.literal('rewind'), snapshotId: z.int() }),
]);

function positionSchema(table: z.ZodType<TableState>): z.ZodType<Position> {
  const tables = z.array(table);
  const position = z.object({
    lakeId: z.string(),
    snapshotId: z.int(),
    snapshotTimeUs: z.int(),
    nextFileId: z.int(),
    lakeFormat: z.string().optional(),
    tables,
    split: z
      .object({ snapshotId: z.int(), part: z.int(), events: z.int(), parts: z.array(z.string()), tables })
      .optional(),
    steeredBy: z.string().optional(),
  });
  const behind = z.strictObject({
    table: z.string(),
    position: position.optional(),
    held: z.object({ code: z.string(), since: z.string() }).optional(),
    command: command.optional(),
    departed: tables.optional(),
  });
  return position.extend({ behind: z.array(behind).optional() });
}

/** Reads each format into a position, which is all the migration there is: the next commit stores the newest. */
export const POSITION_SCHEMAS = new Map([
  [1, positionSchema(tableOfFormat1)],
  [2, positionSchema(tableOfFormat2)],
]);

/** Empty lists are left out, which keeps the cursor of a lake with many tables small. */
function filled(facts: object): object | undefined {
  const entries = Object.entries(facts).filter(([, value]) =>
    typeof value === 'object' ? Object.keys(value as object).length : value !== undefined,
  );
  return entries.length ? Object.fromEntries(entries) : undefined;
}

export function storedTable({ id, schema, name, rows, deadRows, vectors, ...given }: TableState): object {
  const { key, keySetting, excluded, copy, shape, shownRows } = given;
  const sink = filled({ key, keySetting, excluded, copy, shape, rows: shownRows });
  return { id, schema, name, lake: filled({ rows, deadRows, vectors }), sink };
}
