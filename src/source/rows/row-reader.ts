import { literal, unionAll, type Relation } from '../../engine/sql.js';
import { Workspace } from '../../engine/workspace.js';
import { LakewakeError } from '../../errors/error.js';
import { sumBy } from '../../util/grouping.js';
import type { SignedRows } from '../batch.js';
import type { Lake } from '../lake.js';
import {
  plainVariantPaths,
  survivorsOf,
  turnoverOf,
  type FileLife,
  type RowLifetimes,
} from '../lifetimes/row-lifetimes.js';
import {
  aliases,
  contains,
  displayName,
  isKnownType,
  nameKey,
  type LakeTable,
  type Table,
  type TableName,
} from '../schema.js';
import { extensionForPath } from '../storage.js';
import { Timeline } from '../timeline.js';
import { inSmallChunks, readInSlices, SIGNED } from './bulky-rows.js';
import { onFilesOf } from './file-faults.js';
import { readFiles, type FileRead } from './file-reads.js';
import { checkInlined, decodeInlined } from './inlined-rows.js';
import { mayCancel, net, noRows, signed } from './netting.js';
import { fromPrivateLake } from './private-lake.js';
import { countFields, variesInSize, weigh } from './row-sizes.js';
import { ScratchLake } from './scratch-lake.js';

/** From here on, reading local files again costs less than storing their rows. */
const REREAD_FROM_ROWS = 50_000;

export function checkTypes(table: LakeTable): void {
  const unknown = table.columns.find((column) => contains(column, (part) => !isKnownType(part)));
  if (!unknown) return;
  const context = { table: displayName(table), column: unknown.name };
  const message = `Column ${unknown.name} of ${context.table} has a type that lakewake does not know (${unknown.type}).`;
  throw new LakewakeError('COLUMN_UNREADABLE', message, {
    ...context,
    remedy: `Add ${unknown.name} to the table's \`exclude_columns\`.`,
  });
}

/** Turns lifetimes into relations. They can be used once `publish` has run, and until `release`. */
export class RowReader {
  readonly workspace: Workspace;
  readonly #scratch: ScratchLake;
  readonly #bulky = new Set<string>();
  #hasRemoteFiles = false;

  constructor(private readonly lake: Lake) {
    this.workspace = new Workspace(lake.session, 'memory');
    this.#scratch = new ScratchLake(lake);
  }

