import type { Relation } from '../../engine/sql.js';
import { onSink } from '../../errors/codes.js';
import { LakewakeError, messageOf } from '../../errors/error.js';
import { jsonRow } from '../../events/json-values.js';
import type { DeltaChange, ReconcileChange } from '../../source/batch.js';
import { alias, displayName, type Column, type Table } from '../../source/schema.js';
import { findBrokenKey } from '../broken-key.js';
import { fieldsOf } from './cells.js';
import { hasState } from './connection.js';
import { KEY_PREFIX } from './ddl.js';
import { explainPostgres, shortened } from './explain-postgres.js';
import { addedRows, blameForeignKey, findRefusedRow, FOUND_STATE } from './refused-rows.js';
import type { Workspace } from './workspace.js';

const REASONS: [RegExp, string][] = [
  [/^(?:22021|22P05)/, "U+0000, or a character that the database's encoding lacks"],
  [/^(?:22008|22007|22009|22015)/, 'a date, time or interval beyond the range of Postgres'],
  [/^22003/, 'a number beyond the range of Postgres'],
  [/^22P02/, 'text that is not JSON as Postgres reads it'],
];

export function keyViolation(table: Table, fullKey: string, kind: 'shared' | 'null' | 'merged'): LakewakeError {
  const context = { table: displayName(table), key: shortened(fullKey) };
  const message = {
    shared: `Two live rows of ${context.table} have the key ${context.key}.`,
    null: `A row of ${context.table} has a NULL in its key ${context.key}.`,
    merged: `Two keys of ${context.table} differ in the lake and are equal in Postgres: ${context.key}.`,
  }[kind];
  return new LakewakeError('POSTGRES_KEY_VIOLATED', message, context);
}

/** Throws if the rows hold a key twice, or a NULL in one. */
export async function assertKeyHolds({ duckdb }: Workspace, table: Table, rows: Relation): Promise<void> {
  const broken = await findBrokenKey(duckdb, table, rows);
  if (broken) throw keyViolation(table, broken.key, broken.hasNull ? 'null' : 'shared');
}

/** Whether the error may mean that Postgres cannot hold some cell. DuckDB's binary writer refuses some itself. */
export function isRefusedValue(error: unknown): boolean {
  return hasState(error, '22') || /NULL-byte|out of range for Postgres/.test(messageOf(error));
}

export interface Suspect {
  column: Column;
  /** The Postgres type, and DuckDB SQL for the text that was sent as it. */
  type: string;
  text: string;
}

/** Types of which Postgres takes every value. */
const ALWAYS_FIT = /^(?:boolean|smallint|integer|bigint|numeric|real|double|uuid|bytea)/;

/** Finds a cell that Postgres refuses, and returns the error that names it. `rows` has each `c<id>`, and `_snapshot`. */
export async function findRefusedCell(
  workspace: Workspace,
  table: Table,
  rows: Relation,
  suspects: Suspect[],
): Promise<LakewakeError | undefined> {
  try {
    return await judgeCells(workspace, table, rows, suspects);
  } catch (error) {
    if (!workspace.context.signal.aborted) throw error;
    // The end of a rehearsal's time must not hide the refusal.
    const message = `${displayName(table)} holds a value that Postgres refuses. The search for its row was cut short.`;
    const remedy = '`lakewake check` with a longer `--rehearse-for` names the row.';
    return new LakewakeError('VALUE_UNSUPPORTED', message, { table: displayName(table), remedy });
  }
}

