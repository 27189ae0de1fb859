import type { Session } from '../engine/session.js';
import { ident, unionAll, type Relation } from '../engine/sql.js';
import { briefly, LakewakeError } from '../errors/error.js';
import { afterOf, beforeOf, pairRows } from '../events/pairing.js';
import { DBT_WORKING_TABLE, narrowRules, patternOf } from '../shape/rules.js';
import type { StreamBatch, StreamPart } from '../source/batch.js';
import type { SchemaHistory } from '../source/catalog/schema-history.js';
import {
  alias,
  displayName,
  duckdbType,
  lakeNameOf,
  nameKey,
  type Column,
  type Table,
  type TableName,
} from '../source/schema.js';
import { versionsOf } from './find-tables.js';
import type { LakeReader, Reading, Rules } from './reader.js';
import type { ValueOf } from './rows/conditions.js';
import { stage, type Staged } from './staging.js';
import { snapshotBefore } from './walk.js';

export interface HistoryOptions {
  table: TableName;
  key?: string[];
  /** Which rows: a condition in the table's newest column names. */
  filter: { where: string };
}

/** The table in whose column names a filter is written. */
type FilterTable = Table & { history: SchemaHistory };
/** SQL that tells whether an image in the columns of `table` is of a wanted row. */
type Test = (table: Table, valueOf: ValueOf) => string;

/** Every retained change whose old or new row matches, oldest first, whichever table had the name at the time. Today's table is also followed back through its earlier names. */
export async function* rowHistory(reader: LakeReader, options: HistoryOptions): AsyncGenerator<Staged> {
  const { table, filter } = options;
  const rules = narrowRules(reader.settings.tables, [patternOf(table)], options.key);
  const { test, tableId, formerNames, fromId, toId } = await reader.read(async (reading) => {
    const { lake, session } = reading;
    const [oldest, head] = [await lake.oldest(), await lake.head()];
    const goneAt = (await versionsOf(lake, table)).reduce((latest, { end }) => Math.max(latest, end), 0);
    const lastSeen = goneAt > head.id ? head : ((await snapshotBefore(lake, goneAt)) ?? oldest);
    const shape = await shapeAt(reading, rules, table, lastSeen.id);
    await checkCondition(session, shape, filter.where);
    return {
      test: conditionTest(shape, filter.where),
      tableId: shape.id,
      formerNames: shape.history.tableVersions.filter(
        (version) =>
          version.id === shape.id && nameKey(version) !== nameKey(table) && !DBT_WORKING_TABLE.test(version.name),
      ),
      fromId: oldest.id,
      toId: head.id,
    };
  });
  const allNames = narrowRules(reader.settings.tables, [table, ...formerNames].map(patternOf), options.key);
  const isWanted = (part: StreamPart): boolean =>
    nameKey(lakeNameOf(part.table)) === nameKey(table) || part.table.id === tableId;
  for (let cursor = fromId; cursor < toId;) {
    const staged = await reader.read(async (reading) => {
      const batch = await reading.planner(allNames).between(cursor, toId, { net: false });
      return stage(reading.session, { ...batch, parts: batch.parts.filter(isWanted) }, (part) =>
        matchingRows(part, test),
      ).catch((error: unknown) => {
        throw /^(?:Conversion|Invalid Input|Out of Range|Binder) Error(?!.*parquet)/is.test(briefly(error))
          ? badCondition(error)
          : error;
      });
    });
    cursor = staged.batch.to.snapshotId;
    if (staged.batch.parts.length) yield { ...staged, batch: { ...staged.batch, shapeChanges: [] } };
  }
}

/** By snapshot, the one that it is compared with. */
export function previousIds({ from, snapshots }: StreamBatch): Map<number, number> {
  return new Map(snapshots.map(({ id }, index) => [id, snapshots[index - 1]?.id ?? from!.snapshotId]));
}

/** The snapshots that have events and follow expired ones, each with the snapshot that it is compared with. */
export async function gapsIn({ batch, session }: Staged): Promise<[number, number][]> {
  const gaps: [number, number][] = [];
  const rows = unionAll(batch.parts.map((part) => `SELECT _snapshot FROM (${part.rows.relation})`));
  for (const [id, previousId] of previousIds(batch)) {
    if (previousId < id - 1 && (await session.count(`SELECT count(*) FROM (${rows}) WHERE _snapshot = ${id}`)))
      gaps.push([id, previousId]);
  }
  return gaps;
}

