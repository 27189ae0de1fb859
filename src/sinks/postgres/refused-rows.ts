// Postgres names no row when it refuses one, or names it by cells that an error may not carry. These find its key.
import type pg from 'pg';
import { ident, postgresLiteral, type Relation } from '../../engine/sql.js';
import { jsonRow } from '../../events/json-values.js';
import type { DeltaChange, MirrorBatch, MirrorChange, ReconcileChange } from '../../source/batch.js';
import { alias, displayName, type Table } from '../../source/schema.js';
import { hasColumns } from './alter-columns.js';
import { fieldsOf } from './cells.js';
import { hasState } from './connection.js';
import { KEY_PREFIX } from './ddl.js';
import { explainPostgres } from './explain-postgres.js';
import { columnName, mirrorPlace, quoted } from './names.js';
import { describe } from './own-tables.js';
import { intoTable, mirrored, ownRows } from './row-sql.js';
import { hasStore } from './store-tables.js';
import type { Rows } from './transfer.js';
import type { Workspace } from './workspace.js';

type RowChange = DeltaChange | ReconcileChange;

/** The SQLSTATE with which a search reports its find. */
export const FOUND_STATE = 'LW001';
const TRIAL = { schema: 'pg_temp', table: 'lakewake_trial' };

export function addedRows(change: RowChange): Relation {
  return change.kind === 'delta' ? `SELECT * FROM (${change.rows.relation}) WHERE _sign = 1` : change.contents;
}

/** Each added row as its `key` and one array of `cells`, which Postgres can stage however wide the row is. */
function asTexts({ settings }: Workspace, change: RowChange): { rows: Rows; cells: string[] } {
  const columns = fieldsOf(change.table, settings.replace_nul);
  const texts = columns.map(({ text }) => `CAST(${text} AS VARCHAR)`);
  const fields = [
    { name: 'key', type: 'text', text: jsonRow(change.table.key, alias) },
    { name: 'cells', type: 'jsonb', text: `CAST(to_json([${texts.join(', ')}]) AS VARCHAR)` },
  ];
  return {
    rows: { fields, relation: addedRows(change), count: Infinity },
    cells: columns.map(({ type }, index) => `CAST(r.cells ->> ${index} AS ${type})`),
  };
}

/** A search that fails must not hide the error that it was to explain. */
async function search({ postgres }: Workspace, work: () => Promise<string | undefined>): Promise<string | undefined> {
  await postgres.rollback();
  try {
    await postgres.begin();
    return await work();
  } catch {
    return undefined;
  } finally {
    await postgres.rollback();
  }
}

/** The key of a row that is refused by itself, with this SQLSTATE: for its size, an index, a CHECK or a NOT NULL. */
export function findRefusedRow(workspace: Workspace, change: RowChange, state: string): Promise<string | undefined> {
  const { postgres, transfer, settings } = workspace;
  const { table } = change;
  const { rows, cells } = asTexts(workspace, change);
  return search(workspace, async () => {
    const found = await describe(postgres, mirrorPlace(change.previous ?? table, settings), await hasStore(postgres));
    const types = fieldsOf(table, undefined).map(({ type }) => type);
    const columns =
      found && hasColumns(found, table)
        ? `LIKE ${quoted(found.place)} INCLUDING ALL`
        : table.columns.map((column, index) => `${ident(columnName(column))} ${types[index]}`).join(', ');
    await postgres.run(`CREATE TEMP TABLE ${quoted(TRIAL)} (${columns})`);
    // The key's own index is left out, since its refusal has a better message.
    if (found?.indexes.some(({ name }) => name.startsWith(KEY_PREFIX)))
      await postgres.run(`ALTER TABLE ${quoted(TRIAL)} DROP CONSTRAINT IF EXISTS ${TRIAL.table}_pkey`);
    const block = (source: string): string =>
      `DECLARE r record; BEGIN
         FOR r IN SELECT * FROM ${source} LOOP INSERT INTO ${intoTable(TRIAL, table)} VALUES (${cells.join(', ')}); END LOOP;
       EXCEPTION WHEN SQLSTATE '${state}' THEN RAISE SQLSTATE '${FOUND_STATE}' USING DETAIL = r.key; END`;
    const refusal = await transfer.stageInTable(rows, [], ({ source }) =>
      postgres.attempt([FOUND_STATE], `DO ${postgresLiteral(block(source))}`),
    );
    return typeof refusal === 'number' ? undefined : refusal.detail;
  });
}

