import { unionAll, type Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { LakewakeError } from '../../errors/error.js';
import { jsonRow } from '../../events/json-values.js';
import { afterOf, beforeOf, pairRows } from '../../events/pairing.js';
import type { StreamPart } from '../../source/batch.js';
import { initialValue, project } from '../../source/rows/projection.js';
import { alias, aliases, displayName, duckdbType, identities, identityOf } from '../../source/schema.js';
import type { Column, Table } from '../../source/schema.js';
import { counterpart } from '../column-changes.js';
import { namingColumns } from '../naming-columns.js';

type ValueOf = (column: Column) => string;

/** Rows of the undone commit that a later one touched. */
export interface Conflict {
  table: string;
  /** Undefined if the rows are not as the commits left them, and no commit says why. */
  snapshotId: number | undefined;
  rows: number;
  /** Some of the rows, each named by JSON. */
  examples: string[];
}

/** The rows to take out of a table and to put in, as `_pair` and `c<id>`. A `_pair` on both sides is one UPDATE. */
export interface Rewrite {
  table: Table;
  now: { table: string; rows: number };
  then: { table: string; rows: number };
  pairs: number;
  /** The columns that some pair changes. */
  changed: Column[];
  /** How many of the table's rows equal one that is to be put in. It tells whether the script has run already. */
  alreadyThere: number;
}

const EXAMPLES = 3;
const presentOf: ValueOf = (column) => `p${column.id}`;
const of =
  (table: string, valueOf: ValueOf): ValueOf =>
  (column) =>
    `${table}.${valueOf(column)}`;

export function sameRow(columns: readonly Column[], left: ValueOf, right: ValueOf): string[] {
  return columns.map(
    (column) => `${identityOf(column, left(column))} IS NOT DISTINCT FROM ${identityOf(column, right(column))}`,
  );
}

/** Numbers equal rows, so that a join on the number matches them one to one. */
function copyNumber(columns: readonly Column[], valueOf: ValueOf): string {
  return `row_number() OVER (PARTITION BY ${identities(columns, valueOf).join(', ')})`;
}

/**
 * One table's part of a commit, followed through the later commits. Each of its events is a row with the commit's
 * images (`b<id>`, `a<id>`) and with what has become of it (`p<id>`, and `_lives`), all in the target's columns.
 * For a row that is gone, `p<id>` is what a later insert would have to match to bring it back.
 */
export class Reversal {
  readonly conflicts: Conflict[] = [];
  /** The target's columns that the commit's rows have too. */
  readonly #known: Column[];
  readonly #identifying: Column[];
  #events = '';

  private constructor(
    private readonly workspace: Workspace,
    /** The table that the script will write. */
    readonly target: Table,
    source: Table,
  ) {
    this.#known = target.columns.filter((column) => counterpart(column, target, source));
    const key = source.key.flatMap((column) => counterpart(column, source, target) ?? []);
    this.#identifying = key.length && key.length === source.key.length ? key : this.#known;
  }

  static async of(workspace: Workspace, part: StreamPart, target: Table): Promise<Reversal> {
    const reversal = new Reversal(workspace, target, part.table);
    await reversal.#checkFit(part);
    const present = reversal.#known.map(
      (column) => `CASE WHEN _op = 'd' THEN ${beforeOf(column)} ELSE ${afterOf(column)} END AS ${presentOf(column)}`,
    );
    const events = `SELECT row_number() OVER () AS _event, _op <> 'd' AS _lives, *, ${present.join(', ')} FROM (${reversal.#pairs(part)})`;
    reversal.#events = (await workspace.store(events)).table;
    return reversal;
  }

  /** Notes which of the rows a later part touched, and what it made of them. */
  async follow(part: StreamPart): Promise<void> {
    const { session } = this.workspace;
    const { table: later } = await this.workspace.store(this.#pairs(part));
    const by = this.#identifying;
    const ways = [
      { events: '_lives', changes: `_op <> 'c'`, image: beforeOf },
      { events: `NOT _lives AND _op <> 'c'`, changes: `_op <> 'd'`, image: afterOf },
    ].map((way) => ({ ...way, meet: sameRow(by, of('e', presentOf), of('l', way.image)).join(' AND ') }));
    for (let snapshotId = 0; ;) {
      const touching = ways.map(
        ({
          events,
          changes,
          meet,
        }) => `SELECT _snapshot FROM (FROM ${later} WHERE ${changes} AND _snapshot > ${snapshotId}) l
          SEMI JOIN (FROM ${this.#events} WHERE ${events}) e ON ${meet}`,
      );
      snapshotId = await session.count(`SELECT min(_snapshot) FROM (${unionAll(touching)})`);
      if (!snapshotId) return;
      const touches = ways.map(
        ({ events, changes, image, meet }) => `SELECT e._event, l.*
          FROM (SELECT *, ${copyNumber(by, presentOf)} AS _copy FROM ${this.#events} WHERE ${events}) e
          JOIN (SELECT *, ${copyNumber(by, image)} AS _copy FROM ${later} WHERE ${changes} AND _snapshot = ${snapshotId}) l
          ON e._copy = l._copy AND ${meet}`,
      );
      const { table: touched } = await this.workspace.store(unionAll(touches));
      await this.#noteConflict(snapshotId, `SELECT * FROM ${this.#events} SEMI JOIN ${touched} USING (_event)`);
      const present = this.#known.map(
        (
          column,
        ) => `CASE WHEN t._op <> 'd' THEN t.${afterOf(column)} WHEN t._op = 'd' AND e._op <> 'c' THEN e.${beforeOf(column)}
          ELSE e.${presentOf(column)} END AS ${presentOf(column)}`,
      );
      await session.run(`CREATE OR REPLACE TABLE ${this.#events} AS
        SELECT e.* REPLACE (coalesce(t._op <> 'd', e._lives) AS _lives, ${present.join(', ')})
        FROM ${this.#events} e LEFT JOIN ${touched} t ON t._event = e._event`);
    }
  }

  /** Finds the rows among the target's `contents` (`c<id>`), and works out what to write. */
  async against(contents: Relation): Promise<Rewrite> {
    const { session } = this.workspace;
    const store = this.workspace.store.bind(this.workspace);
    const { columns } = this.target;
    const known = this.#known;
    const living = `(SELECT *, ${copyNumber(known, presentOf)} AS _copy FROM ${this.#events} WHERE _lives)`;
    const isPresent = sameRow(known, of('t', alias), of('e', presentOf)).join(' AND ');
    const { table: found } = await store(`SELECT ${columns.map(of('t', alias)).join(', ')}, e._event
      FROM (SELECT *, ${copyNumber(known, alias)} AS _copy FROM (${contents}) t SEMI JOIN ${living} e ON ${isPresent}) t
      LEFT JOIN ${living} e ON e._copy = t._copy AND ${isPresent}`);
    const notFound = `SELECT * FROM ${this.#events} ANTI JOIN ${found} USING (_event)`;
    await this.#noteConflict(undefined, `${notFound} WHERE _lives`);

    // SQL cannot tell equal rows apart. So they all go, and those that are to stay are put in again.
    const restored = (column: Column): string => {
      if (!known.includes(column)) return `t.${alias(column)}`;
      const [wasKept] = sameRow([column], of('e', beforeOf), of('e', afterOf));
      return `CASE WHEN e._op IS NULL OR (e._op = 'u' AND ${wasKept}) THEN t.${alias(column)} ELSE e.${beforeOf(column)} END`;
    };
    const { table: affected } =
      await store(`SELECT ${columns.map((column) => `t.${alias(column)}, ${restored(column)} AS ${beforeOf(column)}`).join(', ')},
        e._op, CASE WHEN count(*) OVER twins = 1 AND e._op <> 'c' THEN e._event END AS _pair
      FROM ${found} t LEFT JOIN ${this.#events} e ON e._event = t._event
      WINDOW twins AS (PARTITION BY ${identities(columns, of('t', alias)).join(', ')})
      QUALIFY count(e._event) OVER twins > 0`);
    const needed = `${affected} WHERE _pair IS NULL OR NOT (${sameRow(known, alias, beforeOf).join(' AND ')})`;
    const now = await store(`SELECT _pair, ${aliases(columns)} FROM ${needed}`);
    const returning = columns.map((column) => (known.includes(column) ? beforeOf(column) : initialValue(column)));
    const then =
      await store(`SELECT _pair, ${columns.map((column) => `${beforeOf(column)} AS ${alias(column)}`).join(', ')}
        FROM (SELECT * FROM ${needed}) WHERE _op IS DISTINCT FROM 'c'
      UNION ALL SELECT NULL, ${returning.join(', ')} FROM (${notFound}) WHERE _op <> 'c'`);

    const differs = known.map(
      (column) => `bool_or(NOT (${sameRow([column], alias, beforeOf)[0]})) AS ${alias(column)}`,
    );
    const [flags] = await session.rows<Record<string, boolean | null>>(
      `SELECT ${differs.join(', ')} FROM ${affected} WHERE _pair IS NOT NULL`,
    );
    return {
      table: this.target,
      now,
      then,
      pairs: await session.count(`SELECT count(_pair) FROM ${now.table}`),
      changed: known.filter((column) => flags?.[alias(column)]),
      alreadyThere: await session.count(`SELECT count(*) FROM (${contents}) t SEMI JOIN ${then.table} r
        ON ${sameRow(columns, of('t', alias), of('r', alias)).join(' AND ')}`),
    };
  }

  /** A value of another shape of the table, as the target's column. */
  #carried(column: Column, source: Table, valueOf: ValueOf): string {
    const from = counterpart(column, this.target, source);
    if (source.id === this.target.id) return project(column, from, from ? valueOf(from) : 'NULL');
    return `TRY_CAST(${from ? valueOf(from) : 'NULL'} AS ${duckdbType(column)})`;
  }

  #pairs(part: StreamPart): Relation {
    const images = [beforeOf, afterOf].flatMap((image) =>
      this.#known.map(
        (column) => `${this.#carried(column, part.table, (from) => `s.${image(from)}`)} AS ${image(column)}`,
      ),
    );
    return `SELECT _snapshot, _op, ${images.join(', ')} FROM (${pairRows(part)}) s`;
  }

  /** A replacement may have narrowed a type, and the old values must not be rounded to fit. */
  async #checkFit({ table: source, rows }: StreamPart): Promise<void> {
    const table = displayName(this.target);
    if (!this.#known.length)
      throw new LakewakeError('UNDO_IMPOSSIBLE', `${table} has none of the commit's columns any more.`, { table });
    for (const column of source.id === this.target.id ? [] : this.#known) {
      const from = counterpart(column, this.target, source)!;
      if (duckdbType(from) === duckdbType(column)) continue;
      const back = `TRY_CAST(${this.#carried(column, source, alias)} AS ${duckdbType(from)})`;
      const lost = `SELECT count(*) FROM (${rows.relation}) WHERE NOT (${sameRow([from], alias, () => back)[0]})`;
      if (!(await this.workspace.session.count(lost))) continue;
      const message = `The column ${column.name} of ${table} is now ${duckdbType(column)}, which cannot hold the commit's values.`;
      throw new LakewakeError('UNDO_IMPOSSIBLE', message, { table, column: column.name });
    }
  }

  async #noteConflict(snapshotId: number | undefined, events: Relation): Promise<void> {
    const key = this.#identifying === this.#known ? [] : this.#identifying;
    const name = jsonRow(namingColumns({ ...this.target, columns: this.#known, key }), presentOf);
    const found = await this.workspace.session.rows<{ name: string; total: bigint }>(
      `SELECT ${name} AS name, count(*) OVER () AS total FROM (${events}) ORDER BY length(name), name LIMIT ${EXAMPLES}`,
    );
    if (!found[0]) return;
    const examples = found.map(({ name }) => name.slice(0, 200));
    this.conflicts.push({ table: displayName(this.target), snapshotId, rows: Number(found[0].total), examples });
  }
}