async function shapeAt(reading: Reading, rules: Rules, table: TableName, snapshotId: number): Promise<FilterTable> {
  const [shape] = await reading.planner(rules).tablesAt(snapshotId);
  if (shape) return { ...shape, history: await reading.lake.historyAtHead() };
  const message = `The lake retains no table ${displayName(table)} at snapshot ${snapshotId}.`;
  throw new LakewakeError('TABLE_UNKNOWN', message);
}

/** Both images of each event of which either matches, as signed rows that pair just as they did. */
function matchingRows(part: StreamPart, test: Test): Relation {
  const { table, rows } = part;
  const images = [
    ...(rows.removed ? [{ sign: -1, absentFrom: 'c', valueOf: beforeOf }] : []),
    ...(rows.added ? [{ sign: 1, absentFrom: 'd', valueOf: afterOf }] : []),
  ];
  const matches = images.map(
    ({ absentFrom, valueOf }) =>
      `CASE WHEN _op <> '${absentFrom}' THEN ${test(table, (column) => `_pairs.${valueOf(column)}`)} END`,
  );
  const sides = images.map(
    ({ sign, absentFrom, valueOf }) => `SELECT _snapshot, (${sign})::TINYINT AS _sign, _event AS _rowid,
      ${table.columns.map((column) => `${valueOf(column)} AS ${alias(column)}`).join(', ')}
      FROM _matching WHERE _op <> '${absentFrom}'`,
  );
  return `WITH _matching AS MATERIALIZED (
      SELECT *, row_number() OVER () AS _event FROM (${pairRows(part)}) _pairs WHERE ${matches.join(' OR ')})
    ${sides.join(' UNION ALL ')}`;
}

/**
 * A column of the shape, in an image that has the columns of `table`. In a table that was replaced since, it is the
 * column that last had its name. One that did not exist yet is NULL.
 */
function valueIn(table: Table, valueOf: ValueOf, shape: FilterTable, column: Column): string {
  const namesakes = shape.history
    .columnVersions(table.id)
    .filter(({ parentId, name }) => parentId === null && name.toLowerCase() === column.name.toLowerCase());
  const id = table.id === shape.id ? column.id : namesakes.sort((a, b) => b.begin - a.begin)[0]?.id;
  const isShaped = table.id !== shape.id && shape.source;
  const shown = isShaped ? table.columns.find(({ name }) => name === column.name) : undefined;
  const then = shown ?? table.columns.find((candidate) => candidate.id === id);
  const type = duckdbType(column);
  return then && duckdbType(then) === type ? valueOf(then) : `TRY_CAST(${then ? valueOf(then) : 'NULL'} AS ${type})`;
}

// The line breaks keep a trailing comment from swallowing the bracket.
function conditionTest(shape: FilterTable, where: string): Test {
  return (table, valueOf) => {
    const named = shape.columns.map((column) => `${valueIn(table, valueOf, shape, column)} AS ${ident(column.name)}`);
    return `(SELECT CAST((\n${where}\n) AS BOOLEAN) FROM (SELECT ${named.join(', ')}) AS ${ident(shape.name)})`;
  };
}

async function checkCondition(session: Session, shape: Table, where: string): Promise<void> {
  const named = shape.columns.map((column) => `CAST(NULL AS ${duckdbType(column)}) AS ${ident(column.name)}`);
  try {
    // Parsed without brackets around it, the text cannot close one of ours. `prepare` takes one statement and runs none.
    for (const condition of [`\n${where}\n`, `(\n${where}\n)`]) {
      const query = `SELECT 1 FROM (SELECT ${named.join(', ')}) AS ${ident(shape.name)} WHERE ${condition}`;
      if ((await session.connection.extractStatements(query)).count !== 1)
        throw new Error('It holds more than one statement.');
      (await session.connection.prepare(query)).destroySync();
    }
  } catch (error) {
    throw badCondition(error, shape);
  }
}

function badCondition(error: unknown, shape?: Table): LakewakeError {
  const columns = shape ? ` The columns are: ${shape.columns.map(({ name }) => name).join(', ')}.` : '';
  const message = `--where is not a condition on the table's rows: ${briefly(error).replace(/^Failed to extract statements: /, '')}`;
  return new LakewakeError('USAGE', message, {
    remedy: `Write it as after WHERE in DuckDB, such as "id = 7", with text in 'single quotes'.${columns}`,
  });
}
