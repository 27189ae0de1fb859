// DuckDB cannot join or sort bulky rows in little memory. So each row's JSON goes to a file, and DuckDB pairs and sorts
// stand-ins that have only the row's key and its place in that file.
import type { Engine } from '../engine/engine.js';
import { sortKey, type Relation } from '../engine/sql.js';
import { bytesOf, numbersOf, readAhead } from '../engine/vectors.js';
import { Workspace } from '../engine/workspace.js';
import type { StreamPart } from '../source/batch.js';
import { numberedRows, SIGNED } from '../source/rows/bulky-rows.js';
import { bytesOfValue, variesInSize } from '../source/rows/row-sizes.js';
import { alias, type Column } from '../source/schema.js';
import { sumBy } from '../util/grouping.js';
import { beforeColumns } from './before.js';
import {
  EVENT_FACTS,
  formatPairs,
  inDeliveryOrder,
  ownEvents,
  type PartQuery,
  type QueryOptions,
} from './event-rows.js';
import type { EventRow, Op } from './format.js';
import { jsonRow } from './json-values.js';
import { afterOf, beforeOf, pairRows, sortable } from './pairing.js';
import { Spool } from './spool.js';

/** Writing a value as JSON takes this many times its size. */
const JSON_FACTOR = 10;
/** Rows without a key are sorted by this much of their values, and by all of them only where that is the same. */
const PREFIX_BYTES = 128;
const YIELD_BYTES = 4e6;
/** The key, the row, its fault, and the number of bytes that were left out of it. */
const RECORD_WIDTH = 4;

/** Columns with ids that the table does not use. */
function extraColumns({ table }: StreamPart): Record<'prefix' | 'rank' | 'place' | 'omitted', Column> {
  const lastId = table.columns.reduce((most, { id }) => Math.max(most, id), 0);
  const column = (index: number, type: string): Column => ({
    id: lastId + index,
    name: `_${index}`,
    type,
    children: [],
    initialDefault: null,
  });
  return {
    prefix: column(1, 'blob'),
    rank: column(2, 'varchar'),
    place: column(3, 'int64'),
    omitted: column(4, 'int64'),
  };
}

function withRows(part: StreamPart, columns: Column[], rows: Partial<StreamPart['rows']>): StreamPart {
  return { ...part, table: { ...part.table, columns }, rows: { ...part.rows, ...rows } };
}

/** Puts a digest, or else NULL, in the place of each value that is over `mostBytes`, and counts their bytes. */
function withoutHugeValues(rows: Relation, columns: Column[], omitted: Column, mostBytes: number): Relation {
  const ifHuge = (column: Column, then: string, otherwise: string): string =>
    `CASE WHEN ${bytesOfValue(column)} > ${mostBytes} THEN ${then} ELSE ${otherwise} END`;
  const standIn = (column: Column): string =>
    ({ varchar: `sha256(${alias(column)})`, blob: `unhex(sha256(${alias(column)}))` })[column.type] ?? 'NULL';
  const cells = columns.map((column) => `${ifHuge(column, standIn(column), alias(column))} AS ${alias(column)}`);
  const bytes = ['0', ...columns.map((column) => ifHuge(column, bytesOfValue(column), '0'))];
  return `SELECT * ${cells.length ? `REPLACE (${cells.join(', ')})` : ''},
    list_sum([${bytes.join(', ')}])::BIGINT AS ${alias(omitted)} FROM (${rows})`;
}

class BulkyEvents {
  readonly #spool: Spool;

  constructor(
    private readonly engine: Engine,
    private readonly workspace: Workspace,
    private readonly options: QueryOptions,
  ) {
    this.#spool = new Spool(workspace.filePath(engine.folder, 'events'), RECORD_WIDTH);
  }

  /** Spools a part's rows, and gives its events in order, with the places of `_before` and `_after`. */
  async index(query: PartQuery): Promise<Relation> {
    const { part } = query;
    const { table, rows } = part;
    const numbered = await numberedRows(this.workspace, rows, table.columns, this.engine.memory.pieceBytes);
    const places = await this.workspace.store('SELECT 0::BIGINT AS _row, 0::BIGINT AS _place WHERE false');
    if (rows.removed) await this.#spoolSide(query, numbered, -1, places.table);
    if (rows.added) await this.#spoolSide(query, numbered, 1, places.table);

    const { prefix, rank, place } = extraColumns(part);
    const ranks = this.options.byValues ? await this.#ranks(part, numbered) : undefined;
    const cells = [...SIGNED, ...table.key.map(alias), `_place AS ${alias(place)}`];
    if (ranks) cells.push(`_prefix AS ${alias(prefix)}`, `_rank AS ${alias(rank)}`);
    const narrow = await this.workspace.store(`SELECT ${cells.join(', ')}
      FROM (${numbered}) JOIN ${places.table} USING (_row) ${ranks ? `LEFT JOIN (${ranks}) USING (_row)` : ''}`);
    const columns = [...table.key, ...(ranks ? [prefix, rank] : []), place];
    const standIns = withRows(part, columns, { relation: `FROM ${narrow.table}` });
    const sides = [beforeOf, afterOf].map((side) => `coalesce(${side(place)}, -1)::DOUBLE AS ${side(place)[0]}_place`);
    return `SELECT ${EVENT_FACTS}, ${sides.join(', ')} FROM (${ownEvents({ ...query, part: standIns }, this.options)})`;
  }

