import type { Session } from '../../engine/session.js';
import { ident, type Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { LakewakeError, messageOf } from '../../errors/error.js';
import type { DeltaChange, MirrorChange, ReconcileChange, SignedRows } from '../../source/batch.js';
import { initialValue } from '../../source/rows/projection.js';
import { displayName, duckdbType, isBookkeeping, nameKey, type Table, type TableName } from '../../source/schema.js';
import type { ColumnStep } from '../mirror/column-steps.js';
import { KEEP_DROPPED, type MirrorDialect, type Written } from '../mirror/dialect.js';
import { Diverged, type SinkContext } from '../sink.js';
import { foldedName, type Inventory } from './inventory.js';
import { MIRROR, mirrorTable } from './mirror-file.js';
import { deleteEqual, differenceTo, hasColumns, insertRows, surplusOf, withSign } from './mirror-rows.js';
import { removedPieces } from './removed-pieces.js';

/** The transaction has found out something that it had to know from its start, and the batch is written again. */
export class TryAgain extends Error {}

/** DuckDB's ways of saying that a table is not what the statement assumes. */
const NOT_AS_ASSUMED = /^(?:Catalog|Binder|Dependency|Not implemented) Error/;

export function asDiverged(table: TableName, reason?: Diverged['reason']): (error: unknown) => never {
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
    protected readonly workspace: Workspace,
    protected readonly inventory: Inventory,
    private readonly context: Pick<SinkContext, 'log' | 'engine'>,
    private readonly withEqualRows: Set<string>,
  ) {
    this.#session = workspace.session;
  }

  dropTable(table: TableName): Promise<void> {
    const indexes = this.inventory.occupant(table) === 'ours' ? this.inventory.indexesOn(table) : [];
    const fields = { table: displayName(table), indexes, remedy: KEEP_DROPPED };
    if (indexes.length)
      this.context.log.warn(fields, 'The indexes that were added to a table go with it, and will not come back.');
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
      await this.inventory.forget(from);
      return this.inventory.remember(to, { isNew: false });
    }
    await this.moveTable(from, to);
  }

  /** Makes the table anew under another name. */
  protected async moveTable(from: TableName, to: TableName): Promise<void> {
    const { table } = await this.workspace.store(`SELECT * FROM ${mirrorTable(from)}`);
    await this.inventory.drop(from);
    await this.#session.run(`CREATE SCHEMA IF NOT EXISTS ${ident(MIRROR, to.schema)};
      CREATE TABLE ${mirrorTable(to)} AS SELECT * FROM ${table}`);
    await this.inventory.remember(to);
  }

  async alterColumns({ table }: DeltaChange, steps: ColumnStep[]): Promise<void> {
    const statements = steps.flatMap(alterations).map((change) => `ALTER TABLE ${mirrorTable(table)} ${change}`);
    for (const statement of statements) await this.#session.run(statement).catch(asDiverged(table, 'columns-changed'));
  }

  async changeRows({ table, rows }: DeltaChange): Promise<Written> {
    const removed = rows.removed && (await this.#remove(table, rows).catch(asDiverged(table)));
    if (removed !== rows.removed) return { added: 0, removed };
    return { added: await this.#insertAdded(table, rows).catch(asDiverged(table)), removed };
  }

  async reconcile({ table, contents, rowCount, pieceBytes }: ReconcileChange): Promise<Written & { rows: number }> {
    const found = this.inventory.occupant(table);
    if (found === 'theirs' || isBookkeeping(table)) throw tableExistsError(table);
    const had = found === 'ours' ? await this.#session.count(`SELECT count(*) FROM ${mirrorTable(table)}`) : 0;
    if (found === 'ours' && (await hasColumns(this.#session, table))) {
      const difference = await differenceTo(this.workspace, table, contents, pieceBytes);
      const removed = difference.removed && (await this.#deleteExactly(table, difference));
      const added = await this.#insertAdded(table, difference);
      return { added, removed, rows: had + added - removed };
    }
    if (found === 'ours') this.#warnOfIndexes(table);
    await this.createTable(table);
    const added = rowCount && (await this.insert(table, contents));
    return { added, removed: had, rows: added };
  }

  protected async createTable(table: Table): Promise<void> {
    const columns = table.columns.map((column) => `${ident(column.name)} ${duckdbType(column)}`);
    await this.#session.run(`CREATE SCHEMA IF NOT EXISTS ${ident(MIRROR, table.schema)};
      CREATE ${this.inventory.occupant(table) === 'ours' ? 'OR REPLACE' : ''} TABLE ${mirrorTable(table)} (${columns.join(', ')})`);
    await this.inventory.remember(table);
  }

  /** Adds rows of `c<id>`, and says how many. */
  protected insert(table: Table, rows: Relation): Promise<number> {
    return insertRows(this.#session, table, rows);
  }

  /** Deletes every row that equals one to remove, and says how many that was. */
  protected async deleteRemoved(table: Table, rows: SignedRows): Promise<number> {
    let deleted = 0;
    for (const piece of await removedPieces(this.workspace, table, rows, this.context.engine.memory.bufferBytes))
      deleted += await deleteEqual(this.#session, table, piece);
    return deleted;
  }

  /** DuckDB's own message quotes the cells. */
  explain(error: unknown, { table }: MirrorChange): unknown {
    if (!/^Constraint Error/.test(messageOf(error))) return error;
    const message = `An index or constraint that was added to the mirror's ${displayName(table)} refuses the lake's rows.`;
    return new LakewakeError('SINK_REFUSED', message, { table: displayName(table) });
  }

  /** Does what is left after the last table, and says whether that was anything. */
  finish(): Promise<boolean> {
    return Promise.resolve(false);
  }

  shareDone(): number {
    return this.#session.connection.progress.percentage / 100;
  }

  async #insertAdded(table: Table, rows: SignedRows): Promise<number> {
    return rows.added && this.insert(table, withSign(table, rows, 1));
  }

  /** Removes exactly the rows, where equal ones may have to stay. It removes none if one is not there. */
  async #deleteExactly(table: Table, rows: SignedRows): Promise<number> {
    const surplus = await surplusOf(this.workspace, table, rows);
    if (surplus.removed > 0) return 0;
    const deleted = await this.deleteRemoved(table, rows);
    return deleted - (await this.#insertAdded(table, surplus));
  }

  async #remove(table: Table, rows: SignedRows): Promise<number> {
    if (this.withEqualRows.has(nameKey(table))) return this.#deleteExactly(table, rows);
    const deleted = await this.deleteRemoved(table, rows);
    if (deleted <= rows.removed) return deleted;
    // It took equal rows that had to stay.
    this.withEqualRows.add(nameKey(table));
    throw new TryAgain();
  }

  /** DuckDB cannot alter a table that has an index, so it is made anew, and the user is told. */
  #warnOfIndexes(table: TableName): boolean {
    const indexes = this.inventory.indexesOn(table);
    if (indexes.length === 0) return false;
    this.context.log.warn(
      { table: displayName(table), indexes },
      'The table is made anew, without the indexes that were added to it.',
    );
    return true;
  }
}
