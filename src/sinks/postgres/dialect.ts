import { LakewakeError } from '../../errors/error.js';
import type { DeltaChange, MirrorBatch, MirrorChange, ReconcileChange } from '../../source/batch.js';
import { displayName, nameKey, type Table, type TableName } from '../../source/schema.js';
import { allEnded } from '../../util/batcher.js';
import { sumBy } from '../../util/grouping.js';
import { columnSteps, type ColumnStep } from '../mirror/column-steps.js';
import type { MirrorDialect, Written } from '../mirror/dialect.js';
import { changesRowsOnly, rowsToWrite } from '../mirror/mirror-writer.js';
import { Diverged } from '../sink.js';
import { adoptIfThere, assertStillKeyed, findAdoptable } from './adoption.js';
import { alterationsByName, alterationsOf, alterColumns, hasColumns, type Alteration } from './alter-columns.js';
import {
  addKey,
  addRowIndex,
  dropKey,
  dropRowIndex,
  dropTable,
  hasKey,
  lockForDdl,
  moveTable,
  rowIndexOf,
  staleKeyOf,
} from './ddl.js';
import { explainPostgres } from './explain-postgres.js';
import { assertKeyHolds, blame } from './faults.js';
import { buildTable, copyContents } from './first-copy.js';
import { assertNamesFit, columnName, mirrorPlace, quoted } from './names.js';
import { describe, findOwn, objection, register, type Found } from './own-tables.js';
import { dropAndTell, rebuildTable, runsOutOfColumns } from './rebuild.js';
import { applyKeyed, applyKeyless, reconcileKeyed, reconcileKeyless } from './row-changes.js';
import { ownRows } from './row-sql.js';
import { SideEffects } from './side-effects.js';
import { requireAddedRows, requireContents } from './stored-rows.js';
import type { Workspace } from './workspace.js';

const FEW_ROWS = 1000;

function notInPlace(table: Table): Diverged {
  return new Diverged(table, `The columns or key of ${displayName(table)} cannot change in place.`, 'columns-changed');
}

/** The mirror's tables, inside an open transaction. */
export class PostgresDialect implements MirrorDialect {
  /** Tables of a first copy that are already in place. */
  readonly copied = new Set<ReconcileChange>();

  readonly sideEffects: SideEffects;

  /** New names that a rename has not brought the table to, because one end is a user's table. */
  readonly #notMoved = new Set<string>();

  /** What `lookAhead` found. */
  readonly #found = new Map<Table, Found>();

  constructor(private readonly workspace: Workspace) {
    this.sideEffects = new SideEffects(workspace);
  }

  /** Looks up all the tables of a batch at once, if that only changes a few rows, so that none is found long before its turn. */
  async lookAhead({ changes }: MirrorBatch): Promise<void> {
    const { postgres, settings, context } = this.workspace;
    if (!changes.every(changesRowsOnly) || sumBy(changes, rowsToWrite) > FEW_ROWS) return;
    const tables = changes.flatMap((change) => (change.kind === 'delta' ? change.table : []));
    const all = await allEnded(tables.map((table) => describe(postgres, mirrorPlace(table, settings))));
    for (const [index, found] of all.entries())
      if (found && !objection(found, context.owner, tables[index])) this.#found.set(tables[index]!, found);
  }

  async dropTable(table: TableName): Promise<'kept' | undefined> {
    const found = await this.#findIfOwn(table);
    if (found?.isAdopted) return 'kept';
    if (found) await dropAndTell(this.workspace, found, table);
    return undefined;
  }

  async renameTable(from: TableName, to: TableName): Promise<void> {
    const found = await this.#findIfOwn(from);
    const place = mirrorPlace(to, this.workspace.settings);
    // Two lake schemas may map to one, so that the table stays where it is.
    if (!found || quoted(found.place) !== quoted(place)) {
      const adoptable = await findAdoptable(this.workspace, place);
      const kept = adoptable ? undefined : await findOwn(this.workspace, place, to);
      if (adoptable || kept?.isAdopted || found?.isAdopted) {
        if (found && !found.isAdopted) await dropTable(this.workspace, found);
        return void this.#notMoved.add(nameKey(to));
      }
      if (kept) await dropTable(this.workspace, kept);
      if (found) await moveTable(this.workspace, found.place, place);
    }
    if (found) await register(this.workspace, place, to, [...found.columns.keys()]);
  }

  async alterColumns({ table, previous }: DeltaChange, steps: ColumnStep[]): Promise<void> {
    const found = await this.#findAs(table, previous);
    const alterations = alterationsOf(steps);
    if (runsOutOfColumns(found, alterations)) throw notInPlace(table);
    if (alterations.some((step) => step.kind === 'retype' && !step.isExact)) throw notInPlace(table);
    if (!(await alterColumns(this.workspace, found, table, alterations)).isExact) throw notInPlace(table);
  }

