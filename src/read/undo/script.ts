import type { Session } from '../../engine/session.js';
import { ident } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { LakewakeError, messageOf } from '../../errors/error.js';
import { alias, declaredType, displayName, isNested, type Column, type Table } from '../../source/schema.js';
import { literalOf, NO_LITERAL } from './literals.js';
import { sameRow, type Rewrite } from './reversal.js';

/** A piece of the script: text, or a stored table of `_line`s to go after `INSERT INTO into VALUES`. */
export type Piece = string | { into: string; lines: string };

/** Whether the table is there, or must be made because the commit dropped it or gave it other columns. */
export type Making = 'keep' | 'create' | 'replace';

const NOW = 'lakewake_undo_now';
const THEN = 'lakewake_undo_then';
const CONTROLS = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/** A comment that no text can end. */
export function comment(text: string): string {
  return `-- ${text.replace(CONTROLS, ' ')}\n`;
}

export function plainLiteral(text: string): string {
  return `'${text.replace(CONTROLS, ' ').replaceAll("'", "''")}'`;
}

function definitions({ columns }: Table): string {
  return columns.map((column) => `${ident(column.name)} ${declaredType(column)}`).join(', ');
}

function digestOf(rows: string): string {
  return `(SELECT sum(hash(CAST(row(*COLUMNS(*)) AS VARCHAR))) FROM ${rows})`;
}

async function storeLines(workspace: Workspace, table: Table, rows: string): Promise<string> {
  const cells = table.columns.map((column) => literalOf(column, alias(column)));
  const firstScalar = table.columns.filter((column) => !isNested(column) && column.type !== 'variant').slice(0, 1);
  try {
    const lines = `SELECT '  (' || concat_ws(', ', coalesce(CAST(_pair AS VARCHAR), 'NULL'), ${cells.join(', ')}) || ')' AS _line
      FROM ${rows} ORDER BY ${[...firstScalar.map(alias), '_pair'].join(', ')}`;
    return (await workspace.store(lines)).table;
  } catch (error) {
    if (!messageOf(error).includes(NO_LITERAL)) throw error;
    const name = displayName(table);
    throw new LakewakeError('UNDO_IMPOSSIBLE', `${name} has a value that SQL cannot spell exactly.`, { table: name });
  }
}

/** The statements that rewrite one table, and that fail if its rows have changed since they were worked out. */
export async function scriptOf(
  workspace: Workspace,
  rewrite: Rewrite,
  { making, headId, schemaParts }: { making: Making; headId: number; schemaParts: string[] },
): Promise<Piece[]> {
  const { table, now, then, pairs, changed, alreadyThere } = rewrite;
  const target = ident(...schemaParts, table.name);
  let pair = 'pair';
  while (table.columns.some(({ name }) => name.toLowerCase() === pair)) pair = `_${pair}`;
  const of = (row: string) => (column: Column) => `${row}.${ident(column.name)}`;
  const equals = (row: string): string => sameRow(table.columns, of('t'), of(row)).join('\n  AND ');
  const names = table.columns.map(({ name }) => ident(name)).join(', ');
  const sides = [
    { name: NOW, rows: now, expected: now.rows, role: 'The rows as they are now.' },
    { name: THEN, rows: then, expected: alreadyThere, role: 'The rows as they will be.' },
  ].filter(({ rows }) => rows.rows > 0);

  const actions = { 'to remove': now.rows - pairs, 'to change back': pairs, 'to put back': then.rows - pairs };
  const summary = Object.entries(actions).flatMap(([action, count]) => (count ? [`${count} ${action}`] : []));
  const pieces: Piece[] = ['\n', comment(`${displayName(table)}: ${summary.join(', ') || 'no rows'}`)];
  const complaint = plainLiteral(
    `${displayName(table)} has changed since this script was made. Run lakewake undo again.`,
  );
  const failIf = (test: string): string => `SELECT error(${complaint}) AS conflict\nWHERE ${test};\n`;
  if (making === 'replace')
    pieces.push(failIf(`${digestOf(target)}\nIS DISTINCT FROM ${digestOf(`${target} AT (VERSION => ${headId})`)}`));
  if (making !== 'keep') {
    pieces.push(comment('The table gets its old columns, but not its old defaults, constraints or partitioning.'));
    if (making === 'create' && table.schema !== 'main')
      pieces.push(
        ...schemaParts.map((_, last) => `CREATE SCHEMA IF NOT EXISTS ${ident(...schemaParts.slice(0, last + 1))};\n`),
      );
    pieces.push(`CREATE ${making === 'replace' ? 'OR REPLACE ' : ''}TABLE ${target} (${definitions(table)});\n`);
    // A CREATE that fails does not abort the transaction.
    pieces.push(failIf(`EXISTS (FROM ${target})`));
  }
  for (const { name, rows, role } of sides) {
    pieces.push(comment(role), `CREATE OR REPLACE TEMP TABLE ${name} (${pair} BIGINT, ${definitions(table)});\n`);
    pieces.push({ into: name, lines: await storeLines(workspace, table, rows.table) });
  }
  if (making === 'keep' && sides.length) {
    const checks = sides.map(
      ({ name, expected }) =>
        `(SELECT count(*) FROM ${target} t SEMI JOIN ${name} u\n  ON ${equals('u')}) <> ${expected}`,
    );
    pieces.push(failIf(checks.join('\nOR ')));
  }
  if (now.rows > pairs)
    pieces.push(`DELETE FROM ${target} t USING ${NOW} n\nWHERE n.${pair} IS NULL\n  AND ${equals('n')};\n`);
  if (pairs) {
    const assignments = changed.map((column) => `${ident(column.name)} = ${of('u')(column)}`).join(', ');
    pieces.push(
      `UPDATE ${target} t SET ${assignments}\nFROM ${NOW} n JOIN ${THEN} u USING (${pair})\nWHERE ${equals('n')};\n`,
    );
  }
  if (then.rows > pairs)
    pieces.push(`INSERT INTO ${target} (${names})\nSELECT ${names} FROM ${THEN} WHERE ${pair} IS NULL;\n`);
  return [...pieces, ...sides.map(({ name }) => `DROP TABLE ${name};\n`)];
}

/** The script's text, a little at a time. */
export async function* textOf(session: Session, pieces: readonly Piece[]): AsyncGenerator<string> {
  for (const piece of pieces) {
    if (typeof piece === 'string') yield piece;
    else {
      for await (const chunk of session.stream(`SELECT _line FROM ${piece.lines}`)) {
        yield `INSERT INTO ${piece.into} VALUES\n${(chunk.getColumnValues(0) as string[]).join(',\n')};\n`;
      }
    }
  }
}
