import { randomUUID } from 'node:crypto';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { ident, literal, type Relation } from '../../engine/sql.js';
import { displayName, type Column, type Table } from '../../source/schema.js';
import type { Inspection, SinkContext } from '../sink.js';
import { hasColumns } from './alter-columns.js';
import { fieldsOf } from './cells.js';
import { explainPostgres } from './explain-postgres.js';
import { leftoversOf } from './leftovers.js';
import { columnName, mirrorPlace, placeName, quoted } from './names.js';
import { describe, objection, type Found } from './own-tables.js';
import { bagDifference, mirrored, ownRows, staged } from './row-sql.js';
import { hasStore, readPosition } from './store-tables.js';
import { openWorkspace, type Target, type Workspace } from './workspace.js';

const FETCH_ROWS = 2000;

type Comparison = Awaited<ReturnType<Inspection['compare']>>;

/**
 * Postgres's own lookups see the newest catalog, while this transaction's queries see the old one. If the two differ,
 * the daemon has altered the table since the view was taken, and its old rows may no longer be there to read.
 */
async function isAltered({ postgres }: Workspace, found: Found): Promise<boolean> {
  return !(await postgres.run(
    `SELECT FROM pg_class c WHERE oid = $1 AND oid = to_regclass($2) AND relfilenode = pg_relation_filenode(oid)
       AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = ANY ($3)
         AND (pg_identify_object_as_address('pg_class'::regclass, attrelid, attnum)).object_names[3]
           IS DISTINCT FROM attname::text)`,
    [found.oid, quoted(found.place), [...found.columns.keys()]],
  ));
}

/** Has Postgres compare its table with the staged rows, and brings the differences back by way of a file. */
async function differencesOf(workspace: Workspace, { place }: Found, table: Table, source: string): Promise<Relation> {
  const { postgres, context } = workspace;
  const json = (valueOf: (column: Column) => string, from: string): string => {
    const cells = table.columns.map((column) => `${valueOf(column)} AS ${ident(columnName(column))}`);
    return `(SELECT row_to_json(cells.*)::text FROM (SELECT ${cells.join(', ')} FROM ${from}) cells)`;
  };
  await postgres.run(
    `DECLARE differences NO SCROLL CURSOR FOR
     SELECT CASE WHEN mirror_row IS NULL THEN 1 ELSE -1 END AS _sign, CASE WHEN mirror_row IS NULL
       THEN ${json(staged, `${source} s WHERE s.ctid = d.lake_row`)}
       ELSE ${json(mirrored, `${ownRows(place)} WHERE t.ctid = d.mirror_row`)} END AS _row
     FROM (${bagDifference(place, table, source)}) d`,
  );
  const path = join(context.engine.folder, `differences-${randomUUID()}.json`);
  const file = await open(path, 'wx');
  let longestBytes = 0;
  try {
    for (let rows; (rows = await postgres.rows(`FETCH ${FETCH_ROWS} FROM differences`)).length;) {
      const lines = rows.map((row) => `${JSON.stringify(row)}\n`);
      longestBytes = Math.max(longestBytes, ...lines.map((line) => Buffer.byteLength(line)));
      await file.appendFile(lines.join(''));
    }
  } finally {
    await file.close();
  }
  await postgres.run('CLOSE differences');
  return `SELECT * FROM read_json(${literal(path)}, format = 'newline_delimited',
    columns = {_sign: 'TINYINT', _row: 'VARCHAR'}, maximum_object_size = ${Math.max(2 ** 24, 2 * longestBytes)})`;
}

async function compare(workspace: Workspace, table: Table, lakeRows: Relation): Promise<Comparison> {
  const { postgres, duckdb, transfer, settings, context } = workspace;
  if (settings.mode === 'changelog') return { skipped: 'A change log holds events, not rows to compare.' };
  const place = mirrorPlace(table, settings);
  const found = await describe(postgres, place);
  if (!found) return { mismatch: `The mirror has no table ${placeName(place)}.` };
  const foreign = objection(found, context.owner, table);
  if (foreign) return { mismatch: foreign.message };
  if (!hasColumns(found, table)) return { mismatch: `The columns of ${placeName(place)} are not those of the lake.` };
  const count = await duckdb.count(`SELECT count(*) FROM (${lakeRows})`);
  const rows = { fields: fieldsOf(table, settings.replace_nul), relation: lakeRows, count };
  // Going back to the savepoint releases the table's lock, which would hold up the daemon's column changes.
  await postgres.run('SAVEPOINT comparing');
  const comparison = await transfer.stageInTable(rows, [], async ({ source }): Promise<Comparison> => {
    const locked = await postgres.attempt(['42P01', '3F000'], `LOCK ${quoted(place)} IN ACCESS SHARE MODE`);
    if (typeof locked !== 'number' || (await isAltered(workspace, found))) {
      return { skipped: `${displayName(table)} was altered while it was being verified. Run verify again.` };
    }
    return { differences: await differencesOf(workspace, found, table, source) };
  });
  await postgres.run('ROLLBACK TO comparing');
  return comparison;
}

/** One repeatable-read view of the sink and its offset. It raises no epoch, and holds up no change of rows. */
export async function inspect(target: Target, context: SinkContext): Promise<Inspection | undefined> {
  const workspace = await openWorkspace(target, context);
  const { postgres } = workspace;
  let inspection: Inspection | undefined;
  try {
    await postgres.begin('REPEATABLE READ');
    await postgres.run(`SET LOCAL TimeZone = 'UTC'; SET LOCAL cursor_tuple_fraction = 1`);
    const position = (await hasStore(postgres)) && (await readPosition(postgres, context.owner, target.settings));
    if (!position) return undefined;
    return (inspection = {
      position,
      compare: (table, lakeRows) =>
        compare(workspace, table, lakeRows).catch((error: unknown) => {
          throw explainPostgres(error, { table: displayName(table) });
        }),
      leftovers: (followed) =>
        leftoversOf(workspace, followed).catch((error: unknown) => {
          throw explainPostgres(error);
        }),
      close: () => workspace.close(),
    });
  } catch (error) {
    throw explainPostgres(error);
  } finally {
    if (!inspection) await workspace.close();
  }
}
