import type { Session } from '../../engine/session.js';
import { ident } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { LakewakeError, messageOf } from '../../errors/error.js';
import type { DeltaChange, MirrorChange, ReconcileChange, SignedRows } from '../../source/batch.js';
import { initialValue } from '../../source/rows/projection.js';
import { displayName, duckdbType, nameKey, type Table, type TableName } from '../../source/schema.js';
import type { Logger } from '../../util/logger.js';
import type { ColumnStep } from '../mirror/column-steps.js';
import type { MirrorDialect, Written } from '../mirror/dialect.js';
import { Diverged } from '../sink.js';
import { foldedName, type Inventory } from './inventory.js';
import { MIRROR, mirrorTable } from './mirror-file.js';
import { deleteEqual, deleteExactly, differenceTo, hasColumns, insertAdded, insertRows } from './mirror-rows.js';

/** A delete took equal rows that had to stay. The batch is tried again, more slowly for that table. */
export class HasEqualRows extends Error {}

/** DuckDB's ways of saying that a table is not what the statement assumes. */
const NOT_AS_ASSUMED = /^(?:Catalog|Binder|Dependency|Not implemented) Error/;

function asDiverged(table: TableName, reason?: Diverged['reason']): (error: unknown) => never {
  return (error) => {
    if (!NOT_AS_ASSUMED.test(messageOf(error))) throw error;
    throw new Diverged(table, `The mirror's ${displayName(table)} is missing or has other columns.`, reason);
  };
}

function alterations(step: ColumnStep): string[] {
  const name = ident(step.name);
  switch (step.kind) {
    case 'drop':
      return [`DROP COLUMN ${name}`];
    case 'rename':
      return [`RENAME COLUMN ${name} TO ${ident(step.newName)}`];
    case 'retype':
      return [`ALTER COLUMN ${name} TYPE ${duckdbType(step.to)}`];
    case 'add': {
      const add = `ADD COLUMN ${name} ${duckdbType(step.column)}`;
      return step.column.initialDefault === null
        ? [add]
        : [add, `ALTER COLUMN ${name} TYPE ${duckdbType(step.column)} USING ${initialValue(step.column)}`];
    }
  }
}

export function tableExistsError(table: TableName): LakewakeError {
  const message = `The mirror has a table or view ${displayName(table)} that lakewake did not create.`;
  return new LakewakeError('SINK_TABLE_EXISTS', message, { table: displayName(table) });
}

/** The changes to the attached mirror, inside one open transaction. */
export class DuckdbDialect implements MirrorDialect {
  readonly #session: Session;

  /** `withEqualRows` lasts from batch to batch: the tables that are known to hold equal rows. */
  constructor(
    private readonly workspace: Workspace,
    private readonly inventory: Inventory,
    private readonly log: Logger,
    private readonly withEqualRows: Set<string>,
  ) {
    this.#session = workspace.session;
  }

  dropTable(table: TableName): Promise<void> {
    return this.inventory.drop(table);
  }

  async renameTable(from: TableName, to: TableName): Promise<void> {
    // Someone dropped it. What follows finds that, and copies it again.
    if (this.inventory.occupant(from) !== 'ours') return;
    if (foldedName(from) !== foldedName(to)) {
      if (this.inventory.occupant(to) === 'theirs') throw tableExistsError(to);
      await this.dropTable(to);
    }
    const isIndexed = this.#warnOfIndexes(from);
    if (from.schema === to.schema && !isIndexed) {
      await this.#session.run(`ALTER TABLE ${mirrorTable(from)} RENAME TO ${ident(to.name)}`);
    } else {
      const { table } = await this.workspace.store(`SELECT * FROM ${mirrorTable(from)}`);
      await this.#session.run(`DROP TABLE ${mirrorTable(from)}; CREATE SCHEMA IF NOT EXISTS ${ident(MIRROR, to.schema)};
        CREATE TABLE ${mirrorTable(to)} AS SELECT * FROM ${table}`);
    }
    await this.inventory.forget(from);
    await this.inventory.remember(to);
  }

  async alterColumns({ table }: DeltaChange, steps: ColumnStep[]): Promise<void> {
    const statements = steps.flatMap(alterations).map((change) => `ALTER TABLE ${mirrorTable(table)} ${change}`);
    for (const statement of statements) await this.#session.run(statement).catch(asDiverged(table, 'columns-changed'));
  }

  async changeRows({ table, rows }: DeltaChange): Promise<Written> {
    const removed = rows.removed && (await this.#remove(table, rows).catch(asDiverged(table)));
    if (removed !== rows.removed) return { added: 0, removed };
    return { added: await insertAdded(this.#session, table, rows).catch(asDiverged(table)), removed };
  }

  async reconcile({ table, contents, rowCount }: ReconcileChange): Promise<Written & { rows: number }> {
    const found = this.inventory.occupant(table);
    if (found === 'theirs' || table.schema.toLowerCase() === '_lakewake') throw tableExistsError(table);
    const had = found === 'ours' ? await this.#session.count(`SELECT count(*) FROM ${mirrorTable(table)}`) : 0;
    if (found === 'ours' && (await hasColumns(this.#session, table))) {
      const difference = await differenceTo(this.workspace, table, contents);
      const removed = difference.removed && (await deleteExactly(this.workspace, table, difference));
      const added = await insertAdded(this.#session, table, difference);
      return { added, removed, rows: had + added - removed };
    }
    if (found === 'ours') this.#warnOfIndexes(table);
    const columns = table.columns.map((column) => `${ident(column.name)} ${duckdbType(column)}`);
    await this.#session.run(`CREATE SCHEMA IF NOT EXISTS ${ident(MIRROR, table.schema)};
      CREATE OR REPLACE TABLE ${mirrorTable(table)} (${columns.join(', ')})`);
    await this.inventory.remember(table);
    const added = rowCount && (await insertRows(this.#session, table, contents));
    return { added, removed: had, rows: added };
  }

  /** DuckDB's own message quotes the cells. */
  explain(error: unknown, { table }: MirrorChange): unknown {
    if (!/^Constraint Error/.test(messageOf(error))) return error;
    const message = `An index or constraint that was added to the mirror's ${displayName(table)} refuses the lake's rows.`;
    return new LakewakeError('SINK_REFUSED', message, { table: displayName(table) });
  }

  shareDone(): number {
    return this.#session.connection.progress.percentage / 100;
  }

  async #remove(table: Table, rows: SignedRows): Promise<number> {
    if (this.withEqualRows.has(nameKey(table))) return deleteExactly(this.workspace, table, rows);
    const deleted = await deleteEqual(this.#session, table, rows);
    if (deleted <= rows.removed) return deleted;
    this.withEqualRows.add(nameKey(table));
    throw new HasEqualRows();
  }

  /** DuckDB cannot alter a table that has an index, so it is made anew, and the user is told. */
  #warnOfIndexes(table: TableName): boolean {
    const indexes = this.inventory.indexesOn(table);
    if (indexes.length === 0) return false;
    this.log.warn(
      { table: displayName(table), indexes },
      'The table is made anew, without the indexes that were added to it.',
    );
    return true;
  }
}