  /** The rows that are there at the end of a range that has no start, as `c<id>`. */
  async contents(lifetimes: RowLifetimes): Promise<Relation> {
    const at = lifetimes.to.snapshotId;
    const reads = lifetimes.files.map((life) => ({
      life,
      at,
      except: life.deaths.filter((death) => death.at <= at),
      bornInRange: life.births.some(({ born }) => born > at),
    }));
    const inlined = await this.#inlined(lifetimes);
    const sources = [...readFiles(this.#scratch, lifetimes, reads), ...inlined];
    return sources.length ? this.#union(lifetimes, { sources, leading: [], inlined }) : noRows(lifetimes.table.columns);
  }

  /** Births and deaths in a range: each in its own snapshot, or with `collapse` all in the last. Not yet netted. */
  async changes(lifetimes: RowLifetimes, { collapse }: { collapse: boolean }): Promise<SignedRows> {
    const { table, to, timeline = new Timeline(to.snapshotId, []) } = lifetimes;
    const turnover = turnoverOf(lifetimes);
    // A compaction whose rows add up moved them and changed none, and is not worth reading.
    for (const [id, { born, died }] of turnover)
      if (born === died && timeline.onlyCompacts(id, table.id) && !this.#hasRowSnapshots(lifetimes, id))
        turnover.delete(id);
    const shown = (snapshotId: number): number => (collapse ? to.snapshotId : snapshotId);
    const every = collapse ? to.snapshotId : undefined;

    const births: FileRead[] = [];
    const deaths: FileRead[] = [];
    let fleeting = 0;
    for (const life of lifetimes.files) {
      const born = life.births.filter((birth) => turnover.has(birth.born));
      const only = life.deaths.filter((death) => turnover.has(death.at));
      const isWhole = born[0] && life.births.length === 1;
      if (collapse && isWhole) {
        // A row that comes and goes within the range would only cancel itself.
        const ends = turnover.has(life.end);
        const gone = sumBy(only, ({ rows }) => rows) + (ends ? survivorsOf(life) : 0);
        const others = life.deaths.filter((death) => !only.includes(death));
        if (gone < life.file.rows) births.push({ life, ...(ends ? { only: others } : { except: only }), at: every });
        fleeting += gone;
        continue;
      }
      if (isWhole) births.push({ life, at: born[0]!.born });
      else if (born[0]) births.push({ life, bornInRange: true, at: every });
      if (only.length) deaths.push({ life, only, at: every });
      if (turnover.has(life.end) && survivorsOf(life) > 0)
        deaths.push({ life, except: life.deaths, at: shown(life.end) });
    }
    const inlined = await this.#inlined(lifetimes);
    const side = (sign: 1 | -1, reads: FileRead[], recordedAt: string): Relation[] =>
      [
        ...readFiles(this.#scratch, lifetimes, reads),
        ...inlined.map(
          (rows) => `SELECT *, (${every ?? timeline.visibleAtSql(recordedAt)})::BIGINT AS _snapshot FROM (${rows})
            WHERE ${recordedAt} > ${timeline.startId} AND ${recordedAt} <= ${to.snapshotId}`,
        ),
      ].map((rows) => `SELECT *, (${sign})::TINYINT AS _sign FROM (${rows})`);

    const added = sumBy(turnover.values(), ({ born }) => born) - fleeting;
    const removed = sumBy(turnover.values(), ({ died }) => died) - fleeting;
    const sources = [...(removed ? side(-1, deaths, '_died') : []), ...(added ? side(1, births, '_born') : [])];
    if (sources.length === 0) return { relation: signed(noRows(table.columns), 1, 0), added, removed };
    const relation = await this.#union(lifetimes, { sources, leading: SIGNED, inlined });
    return { relation, added, removed };
  }

  /** Set if rows of this name that were read since `release` are bulky. See `SignedRows`. */
  pieceBytesOf(table: TableName): number | undefined {
    return this.#bulky.has(nameKey(table)) ? this.lake.engine.memory.pieceBytes : undefined;
  }

  /** Every row of one file, deleted or not: `_position`, `_rowid`, `_born`, then `c<id>`. It is published at once. */
  async wholeFile({ table, layout }: RowLifetimes, life: FileLife): Promise<Relation> {
    const rows = this.#scratch.tableOf(layout, [life]);
    await this.publish();
    return `SELECT file_row_number AS _position, rowid AS _rowid, snapshot_id AS _born, ${fromPrivateLake(table.columns, plainVariantPaths([life]))} FROM ${rows}`;
  }

  publish(): Promise<void> {
    return this.#scratch.publish();
  }

  /** Nets rows if any may cancel. Others stay where they are, so that a sink takes them straight from the files. */
  async netted(rows: SignedRows, table: Table): Promise<SignedRows> {
    const pieceBytes = this.pieceBytesOf(table);
    if (rows.added === 0 || rows.removed === 0) return { ...rows, pieceBytes };
    // Most updates change a number or a time, and those are cheap to read.
    const telling = table.columns.filter(
      (column) => !variesInSize(column) || table.key.some(({ id }) => id === column.id),
    );
    const mayReread = !pieceBytes && !this.#hasRemoteFiles && rows.added + rows.removed >= REREAD_FROM_ROWS;
    if (mayReread && telling.length && !(await onFilesOf(table, mayCancel(this.lake.session, rows.relation, telling))))
      return rows;
    const result = await onFilesOf(table, net(this.workspace, rows.relation, table.columns, pieceBytes));
    if (result.added - result.removed === rows.added - rows.removed) return result;
    const message = `The files of ${displayName(table)} do not hold the rows that the catalog says.`;
    throw new LakewakeError('FILE_UNREADABLE', message, { table: displayName(table) });
  }

  async release(): Promise<void> {
    this.#scratch.release();
    this.#bulky.clear();
    this.#hasRemoteFiles = false;
    await this.workspace.clear();
    await this.lake.engine.memory.release(this, this.lake.session);
  }

  /** The sources' rows as the `leading` columns and `c<id>`, read in a way that fits in memory. */
  async #union(
    lifetimes: RowLifetimes,
    { sources, leading, inlined }: { sources: Relation[]; leading: string[]; inlined: Relation[] },
  ): Promise<Relation> {
    const { session, engine } = this.lake;
    const { memory } = engine;
    const { table } = lifetimes;
    const { columns } = table;
    const select = (names: string[]): Relation =>
      unionAll(sources.map((source) => `SELECT ${[...names, aliases(columns)].join(', ')} FROM (${source})`));
    this.#hasRemoteFiles ||= lifetimes.files.some(({ path }) => extensionForPath(path));
    const load = await onFilesOf(table, weigh(session, memory, lifetimes, inlined));
    const isLarge = load.chunkBytes >= memory.bulkyBytes;
    // A row and the row that it replaces lie side by side.
    const isWide = !memory.holdsColumns(2 * countFields(columns));
    if (!isLarge && !isWide) return select(leading);
    this.#bulky.add(nameKey(table));
    await memory.carry(this, load, session);
    let rows = select(leading);
    const { pieceBytes } = memory;
    if (isWide) {
      await this.publish();
      const sliced = readInSlices(this.workspace, select([...leading, '_place']), { leading, columns, pieceBytes });
      rows = await onFilesOf(table, sliced);
    }
    return isLarge ? inSmallChunks(rows, columns, pieceBytes) : rows;
  }

  /** Whether rows that are read by their own dates are born or die in the snapshot, so that it cannot be left out. */
  #hasRowSnapshots({ files, inlined }: RowLifetimes, snapshotId: number): boolean {
    return (
      files.some(({ births }) => births.length > 1 && births.some(({ born }) => born === snapshotId)) ||
      inlined.some(({ lifetimes }) => lifetimes.some(({ born, died }) => born === snapshotId || died === snapshotId))
    );
  }

  async #inlined({ inlined, table }: RowLifetimes): Promise<Relation[]> {
    const { kind } = this.lake.catalog;
    for (const rows of inlined) await checkInlined(this.workspace, kind, rows, table);
    return inlined.map(
      (rows) => `SELECT *, concat_ws(' ', _rowid, _born, _died, ${literal(rows.table)}) AS _place
        FROM (${decodeInlined(kind, rows, table)})`,
    );
  }
}
