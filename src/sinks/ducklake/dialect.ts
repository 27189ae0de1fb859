import { ident, literal, type Relation } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import type { DeltaChange, MirrorChange, SignedRows } from '../../source/batch.js';
import { alias, contains, displayName, duckdbType, nameKey, type Table, type TableName } from '../../source/schema.js';
import { asDiverged, DuckdbDialect } from '../attached/dialect.js';
import { mirrorTable } from '../attached/mirror-file.js';
import { deleteEqual, withSign } from '../attached/mirror-rows.js';
import { boundedColumn } from '../attached/removed-pieces.js';
import type { ColumnStep } from '../mirror/column-steps.js';
import type { Written } from '../mirror/dialect.js';
import { Diverged } from '../sink.js';
import type { Attachment } from './attachment.js';
import { roundedColumn, withInlining, withoutInlining } from './inlining.js';
import type { Partitioning } from './partitioning.js';

/** The most rows of one batch that go into the catalog, to keep them exact. */
const MOST_INLINED_ROWS = 10_000;

function notInPlace(table: TableName): Diverged {
  return new Diverged(table, `The lake's ${displayName(table)} cannot be changed in place.`, 'columns-changed');
}

/** The changes to the attached lake, inside one open transaction. */
export class LakeDialect extends DuckdbDialect {
  /** New names whose tables were dropped, and have yet to be made again. */
  readonly #unmoved = new Set<string>();

  constructor(
    private readonly attachment: Attachment,
    private readonly partitioning: Partitioning | undefined,
    ...base: ConstructorParameters<typeof DuckdbDialect>
  ) {
    super(...base);
  }

  override async dropTable(table: TableName): Promise<void> {
    await super.dropTable(table);
    this.partitioning?.note(table);
  }

  override async renameTable(from: TableName, to: TableName): Promise<void> {
    await super.renameTable(from, to);
    this.partitioning?.note(to, from);
  }

  override async alterColumns(change: DeltaChange, steps: ColumnStep[]): Promise<void> {
    const { table } = change;
    const { session } = this.workspace;
    await this.partitioning?.makeWay(table).catch(asDiverged(table, 'columns-changed'));
    for (const step of steps) {
      const changed = step.kind === 'add' ? step.column : step.kind === 'retype' && step.to;
      // A lake's ALTER gives no value to a field that a struct gains.
      if (changed && changed.children.some((field) => contains(field, ({ initialDefault }) => initialDefault !== null)))
        throw notInPlace(table);
      if (step.kind !== 'add' || step.column.initialDefault === null) await super.alterColumns(change, [step]);
      else {
        const [altered, name] = [`ALTER TABLE ${mirrorTable(table)}`, ident(step.name)];
        await session
          .run(
            `${altered} ADD COLUMN ${name} ${duckdbType(step.column)} DEFAULT ${literal(step.column.initialDefault)}`,
          )
          .catch(asDiverged(table, 'columns-changed'));
      }
    }
  }

  override changeRows(change: DeltaChange): Promise<Written> {
    if (this.#unmoved.has(nameKey(change.table))) throw notInPlace(change.table);
    return super.changeRows(change);
  }

  override explain(error: unknown, change: MirrorChange): unknown {
    return this.attachment.explain(super.explain(error, change));
  }

  override async finish(): Promise<boolean> {
    return !!(await this.partitioning?.finish((table) => this.inventory.occupant(table) === 'ours'));
  }

  protected override async moveTable(from: TableName, to: TableName): Promise<void> {
    await this.dropTable(from);
    this.#unmoved.add(nameKey(to));
  }

  protected override async createTable(table: Table): Promise<void> {
    await super.createTable(table);
    this.partitioning?.note(table);
  }

  protected override async insert(table: Table, rows: Relation): Promise<number> {
    const { session } = this.workspace;
    await this.partitioning?.apply(table);
    const rounded = roundedColumn(table);
    const toFiles = (some: Relation): Promise<number> => withoutInlining(session, () => super.insert(table, some));
    if (!rounded) return toFiles(rows);
    const fragile = await this.workspace.store(`SELECT * FROM (${rows}) WHERE ${rounded} IS NOT NULL`);
    const plain = await toFiles(`SELECT * FROM (${rows}) WHERE ${rounded} IS NULL`);
    const [{ column } = {}] = await session.rows<{ column?: string }>(
      `SELECT ${rounded} AS "column" FROM ${fragile.table} LIMIT 1`,
    );
    if (column === undefined) return plain;
    // The target's own options may send them to a file all the same.
    const countExact = (): Promise<number> =>
      session.count(
        `SELECT count(${roundedColumn(table, ({ name }) => `m.${ident(name)}`)}) FROM ${mirrorTable(table)} m`,
      );
    const expected = (await countExact()) + fragile.rows;
    if (fragile.rows <= MOST_INLINED_ROWS)
      await withInlining(session, expected, () => super.insert(table, `FROM ${fragile.table}`));
    if ((await countExact()) === expected) return plain + fragile.rows;
    const message = `A file of the target lake would round a value in the column ${column} of ${displayName(table)}, and its catalog cannot take the rows.`;
    const remedy = 'Flush the lake that is read, which rounds the value there too. Or leave the column out.';
    throw new LakewakeError('VALUE_UNSUPPORTED', message, { table: displayName(table), column, remedy });
  }

  /** The bounds of a whole number let the lake pass over files. */
  protected override async deleteRemoved(table: Table, given: SignedRows): Promise<number> {
    const { session } = this.workspace;
    // The extension takes any scan of a lake in a DELETE for that of its target.
    const rows = `FROM ${(await this.workspace.store(withSign(table, given, -1))).table}`;
    const column = boundedColumn(table);
    const [range] = column
      ? await session.rows<{ bounds: string | null }>(
          `SELECT CASE WHEN count(*) = count(v) THEN min(v) || ' AND ' || max(v) END AS bounds FROM (SELECT ${alias(column)} AS v FROM (${rows}))`,
        )
      : [];
    const bounds = column && range?.bounds ? `m.${ident(column.name)} BETWEEN ${range.bounds}` : undefined;
    return withoutInlining(session, () => deleteEqual(session, table, { rows, bounds }));
  }
}
