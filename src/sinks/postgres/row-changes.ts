import { ident, type Relation } from '../../engine/sql.js';
import type { DeltaChange, ReconcileChange } from '../../source/batch.js';
import { alias, aliases, displayName, identityOf, type Table } from '../../source/schema.js';
import { allEnded } from '../../util/batcher.js';
import type { Written } from '../mirror/dialect.js';
import { Diverged } from '../sink.js';
import { fieldsOf } from './cells.js';
import { hasState } from './connection.js';
import { addRowIndex, rowIndexOf } from './ddl.js';
import { assertKeyHolds, keyViolation } from './faults.js';
import { columnName } from './names.js';
import type { Found } from './own-tables.js';
import {
  bagDifference,
  distinctRows,
  intoTable,
  keyLookUp,
  ownRows,
  sameHash,
  sameKey,
  sameRow,
  staged,
} from './row-sql.js';
import { byIndex, type Rows, type Staged } from './transfer.js';
import type { Workspace } from './workspace.js';

/**
 * Gives rows their new values, and returns how many it changed. An UPDATE keeps a user's foreign keys and triggers
 * true. But it checks a unique index row by row, so rows that trade values are deleted and inserted instead.
 */
async function update(workspace: Workspace, found: Found, table: Table, rows: Staged, where: string): Promise<number> {
  const { postgres } = workspace;
  const { source, parameters } = rows;
  const target = ownRows(found.place);
  const cells = table.columns.map((column) => `${ident(columnName(column))} = ${staged(column)}`);
  const sql = `UPDATE ${target} SET ${cells.join(', ')} FROM ${source} s WHERE ${where}`;
  const losesValues = found.deletesCascade || (found.isAdopted && found.hasOwnColumns);
  const canTrade = !losesValues && found.indexes.some((index) => index.isUnique && !index.isPrimary);
  if (!canTrade) return postgres.run(sql, parameters);
  const updated = await postgres.attempt(['23505', '23P01'], sql, parameters);
  if (typeof updated === 'number') return updated;
  // Counting the deleted rows makes the DELETE finish before the first insert.
  return postgres.run(
    `WITH gone AS (DELETE FROM ${target} USING ${source} s WHERE ${where} RETURNING s.*)
     INSERT INTO ${intoTable(found.place, table)} SELECT * FROM gone WHERE (SELECT count(*) FROM gone) > 0`,
    parameters,
  );
}

/** A user's hooks see every insert as a COPY, whatever its size. */
function addRows({ transfer }: Workspace, found: Found, table: Table, rows: Rows): Promise<number> {
  return transfer[found.hooks.length ? 'copy' : 'insert'](intoTable(found.place, table), rows);
}

/** Deletes, then updates, then inserts, in a table whose primary key is the configured key. */
export async function applyKeyed(workspace: Workspace, found: Found, { table, rows }: DeltaChange): Promise<Written> {
  const { postgres, duckdb, transfer, settings } = workspace;
  const side = (sign: number): Relation => `SELECT * FROM (${rows.relation}) WHERE _sign = ${sign}`;
  const identities = (name: string): string[] =>
    table.key.map((column) => identityOf(column, `${name}.${alias(column)}`));
  const paired = (sign: number, join: 'SEMI' | 'ANTI'): Relation =>
    `SELECT one.* FROM (${side(sign)}) one ${join} JOIN (${side(-sign)}) other
     ON ${identities('one')
       .map((identity, index) => `${identity} = ${identities('other')[index]}`)
       .join(' AND ')}`;
  const updates = rows.added && rows.removed ? await duckdb.count(`SELECT count(*) FROM (${paired(1, 'SEMI')})`) : 0;
  const unpaired = (sign: number): Relation => (updates ? paired(sign, 'ANTI') : side(sign));
  const fields = fieldsOf(table, settings.replace_nul);
  const keyNames = table.key.map(alias);

  let removed = 0;
  if (rows.removed > updates) {
    const keyFields = fieldsOf(table, undefined, table.key);
    const keys = { fields: keyFields, relation: unpaired(-1), count: rows.removed - updates };
    removed += await transfer.stage(keys, keyNames, (gone) =>
      byIndex(postgres, () =>
        postgres.run(
          `DELETE FROM ${ownRows(found.place)} USING ${gone.source} s WHERE ${keyLookUp(table)}`,
          gone.parameters,
        ),
      ),
    );
  }
  let updated = 0;
  if (updates) {
    const relation = updates === rows.added ? side(1) : paired(1, 'SEMI');
    updated = await transfer.stage({ fields, relation, count: updates }, keyNames, (changed) =>
      byIndex(postgres, () => update(workspace, found, table, changed, keyLookUp(table))),
    );
  }
  if (updated !== updates || removed + updated !== rows.removed) await assertKeyHolds(workspace, table, side(1));
  if (removed + updated !== rows.removed) return { added: 0, removed: removed + updated };
  const count = rows.added - updates;
  try {
    const inserted = count && (await addRows(workspace, found, table, { fields, relation: unpaired(1), count }));
    return { added: updated + inserted, removed: removed + updated };
  } catch (error) {
    if (!hasState(error, '23505') || !found.indexes.some((key) => key.isPrimary && key.name === error.constraint)) {
      throw error;
    }
    await assertKeyHolds(workspace, table, side(1));
    // Only the whole table can tell whether the lake has the key twice, or the mirror has a stray row.
    throw new Diverged(table, `The mirror of ${displayName(table)} already has a key that the lake added.`);
  }
}

