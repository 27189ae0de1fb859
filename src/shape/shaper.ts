import type { DuckDBType } from '@duckdb/node-api';
import { ident, type Relation } from '../engine/sql.js';
import type { Workspace } from '../engine/workspace.js';
import { onSink } from '../errors/codes.js';
import { briefly, DuckdbError, LakewakeError } from '../errors/error.js';
import { storeRows } from '../source/rows/bulky-rows.js';
import { initialValue } from '../source/rows/projection.js';
import {
  alias,
  displayName,
  duckdbType,
  type Column,
  type Expression,
  type Table,
  type View,
} from '../source/schema.js';
import { refuseMistyped, type RowsToShow, type ShownRows } from '../source/shape.js';
import type { Logger } from '../util/logger.js';
import { computedColumn } from './computed-columns.js';
import { bracketed } from './expression.js';
import { maskedColumn, maskedValue } from './masks.js';

/** A view as SQL over `scope`. */
interface Compiled {
  table: Table;
  filters: Expression[];
  /** By column id. */
  values: Map<number, string | Expression>;
}

/** No expression can name such a column, since every name in one is checked against the lake's. */
function hidden(name: string): string {
  return ident(`\u0001${name}`);
}

/** The rows as expressions see them: the columns that they read under the rules' names, and all others hidden. */
function scope({ columns, view }: Table, rows: Relation, leading: readonly string[]): Relation {
  const own = [...leading, ...columns.map(alias)].map((name) => `${name} AS ${hidden(name)}`);
  const named = (view?.inputs ?? []).map(
    ({ name, column, isAbsent }) => `${isAbsent ? initialValue(column) : `t.${alias(column)}`} AS ${ident(name)}`,
  );
  return `SELECT ${[...own.map((item) => `t.${item}`), ...named].join(', ')} FROM (${rows}) t`;
}

function conditionOf({ text }: Expression): string {
  return `CAST(${bracketed(text)} AS BOOLEAN)`;
}

/** It goes by the kind of DuckDB's error alone, since the rest may be any text of a row. */
function mayQuoteValue(error: unknown): boolean {
  return (
    error instanceof DuckdbError && !/^(?:IO|HTTP|Out of Memory|INTERRUPT|INTERNAL|FATAL) Error/.test(error.message)
  );
}

function failedOn(table: Table, origin: string, key?: string): LakewakeError {
  const message = `The ${origin} fails on ${key ? `the row ${key}` : 'a row'} of ${displayName(table)}.`;
  return new LakewakeError('EXPRESSION_FAILED', message, { table: displayName(table), key });
}

/** Applies views to tables and their rows, inside DuckDB. */
export class Shaper {
  readonly #compiled = new Map<string, Compiled>();

  constructor(
    private readonly maskKey: string,
    private readonly options: { log: Logger; lenient?: boolean },
  ) {}

  async table(workspace: Workspace, source: Table): Promise<Table> {
    return source.view ? (await this.#compile(workspace, source, source.view)).table : source;
  }

  async rows(workspace: Workspace, source: Table, given: RowsToShow): Promise<ShownRows> {
    const { relation, leading = [], onlyKey, pieceBytes } = given;
    if (!source.view) return { relation };
    const compiled = await this.#compile(workspace, source, source.view);
    const { table, filters, values } = compiled;
    const columns = onlyKey ? table.key : table.columns;
    const rows = scope(source, relation, leading);
    const select = (guard: (sql: string) => string): Relation => {
      const list = columns.map((column) => {
        const value = values.get(column.id)!;
        return `${typeof value === 'string' ? value : guard(valueOf(value, column))} AS ${alias(column)}`;
      });
      const where = filters.length ? `WHERE ${filters.map((filter) => guard(conditionOf(filter))).join(' AND ')}` : '';
      return `SELECT ${[...leading.map((name) => `${hidden(name)} AS ${name}`), ...list].join(', ')} FROM (${rows}) ${where}`;
    };
    if (!filters.length && columns.every(({ id }) => typeof values.get(id) === 'string'))
      return { relation: select(String) };
    // Stored at once, so that no sink meets a failing expression, whose error would quote a true value.
    const store = (shown: Relation): Promise<ShownRows> =>
      storeRows(workspace, shown, { leading, columns, pieceBytes });
    return store(select(String)).catch(async (error: unknown) => {
      if (!mayQuoteValue(error)) throw error;
      // A damaged file is no fault of an expression.
      await workspace.session.run(`SELECT max(hash(COLUMNS(*))) FROM (${relation})`);
      await this.#refuseFailingRow(workspace, compiled, rows);
      // DuckDB may have tried a filter on a deleted row, before it knew that row to be gone.
      return store(select((sql) => `TRY(${sql})`)).catch((again: unknown) => {
        throw mayQuoteValue(again) ? failedOn(table, filters[0]?.origin ?? 'shape') : again;
      });
    });
  }

  async #refuseFailingRow({ session }: Workspace, { table, filters, values }: Compiled, rows: Relation): Promise<void> {
    const passes = filters.map((filter) => `TRY(${conditionOf(filter)})`);
    const tests = [
      // A row that another filter leaves out is none of the sink's concern.
      ...filters.map((filter) => ({
        filter,
        sql: conditionOf(filter),
        among: passes.map((one) => `${one} IS NOT FALSE`),
      })),
      ...table.columns.flatMap((column) => {
        const value = values.get(column.id)!;
        return typeof value === 'string' ? [] : { filter: value, sql: valueOf(value, column), among: passes };
      }),
    ];
    const key = table.key.map((column) => `${ident(column.name)} := ${values.get(column.id) as string}`);
    for (const { filter, sql, among } of tests) {
      const [row] = await session
        .rows<{ key: string | null }>(
          `SELECT ${key.length ? `to_json(struct_pack(${key.join(', ')}))::VARCHAR` : 'NULL'} AS key FROM (${rows})
         WHERE ${[`TRY(struct_pack(value := ${sql})) IS NULL`, ...among].join(' AND ')} LIMIT 1`,
        )
        .catch((error: unknown) => {
          // TRY lets some errors through, such as that of an unknown time zone.
          throw mayQuoteValue(error) ? failedOn(table, filter.origin) : error;
        });
      if (row) throw failedOn(table, filter.origin, row.key ?? undefined);
    }
  }