/** One of the two tables of a foreign key. */
interface End {
  refers: boolean;
  schema: string;
  table: string;
  columns: string[];
}

function endsOf({ postgres }: Workspace, { schema, table, constraint }: pg.DatabaseError): Promise<End[]> {
  return postgres.rows<End>(
    `SELECT refers, nspname AS schema, relname AS "table", ARRAY(SELECT attname::text
       FROM unnest(numbers) WITH ORDINALITY u(number, place) JOIN pg_attribute ON attrelid = c.oid AND attnum = number
       ORDER BY place) AS columns
     FROM pg_constraint k, LATERAL (VALUES (true, conrelid, conkey), (false, confrelid, confkey)) e(refers, relation, numbers)
       JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace
     WHERE conname = $3 AND conrelid = to_regclass(format('%I.%I', $1::text, $2::text))`,
    [schema, table, constraint],
  );
}

/** The row at one end whose cells Postgres quotes, as `(a, b)=(1, 2)`: one that the change adds, or one that it removes. */
async function keyAt(workspace: Workspace, end: End, change: RowChange, detail: string): Promise<string | undefined> {
  const { postgres, transfer } = workspace;
  const first = async (key: string, from: string, values: string[]): Promise<string | undefined> => {
    const quotation = `$2::text || concat_ws(', ', ${values.join(', ')}) || ')'`;
    const sql = `SELECT ${key} AS key FROM ${from} WHERE strpos($1, ${quotation}) > 0 LIMIT 1`;
    return (await postgres.rows<{ key: string }>(sql, [detail, `(${end.columns.join(', ')})=(`]))[0]?.key;
  };
  const before: Table = change.previous ?? change.table;
  if (!end.refers) {
    const key = `(SELECT row_to_json(k.*)::text FROM (SELECT ${before.key.map(mirrored).join(', ')}) k)`;
    const values = end.columns.map((name) => `t.${ident(name)}`);
    return first(key, ownRows(end), values);
  }
  const { rows, cells } = asTexts(workspace, change);
  const values = end.columns.map((name) => {
    const id = before.columns.find((column) => columnName(column) === name)?.id;
    return cells[change.table.columns.findIndex((column) => column.id === id)] ?? 'NULL';
  });
  return transfer.stageInTable(rows, [], ({ source }) => first('r.key', `${source} r`, values));
}

/** Throws an error that names the row which a foreign key refused, or else the error itself. */
export async function blameForeignKey(
  workspace: Workspace,
  { changes, to }: { changes: MirrorChange[]; to: Pick<MirrorBatch['to'], 'snapshotId'> },
  error: unknown,
): Promise<never> {
  if (!hasState(error, '23503')) throw error;
  let table: string | undefined;
  const key = await search(workspace, async () => {
    for (const end of await endsOf(workspace, error)) {
      for (const change of changes) {
        if (change.kind === 'drop' || !change.table.key.length) continue;
        if (quoted(mirrorPlace(change.previous ?? change.table, workspace.settings)) !== quoted(end)) continue;
        table = displayName(change.table);
        const found = await keyAt(workspace, end, change, error.detail ?? '');
        if (found) return found;
      }
    }
    return undefined;
  });
  throw key ? explainPostgres(error, { table, key, snapshot: to.snapshotId }) : error;
}
