import { ident, literal, postgresLiteral } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import { duckdbType, type Column, type Table } from '../../source/schema.js';
import type { ColumnStep } from '../mirror/column-steps.js';
import { cellText } from './cells.js';
import { dropRowIndex, lockForDdl, MOST_HASHED_COLUMNS, rowIndexOf } from './ddl.js';
import { columnName, placeName, quoted, shortName } from './names.js';
import { findOwn, register, type Found } from './own-tables.js';
import { postgresType, widensInPlace } from './types.js';
import type { Workspace } from './workspace.js';

/** A `ColumnStep` in Postgres's names. */
export type Alteration =
  | Exclude<ColumnStep, { kind: 'retype' }>
  /** `isExact` if the old values are right after the cast. */
  | { kind: 'retype'; name: string; type: string; isExact: boolean };

/** Whether the columns that lakewake made are those of `table`. */
export function hasColumns(found: Found, table: Table): boolean {
  return (
    found.columns.size === table.columns.length &&
    table.columns.every((column) => found.columns.get(columnName(column)) === postgresType(column))
  );
}

export function alterationsOf(steps: ColumnStep[]): Alteration[] {
  return steps.map((step) => {
    const name = shortName(step.name);
    if (step.kind === 'rename') return { ...step, name, newName: shortName(step.newName) };
    if (step.kind !== 'retype') return { ...step, name };
    return { kind: 'retype', name, type: postgresType(step.to), isExact: widensInPlace(step.from, step.to) };
  });
}

export function alterationsByName(found: Found, table: Table): Alteration[] {
  const wanted = new Map(table.columns.map((column) => [columnName(column), column]));
  return [
    ...[...found.columns.keys()].flatMap((name): Alteration[] => (wanted.has(name) ? [] : [{ kind: 'drop', name }])),
    ...[...wanted].flatMap(([name, column]): Alteration[] => {
      const type = postgresType(column);
      if (!found.columns.has(name)) return [{ kind: 'add', name, column }];
      return found.columns.get(name) === type ? [] : [{ kind: 'retype', name, type, isExact: false }];
    }),
  ];
}

async function defaultText({ duckdb, settings }: Workspace, column: Column): Promise<string | null> {
  if (column.initialDefault === null) return null;
  // The driver drops a leading U+FEFF, so the text comes with a character before it.
  const [row] = await duckdb.rows<{ text: string | null }>(
    `SELECT '=' || ${cellText(column, '_default', settings.replace_nul)} AS text
     FROM (SELECT CAST(${literal(column.initialDefault)} AS ${duckdbType(column)}) AS _default)`,
  );
  return row?.text?.slice(1) ?? null;
}

/** False if Postgres cannot hold the default, which old rows then lack. */
async function addColumn(workspace: Workspace, alter: string, name: string, column: Column): Promise<boolean> {
  const add = `${alter} ADD ${name} ${postgresType(column)}`;
  const text = await defaultText(workspace, column);
  if (text !== null && !text.includes('\0')) {
    const filled = `${add} DEFAULT ${postgresLiteral(text)}; ${alter} ALTER ${name} DROP DEFAULT`;
    if (typeof (await workspace.postgres.attempt(['22'], filled)) === 'number') return true;
  }
  await workspace.postgres.run(add);
  return text === null;
}

/** Old values that the new type cannot read become NULL, for a reconcile to fill in. */
async function convertColumn({ postgres }: Workspace, found: Found, name: string, type: string): Promise<void> {
  const alter = `ALTER TABLE ${quoted(found.place)} ALTER ${ident(name)} TYPE ${type} USING`;
  if (typeof (await postgres.attempt(['22', '23505'], `${alter} ${ident(name)}::text::${type}`)) === 'number') return;
  const inherited = `SELECT FROM ${quoted(found.place)} WHERE tableoid <> $1 AND ${ident(name)} IS NOT NULL LIMIT 1`;
  if (await postgres.run(inherited, [found.oid])) {
    const message = `A table that inherits from ${placeName(found.place)} would lose its values of ${name}, which becomes ${type}.`;
    throw new LakewakeError('SINK_REFUSED', message, { column: name });
  }
  // A key cannot be NULL, and no row can be matched without it.
  const isKey = found.indexes.some((index) => index.isPrimary && index.columns.includes(name));
  await postgres.run(`${isKey ? `DELETE FROM ONLY ${quoted(found.place)};` : ''} ${alter} NULL`);
}

/** Changes the columns in place. `isExact` says whether the old rows are now as the lake reads them. */
export async function alterColumns(
  workspace: Workspace,
  found: Found,
  table: Table,
  alterations: Alteration[],
): Promise<{ found: Found; isExact: boolean }> {
  const { postgres } = workspace;
  const alter = `ALTER TABLE ${quoted(found.place)}`;
  const types = new Map(found.columns);
  let isExact = true;
  let isAltered = false;
  for (const step of alterations) {
    if (step.kind === 'retype') isExact &&= step.isExact;
    if (step.kind === 'retype' && types.get(step.name) === step.type) continue;
    if (!isAltered) await lockForDdl(workspace, found.place);
    isAltered = true;
    const name = ident(step.name);
    if (step.kind === 'drop') await postgres.run(`ALTER TABLE ONLY ${quoted(found.place)} DROP ${name}`);
    else if (step.kind === 'add') isExact = (await addColumn(workspace, alter, name, step.column)) && isExact;
    else if (step.kind === 'rename') {
      await postgres.run(`${alter} RENAME ${name} TO ${ident(step.newName)}`);
      types.set(step.newName, types.get(step.name) ?? '');
    } else if (step.isExact) await postgres.run(`${alter} ALTER ${name} TYPE ${step.type}`);
    else await convertColumn(workspace, found, step.name, step.type);
  }
  if (!isAltered) return { found, isExact };
  // An index on a few of many columns may find too many rows. The next change of rows builds another.
  const hashed = rowIndexOf(found)?.columns.length ?? Infinity;
  if (2 * hashed <= Math.min(table.columns.length, MOST_HASHED_COLUMNS)) await dropRowIndex(workspace, found);
  await register(workspace, found.place, table, table.columns.map(columnName));
  return { found: (await findOwn(workspace, found.place, table)) ?? found, isExact };
}