  /** Reads the events that a chunk of the index names, a few at a time. */
  *events([snapshots, parts, ops, befores, afters]: Float64Array[]): Generator<EventRow[]> {
    let [rows, bytes]: [EventRow[], number] = [[], 0];
    for (const [index, snapshot] of snapshots!.entries()) {
      const [old, now] = [befores![index]!, afters![index]!].map((at) => (at < 0 ? [] : this.#spool.read(at)));
      const omittedBytes = sumBy(
        this.options.format.hasOneImage && now!.length ? [now![3]] : [old![3], now![3]],
        (text) => (text ? Number(Buffer.from(text).toString()) : 0),
      );
      const [before = null, after = null] = [old![1], now![1]];
      const [key, fault] = [now![0] ?? old![0] ?? null, old![2] ?? now![2] ?? null];
      const op = String.fromCharCode(ops![index]!) as Op;
      rows.push({ snapshot, part: parts![index]!, op, key, before, after, fault, omittedBytes });
      bytes += (before?.length ?? 0) + (after?.length ?? 0);
      if (bytes < YIELD_BYTES) continue;
      yield rows;
      [rows, bytes] = [[], 0];
    }
    if (rows.length) yield rows;
  }

  close(): void {
    this.#spool.close();
  }

  async #spoolSide(query: PartQuery, numbered: Relation, sign: 1 | -1, places: string): Promise<void> {
    const { part, subject, maxBytes = Infinity } = query;
    const { columns, key } = part.table;
    const { omitted } = extraColumns(part);
    const rows = `SELECT * REPLACE (_row AS _rowid) FROM (${numbered}) WHERE _sign = ${sign}`;
    const mostBytes = Math.max(maxBytes, Math.floor(this.engine.memory.bufferBytes / JSON_FACTOR));
    const hasHuge = (await this.workspace.session.count(`SELECT max(_bytes) FROM (${rows})`)) > mostBytes;
    const shown = hasHuge ? (sign < 0 ? beforeColumns(part) : columns) : [];
    const omissible = shown.filter((column) => variesInSize(column) && !key.some(({ id }) => id === column.id));
    const relation = withoutHugeValues(rows, omissible, omitted, mostBytes);
    const side = withRows(part, columns, sign < 0 ? { added: 0 } : { removed: 0 });
    const pairs = pairRows(withRows(side, [...columns, omitted], { relation }));
    const [image, omittedBytes] = sign < 0 ? ['_before', beforeOf(omitted)] : ['_after', afterOf(omitted)];
    const records = `SELECT _rowid::DOUBLE, _key, ${image}, _fault, nullif(${omittedBytes}, 0)::VARCHAR
      FROM (${formatPairs({ part: side, subject }, pairs, this.options, ['_rowid', omittedBytes])})`;

    await this.engine.withSession(async (session) => {
      // DuckDB counts only a few bytes for each text that waits to be fetched.
      await session.run(`SET streaming_buffer_size = '1KB'`);
      await this.workspace.append(places, async (appender) => {
        for await (const chunk of session.stream(records)) {
          const cells = Array.from({ length: RECORD_WIDTH }, (_, index) => bytesOf(chunk, index + 1));
          const numbers = [...numbersOf(chunk, 0)];
          const spooled = this.#spool.append(numbers.map((_, row) => cells.map((column) => column[row] ?? null)));
          chunk.reset();
          for (const [row, place] of spooled.entries()) {
            appender.appendBigInt(BigInt(numbers[row]!));
            appender.appendBigInt(BigInt(place));
            appender.endRow();
          }
        }
      });
    });
  }

  /**
   * A `_prefix` and a `_rank` for each `_row`, which sort as `inEventOrder` would sort the rows' own values where the
   * key does not decide. Whole rows are sorted only if their prefixes, or their keys, are the same.
   */
  async #ranks({ table: { key, columns } }: StreamPart, numbered: Relation): Promise<Relation> {
    const orderOf = (sorted: Column[]): string => sortKey(sorted.map((column) => sortable(column, alias(column))));
    const [prefix, whole, rows] = key.length
      ? [orderOf(key), jsonRow(columns, alias), `FROM (${numbered}) WHERE _sign < 0`]
      : [`${orderOf(columns)}[1:${PREFIX_BYTES}]`, orderOf(columns), numbered];
    const prefixes = await this.workspace.store(`SELECT _row, ${prefix} AS _prefix FROM (${rows})`);
    const tied = await this.workspace.store(
      `SELECT _row FROM ${prefixes.table} QUALIFY count(*) OVER (PARTITION BY _prefix) > 1`,
    );
    if (tied.rows === 0) return `SELECT *, '' AS _rank FROM ${prefixes.table}`;
    const ranked = await this.workspace.store(`SELECT _row, printf('%020d', row_number() OVER ()) AS _rank
      FROM (SELECT _row FROM (${rows}) SEMI JOIN ${tied.table} USING (_row) ORDER BY ${whole})`);
    return `FROM ${prefixes.table} LEFT JOIN ${ranked.table} USING (_row)`;
  }
}

/** The same events as `readEvents` gives, in the same order, for parts with bulky rows. */
export async function* readBulkyEvents(
  engine: Engine,
  parts: PartQuery[],
  options: QueryOptions,
): AsyncGenerator<EventRow[]> {
  const workspace = new Workspace(await engine.connect(), 'memory');
  const reader = new BulkyEvents(engine, workspace, options);
  try {
    const indexes = [];
    for (const part of parts) indexes.push(await reader.index(part));
    const chunks = readAhead(engine, inDeliveryOrder(indexes), (chunk) =>
      [0, 1, 2, 3, 4].map((column) => numbersOf(chunk, column)),
    );
    for await (const numbers of chunks) yield* reader.events(numbers);
    await workspace.clear();
  } finally {
    reader.close();
    workspace.session.close();
  }
}