  async changeRows(change: DeltaChange): Promise<Written> {
    const { table } = change;
    const found = await this.#findAs(table, table);
    if (staleKeyOf(found, table) || (table.key.length && !hasKey(found, table))) throw notInPlace(table);
    assertStillKeyed(found, table);
    const apply = table.key.length ? applyKeyed : applyKeyless;
    const written = await this.sideEffects.duringChange(found, () => apply(this.workspace, found, change));
    if (written.removed === change.rows.removed) await requireAddedRows(this.workspace, found, change);
    return written;
  }

  async reconcile(change: ReconcileChange): Promise<Written & { rows: number }> {
    const workspace = this.workspace;
    const { table, rowCount } = change;
    assertNamesFit(table, workspace.settings);
    const place = mirrorPlace(table, workspace.settings);
    if (this.copied.has(change)) return { added: rowCount, removed: 0, rows: rowCount };
    const adopted = await adoptIfThere(workspace, place, table);
    const previous = adopted || this.#notMoved.has(nameKey(table)) ? undefined : change.previous;
    const before = adopted ?? (await findOwn(workspace, place, table));
    if (!before) {
      await buildTable(workspace, place, change);
      await register(workspace, place, table, table.columns.map(columnName));
      return { added: rowCount, removed: 0, rows: rowCount };
    }
    assertStillKeyed(before, table);
    // A broken key is tried again and again, so it is found before any row is sent.
    await assertKeyHolds(workspace, table, change.contents);
    const alterations =
      previous && hasColumns(before, previous)
        ? alterationsOf(columnSteps(previous.columns, table.columns))
        : alterationsByName(before, table);
    if (runsOutOfColumns(before, alterations)) {
      await rebuildTable(workspace, before, change, alterations);
      return { added: rowCount, removed: 0, rows: rowCount };
    }
    const counts = await this.sideEffects.duringReconcile(before, () =>
      this.#reconcileInPlace(before, change, alterations),
    );
    const [total] = await workspace.postgres.rows<{ count: string }>(`SELECT count(*) FROM ${ownRows(place)}`);
    await requireContents(workspace, before, change);
    return { ...counts, rows: Number(total?.count) };
  }

  async explain(error: unknown, change: MirrorChange, snapshot: number): Promise<unknown> {
    const blamed =
      change.kind === 'drop'
        ? error
        : await blame(this.workspace, change, snapshot, error).catch((cause: unknown) =>
            // A search that was cut short must not hide the refusal.
            cause instanceof LakewakeError || !this.workspace.context.signal.aborted ? cause : error,
          );
    return explainPostgres(blamed, { table: displayName(change.table), snapshot });
  }

  shareDone(): number {
    return this.workspace.transfer.shareDone;
  }

  async #reconcileInPlace(before: Found, change: ReconcileChange, alterations: Alteration[]): Promise<Written> {
    const workspace = this.workspace;
    const { table, rowCount } = change;
    const { place } = before;
    const { found } = await alterColumns(workspace, before, table, alterations);
    const staleKey = staleKeyOf(found, table);
    if (staleKey) await dropKey(workspace, place, staleKey);
    const isKeyed = hasKey(found, table);
    const counts = (await workspace.postgres.run(`SELECT FROM ${ownRows(place)} LIMIT 1`))
      ? await (isKeyed ? reconcileKeyed : reconcileKeyless)(workspace, found, change)
      : { added: await copyContents(workspace, place, change), removed: 0 };
    if (table.key.length && !isKeyed) {
      await lockForDdl(workspace, place);
      await dropRowIndex(workspace, found);
      await addKey(workspace, place, table, found.isAdopted);
    } else if (!table.key.length && !rowIndexOf(found) && rowCount) {
      await addRowIndex(workspace, place, [...found.columns.keys()]);
    }
    return counts;
  }

  /** The mirror's table, which must have the columns of `expected`. */
  async #findAs(table: Table, expected: Table): Promise<Found> {
    const { settings } = this.workspace;
    assertNamesFit(table, settings);
    const place = mirrorPlace(table, settings);
    const known = this.#found.get(table);
    if (this.#notMoved.has(nameKey(table)) || (!known && (await findAdoptable(this.workspace, place))))
      throw notInPlace(table);
    const found = known ?? (await findOwn(this.workspace, place, table));
    if (!found) throw new Diverged(table, `The mirror has no table for ${displayName(table)}.`);
    if (hasColumns(found, expected)) return found;
    throw new Diverged(table, `Someone changed the mirror's columns of ${displayName(table)}.`);
  }

  /** What another made under the name is not the sink's to drop or move. */
  async #findIfOwn(table: TableName): Promise<Found | undefined> {
    const { postgres, settings, context } = this.workspace;
    const found = await describe(postgres, mirrorPlace(table, settings));
    return found && !objection(found, context.owner, table) ? found : undefined;
  }
}