/** Changes only the rows that differ from `contents`. */
export async function reconcileKeyed(
  workspace: Workspace,
  found: Found,
  { table, contents, rowCount }: ReconcileChange,
): Promise<Written> {
  const { postgres, transfer, settings } = workspace;
  const target = ownRows(found.place);
  const rows = { fields: fieldsOf(table, settings.replace_nul), relation: contents, count: rowCount };
  return transfer.stage(rows, table.key.map(alias), async (lake) => {
    const { source, parameters } = lake;
    const deleted = await postgres.run(
      `DELETE FROM ${target} WHERE NOT EXISTS (SELECT FROM ${source} s WHERE ${sameKey(table)})`,
      parameters,
    );
    const updated = await update(workspace, found, table, lake, `${sameKey(table)} AND NOT ${sameRow(table)}`);
    const inserted = await postgres.run(
      `INSERT INTO ${intoTable(found.place, table)} SELECT ${aliases(table.columns)} FROM ${source} s
       WHERE NOT EXISTS (SELECT FROM ${target} WHERE ${sameKey(table)})`,
      parameters,
    );
    // Keys that differ in the lake can be equal in Postgres, as 30 days and a month are.
    const key = table.key.map(alias).join(', ');
    const [twice] = await postgres.rows<{ key: string }>(
      `SELECT ROW(${key})::text AS key FROM ${source} s
       WHERE (SELECT count(*) FROM ${source} s) <> (SELECT count(*) FROM ${target})
       GROUP BY ${key} HAVING count(*) > 1 LIMIT 1`,
      parameters,
    );
    if (twice) throw keyViolation(table, twice.key, 'merged');
    return { added: updated + inserted, removed: updated + deleted };
  });
}

/** Removes as many copies of each row as the lake did, then adds rows. */
export async function applyKeyless(workspace: Workspace, found: Found, { table, rows }: DeltaChange): Promise<Written> {
  const { postgres, transfer, settings } = workspace;
  const side = (sign: number, count: number): Rows => ({
    fields: fieldsOf(table, settings.replace_nul),
    relation: `SELECT * FROM (${rows.relation}) WHERE _sign = ${sign}`,
    count,
  });
  const index = (): Promise<string[]> => addRowIndex(workspace, found.place, [...found.columns.keys()]);
  if (!rows.removed) {
    const added = rows.added && (await addRows(workspace, found, table, side(1, rows.added)));
    if (added && !rowIndexOf(found)) await index();
    return { added, removed: 0 };
  }
  const hashed = rowIndexOf(found)?.columns ?? (await index());
  const remove = ({ source, parameters }: Staged): Promise<number> =>
    byIndex(postgres, () =>
      postgres.run(
        `DELETE FROM ${ownRows(found.place, 'doomed')} USING (
           SELECT matching.row_id FROM (${distinctRows(table, source)}) s,
           LATERAL (SELECT t.ctid AS row_id FROM ${ownRows(found.place)}
             WHERE ${sameHash(hashed, table)} AND ${sameRow(table)} LIMIT s.copies) matching
         ) found WHERE doomed.ctid = found.row_id`,
        parameters,
      ),
    );
  // Where a row that failed to go cannot make Postgres refuse a new one, a few new ones need not wait to hear of that.
  const isPlain = !found.hooks.length && !found.indexes.some(({ isUnique }) => isUnique);
  const few = isPlain && rows.added > 0 && (await transfer.asParameter(side(1, rows.added)));
  const [removed, inserted] = await transfer.stage(side(-1, rows.removed), [], (gone) =>
    allEnded([remove(gone), few ? transfer.insertStaged(intoTable(found.place, table), few) : 0]),
  );
  if (few || removed !== rows.removed || !rows.added) return { added: inserted, removed };
  return { added: await addRows(workspace, found, table, side(1, rows.added)), removed };
}

/** Changes only the rows that differ from `contents`. */
export async function reconcileKeyless(
  { postgres, transfer, settings }: Workspace,
  { place }: Found,
  { table, contents, rowCount }: ReconcileChange,
): Promise<Written> {
  const rows = { fields: fieldsOf(table, settings.replace_nul), relation: contents, count: rowCount };
  return transfer.stageInTable(rows, [], async ({ source }) => {
    const difference = 'pg_temp.lakewake_difference';
    await postgres.run(
      `CREATE TEMP TABLE ${difference} AS ${bagDifference(place, table, source)}; ANALYZE ${difference}`,
    );
    const removed = await postgres.run(
      `DELETE FROM ${ownRows(place)} USING ${difference} d WHERE t.ctid = d.mirror_row`,
    );
    const added = await postgres.run(
      `INSERT INTO ${intoTable(place, table)}
       SELECT ${aliases(table.columns)} FROM ${source} s JOIN ${difference} d ON s.ctid = d.lake_row`,
    );
    await postgres.run(`DROP TABLE ${difference}`);
    return { added, removed };
  });
}