  async #compile(workspace: Workspace, source: Table, view: View): Promise<Compiled> {
    const signature = JSON.stringify(source);
    const known = this.#compiled.get(signature);
    if (known) return known;
    const showsNothing = this.#forgives(source, view);
    const filters = showsNothing ? [{ text: 'false', origin: '', reads: [] }] : view.filters;
    const values: Compiled['values'] = new Map();
    const columns = view.outputs.map(({ id, name, mask }) => {
      const column = source.columns.find((one) => one.id === id)!;
      values.set(id, mask ? maskedValue(column, hidden(alias(column)), mask, this.maskKey) : hidden(alias(column)));
      return { ...(mask ? maskedColumn(column, mask) : column), name };
    });
    for (const filter of filters) await typeOf(workspace, source, { ...filter, text: conditionOf(filter) });
    for (const { name, ...expression } of showsNothing ? [] : view.computed) {
      const type = await typeOf(workspace, source, expression);
      const column = computedColumn(name, type);
      if (!column)
        throw unfit(source, `The ${expression.origin} gives a ${type.toString()}. Cast it to a type of the lake.`);
      columns.push(column);
      values.set(column.id, expression);
    }
    const names = columns.map(({ name }) => name.toLowerCase());
    const twice = columns.find(({ name }, index) => names.indexOf(name.toLowerCase()) !== index);
    if (twice) throw unfit(source, `The rules give ${displayName(source)} two columns called ${twice.name}.`);
    if (!columns.length) throw unfit(source, `The rules leave ${displayName(source)} no column.`);
    const key = source.key.flatMap(({ id }) => columns.find((column) => column.id === id) ?? []);
    const compiled = {
      table: { id: source.id, schema: source.schema, name: source.name, columns, key, source },
      filters,
      values,
    };
    this.#compiled.set(signature, compiled);
    return compiled;
  }

  /** Throws if the rules name a column that is gone. A reader of history goes on instead, and true means without rows. */
  #forgives(source: Table, { problem, lakeName }: View): boolean {
    if (!problem) return false;
    const context = { table: displayName(source), column: problem.column };
    refuseMistyped(source);
    const remedy = `Change the rule, or put the column back. A stream then needs ${onSink(`resync ${displayName(lakeName)}`)}.`;
    if (!this.options.lenient) throw new LakewakeError('SHAPE_BROKEN', problem.message, { ...context, remedy });
    if (problem.breaksRows) this.options.log.warn(context, `${problem.message} Its changes are not shown.`);
    return problem.breaksRows;
  }
}

/** A collation would make different values compare equal. */
function valueOf({ text }: Expression, column: Column): string {
  const value = `CAST(${bracketed(text)} AS ${duckdbType(column)})`;
  return column.type === 'varchar' ? `decode(encode(${value}))` : value;
}

function unfit(source: Table, message: string): LakewakeError {
  return new LakewakeError('SETTINGS_INVALID', message, { table: displayName(source) });
}

/** It binds the expression to columns without rows, so its error quotes no value. */
async function typeOf(
  { session }: Workspace,
  { view, ...table }: Table,
  { text, origin }: Expression,
): Promise<DuckDBType> {
  const columns = (view?.inputs ?? []).map(
    ({ name, column }) => `CAST(NULL AS ${duckdbType(column)}) AS ${ident(name)}`,
  );
  try {
    const statement = await session.connection.prepare(
      `SELECT ${bracketed(text)} FROM (SELECT ${[...columns, 1].join(', ')})`,
    );
    const type = statement.columnType(0);
    statement.destroySync();
    return type;
  } catch (error) {
    throw unfit(table, `The ${origin} does not fit ${displayName(table)}: ${briefly(error)}`);
  }
}
