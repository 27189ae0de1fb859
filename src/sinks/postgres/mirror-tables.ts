import type { DeltaChange, ReconcileChange } from '../../source/batch.js';
import { displayName, type TableName } from '../../source/tables.js';
import type { MirrorTransaction } from '../mirror/apply-changes.js';
import { Diverged } from '../sink.js';
import { alterationsById, alterationsByName, alterColumns, hasColumns } from './alter-columns.js';
import { fieldsOf } from './cells.js';
import {
  addKey,
  addRowIndex,
  createTable,
  dropKey,
  dropRowIndex,
  hasKey,
  lockForDdl,
  moveTable,
  rowIndexOf,
  staleKeyOf,
} from './ddl.js';
import { assertKeyHolds } from './faults.js';
import { applyKeyed, reconcileKeyed } from './keyed-rows.js';
import { applyKeyless, reconcileKeyless } from './keyless-rows.js';
import { assertNamesFit, columnName, mirrorPlace, quoted, type Place } from './names.js';
import { describe, findOwn, objection, register, type Found } from './registry.js';
import { intoTable } from './row-sql.js';
import type { Workspace } from './workspace.js';

function copyContents(workspace: Workspace, place: Place, change: ReconcileChange): Promise<number> {
  const { table, contents: relation, rowCount: count } = change;
  const fields = fieldsOf(table, workspace.settings.replace_nul);
  return count ? workspace.transfer.copy(intoTable(place, table), { fields, relation, count }) : Promise.resolve(0);
}

/** Creates a table, fills it, and only then builds its index. Returns the number of rows. */
export async function buildTable(workspace: Workspace, place: Place, change: ReconcileChange): Promise<number> {
  const { table } = change;
  await createTable(workspace, place, table);
  const added = await copyContents(workspace, place, change);
  if (table.key.length) await addKey(workspace, place, table);
  else if (added) await addRowIndex(workspace, place, table.columns.map(columnName));
  return added;
}

/** The mirror's tables, inside an open transaction. */
export class MirrorTables implements MirrorTransaction {
  readonly #workspace: Workspace;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  async dropTable(table: TableName): Promise<void> {
    const found = await this.#findIfOwn(table);
    if (found) await this.#drop(found);
  }

  async renameTable(from: TableName, to: TableName): Promise<void> {
    const found = await this.#findIfOwn(from);
    const place = mirrorPlace(to, this.#workspace.settings);
    // Two lake schemas may map to one, so that the table stays where it is.
    if (!found || quoted(found.place) !== quoted(place)) {
      const kept = await findOwn(this.#workspace, place, to);
      if (kept) await this.#drop(kept);
      if (found) await moveTable(this.#workspace, found.place, place);
    }
    if (found) await register(this.#workspace, place, to, [...found.columns.keys()]);
  }

  async applyDelta(change: DeltaChange): Promise<void> {
    const workspace = this.#workspace;
    const { table, previous } = change;
    const name = displayName(table);
    assertNamesFit(table, workspace.settings);
    const before = await findOwn(workspace, mirrorPlace(table, workspace.settings), table);
    if (!before) throw new Diverged(table, `The mirror has no table for ${name}.`);
    if (!hasColumns(before, previous)) throw new Diverged(table, `Someone changed the mirror's columns of ${name}.`);
    const alterations = alterationsById(previous, table);
    const inexact = new Diverged(table, `The columns or key of ${name} cannot change in place.`, 'columns-changed');
    if (alterations.some((step) => step.kind === 'retype' && !step.isExact)) throw inexact;
    const { found, isExact } = await alterColumns(workspace, before, table, alterations);
    if (!isExact || staleKeyOf(found, table) || (table.key.length && !hasKey(found, table))) throw inexact;
    await (table.key.length ? applyKeyed : applyKeyless)(workspace, found, change);
  }

  async reconcile(change: ReconcileChange): Promise<{ added: number; removed: number }> {
    const workspace = this.#workspace;
    const { table, previous } = change;
    assertNamesFit(table, workspace.settings);
    const place = mirrorPlace(table, workspace.settings);
    const before = await findOwn(workspace, place, table);
    if (!before) {
      const added = await buildTable(workspace, place, change);
      await register(workspace, place, table, table.columns.map(columnName));
      return { added, removed: 0 };
    }
    // A broken key is tried again and again, so it is found before any row is sent.
    await assertKeyHolds(workspace, table, change.contents);
    const alterations =
      previous && hasColumns(before, previous) ? alterationsById(previous, table) : alterationsByName(before, table);
    const { found } = await alterColumns(workspace, before, table, alterations);
    const staleKey = staleKeyOf(found, table);
    if (staleKey) await dropKey(workspace, place, staleKey);
    const isKeyed = hasKey(found, table);
    const counts = (await workspace.postgres.run(`SELECT FROM ${quoted(place)} LIMIT 1`))
      ? await (isKeyed ? reconcileKeyed : reconcileKeyless)(workspace, found, change)
      : { added: await copyContents(workspace, place, change), removed: 0 };
    if (table.key.length && !isKeyed) {
      await lockForDdl(workspace, place);
      await dropRowIndex(workspace, found);
      await addKey(workspace, place, table);
    } else if (!table.key.length && !rowIndexOf(found) && change.rowCount) {
      await addRowIndex(workspace, place, [...found.columns.keys()]);
    }
    return counts;
  }

  /** What another made under the name is not the sink's to drop or move. */
  async #findIfOwn(table: TableName): Promise<Found | undefined> {
    const { postgres, settings, context } = this.#workspace;
    const found = await describe(postgres, mirrorPlace(table, settings));
    return found && !objection(found, context.owner, table) ? found : undefined;
  }

  async #drop(found: Found): Promise<void> {
    await lockForDdl(this.#workspace, found.place);
    await this.#workspace.postgres.run(
      `DELETE FROM _lakewake.tables WHERE relation = ${found.oid}::oid; DROP TABLE ${quoted(found.place)}`,
    );
  }
}
