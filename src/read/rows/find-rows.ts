import { splitCells } from '../../events/cells.js';
import { jsonRow } from '../../events/json-values.js';
import { alias, aliases, duckdbType, type Table } from '../../source/schema.js';
import { likelyKey, namingColumns } from '../naming-columns.js';
import type { Reading, Rules } from '../reader.js';
import { anyColumnHas, conditionSql, conditionsOf, criteriaSql, isComparable } from './conditions.js';
import type { Condition, Criteria, Filter, ValueOf } from './conditions.js';
import { contentsOf } from './contents.js';
import { rowEvents, type RowEvent } from './row-events.js';
import { columnIn, isPlainIn } from './row-match.js';

export interface RowSearch {
  /** A value in any column. */
  value?: string;
  /** Look in every column even if the value is some row's key. */
  isEverywhere?: boolean;
  filters: Filter[];
}

export interface FoundRows {
  /** As JSON text. */
  rows: string[];
  count: number;
  /** Set if the value was found in this column, which names the rows, and so was not looked for in others. */
  matchedOn?: string;
}

/** A key is tried first, since the lake finds one without reading the table. */
async function waysToSearch({ session }: Reading, table: Table, search: RowSearch): Promise<Criteria[]> {
  const { value, isEverywhere, filters } = search;
  const all = await conditionsOf(session, table, filters);
  if (!value) return [{ all }];
  const key = table.key.length ? table.key.length === 1 && table.key[0] : likelyKey(table);
  const byKey = key && !isEverywhere ? anyColumnHas([key], value) : [];
  return [
    ...byKey.map((condition) => ({ all: [...all, { ...condition, operator: '=' as const }] })),
    { all, any: anyColumnHas(table.columns, value) },
  ];
}

/** A page of the rows that a table has at a snapshot, in the order of the columns that name them. */
export async function findRows(
  reading: Reading,
  rules: Rules,
  { table, snapshotId }: { table: Table; snapshotId: number },
  search: RowSearch & { offset: number; limit: number },
): Promise<FoundRows> {
  const { offset, limit } = search;
  const ways = await waysToSearch(reading, table, search);
  const rowsWhere = await contentsOf(reading, rules, table, snapshotId);
  const sortable = [...new Set([...namingColumns(table), ...table.columns])].filter(isComparable);
  // Rows that tie would change places from page to page.
  const order = [
    ...sortable.map(alias),
    ...(sortable.length < table.columns.length ? [`hash(${aliases(table.columns)})`] : []),
  ];
  let found: FoundRows = { rows: [], count: 0 };
  for (const criteria of ways) {
    const matching = await rowsWhere((one) =>
      criteriaSql(criteria, (condition) =>
        isPlainIn(one, condition.column) ? conditionSql(condition, alias) : undefined,
      ),
    );
    const page = await reading.session.rows<{ row: string }>(
      `SELECT ${jsonRow(table.columns, alias)} AS row FROM (${matching} ORDER BY ${order.join(', ')} LIMIT ${limit} OFFSET ${offset})`,
    );
    const isCounted = page.length < limit && (page.length > 0 || offset === 0);
    const count = isCounted ? offset + page.length : await reading.session.count(`SELECT count(*) FROM (${matching})`);
    found = { rows: page.map(({ row }) => row), count };
    if (count && criteria !== ways.at(-1)) return { ...found, matchedOn: criteria.all.at(-1)!.column.name };
  }
  return found;
}

export interface RemovedRow {
  event: RowEvent;
  /** As JSON text, in the columns of the table that was asked for. */
  cells: string[];
}

/** The rows that retained commits have removed from a table, the latest first. */
export async function findRemovedRows(
  reading: Reading,
  rules: Rules,
  table: Table,
  search: RowSearch & { limit: number },
): Promise<RemovedRow[]> {
  const history = await reading.lake.historyAtHead();
  const criteria = (await waysToSearch(reading, table, search)).at(-1)!;
  const testOn =
    (isRough: boolean) =>
    (then: Table, valueOf: ValueOf): string =>
      criteriaSql(criteria, (condition: Condition) => {
        const own = columnIn(history, then, table, condition.column);
        if (then.view && !(own && isPlainIn(then, own))) return undefined;
        // A row whose key is added again with other values is changed, and not removed.
        if (isRough && then.key.length && !then.key.some(({ id }) => id === own?.id)) return undefined;
        return conditionSql(condition, (column) => `TRY_CAST(${own ? valueOf(own) : 'NULL'} AS ${duckdbType(column)})`);
      });
  const events = await rowEvents(reading, rules, {
    table,
    test: testOn(false),
    roughTest: testOn(true),
    onlyRemoved: true,
    limit: search.limit,
  });
  return events.map((event) => {
    const cells = splitCells(event.before!);
    const indexes = table.columns.map((column) =>
      event.table.columns.indexOf(columnIn(history, event.table, table, column)!),
    );
    return { event, cells: indexes.map((index) => cells[index] ?? 'null') };
  });
}