/** Postgres is the judge: the cells go to it as bytes, a column at a time, and it reads each. */
async function judgeCells(
  { postgres, transfer }: Workspace,
  table: Table,
  rows: Relation,
  suspects: Suspect[],
): Promise<LakewakeError | undefined> {
  const asBytes = (name: string, text: string): { name: string; type: string; text: string } => ({
    name,
    type: 'bytea',
    text: String.raw`'\x' || hex(encode(${text}))`,
  });
  await postgres.rollback();
  for (const { column, type, text } of suspects.filter((suspect) => !ALWAYS_FIT.test(suspect.type))) {
    const fields = [
      asBytes('cell', text),
      asBytes('key', jsonRow(table.key, alias)),
      { name: 'snapshot', type: 'bigint', text: '_snapshot' },
    ];
    const found = await postgres.transaction(() =>
      transfer.stageInTable({ fields, relation: rows, count: Infinity }, [], ({ source }) =>
        postgres.attempt(
          [FOUND_STATE],
          `DO $$ DECLARE r record; BEGIN
             FOR r IN SELECT * FROM ${source} LOOP PERFORM CAST(convert_from(r.cell, 'UTF8') AS ${type}); END LOOP;
           EXCEPTION WHEN data_exception THEN RAISE SQLSTATE '${FOUND_STATE}'
             USING DETAIL = concat_ws(' ', SQLSTATE, r.snapshot, encode(r.key, 'hex'));
           END $$`,
        ),
      ),
    );
    if (typeof found === 'number') continue;
    const [state = '', snapshot, hex = ''] = found.detail?.split(' ') ?? [];
    const key = table.key.length ? shortened(Buffer.from(hex, 'hex').toString()) : undefined;
    const reason = REASONS.find(([states]) => states.test(state))?.[1] ?? `a value that Postgres refuses (${state})`;
    const isNul = reason.startsWith('U+0000') && !table.key.some(({ id }) => id === column.id);
    const message = `The column ${column.name} of ${displayName(table)} holds ${reason}, in ${key ? `the row ${key}` : 'a row'} at snapshot ${snapshot}.`;
    return new LakewakeError('VALUE_UNSUPPORTED', message, {
      table: displayName(table),
      column: column.name,
      key,
      snapshot: Number(snapshot),
      remedy: `${isNul ? "Set the sink's `replace_nul`, mend" : 'Mend'} the value in the lake, or leave the column out with \`exclude_columns\`. Then run ${onSink('resume')}, or for a change log that must pass the value by, ${onSink('resync')}.`,
    });
  }
  return undefined;
}

async function longestKey({ duckdb }: Workspace, table: Table, rows: Relation): Promise<LakewakeError> {
  const [row] = await duckdb.rows<{ key: string }>(
    `SELECT arg_max(key, strlen(key)) AS key FROM (SELECT ${jsonRow(table.key, alias)} AS key FROM (${rows}))`,
  );
  const context = { table: displayName(table), key: shortened(row?.key ?? '') };
  const message = `A key of ${context.table} is too long for an index in Postgres. The longest is ${context.key}.`;
  return new LakewakeError('VALUE_UNSUPPORTED', message, { ...context, remedy: 'Choose another `key`, or none.' });
}

/** Throws an error that names the key or the cell for which Postgres refused a change, or else the error itself. */
export async function blame(
  workspace: Workspace,
  change: DeltaChange | ReconcileChange,
  snapshot: number,
  error: unknown,
): Promise<never> {
  const { table } = change;
  const isDelta = change.kind === 'delta';
  const rows = isDelta ? `SELECT * EXCLUDE (_snapshot) FROM (${change.rows.relation})` : change.contents;
  const added = addedRows(change);
  if (hasState(error, '23502', '23505')) await assertKeyHolds(workspace, table, added);
  if (hasState(error, '23505') && error.constraint?.startsWith(KEY_PREFIX)) {
    throw keyViolation(table, /\(.*\)=\(.*\)/s.exec(error.detail ?? '')?.[0] ?? '', 'merged');
  }
  if (hasState(error, '23503'))
    await blameForeignKey(workspace, { changes: [change], to: { snapshotId: snapshot } }, error);
  if (hasState(error, '54000', '23502', '23514') && table.key.length) {
    const isIndex = /index row/.test(error.message);
    if (isIndex && error.constraint?.startsWith(KEY_PREFIX)) throw await longestKey(workspace, table, added);
    const key = await findRefusedRow(workspace, change, error.code ?? '');
    if (key) throw explainPostgres(error, { table: displayName(table), key, snapshot });
    // Postgres does not name the index of a very long entry. If it is not a user's, it is the key's.
    if (isIndex && !error.constraint) throw await longestKey(workspace, table, added);
  }
  if (!isRefusedValue(error)) throw error;
  const fields = fieldsOf(table, workspace.settings.replace_nul);
  const suspects = table.columns.flatMap((column, index) => (fields[index] ? { ...fields[index], column } : []));
  throw (
    (await findRefusedCell(workspace, table, `SELECT *, ${snapshot} AS _snapshot FROM (${rows})`, suspects)) ?? error
  );
}
