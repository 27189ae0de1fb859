import { unionAll, type Relation } from '../../engine/sql.js';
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
import { aliases, contains, displayName, isKnownType, type LakeTable } from '../schema.js';
import { Timeline } from '../timeline.js';
import { onFilesOf } from './file-faults.js';
import { readFiles, type FileRead } from './file-reads.js';
import { checkInlined, decodeInlined } from './inlined-rows.js';
import { net, noRows, signed } from './netting.js';
import { fromPrivateLake } from './private-lake.js';
import { ScratchLake } from './scratch-lake.js';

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
    const sources = [...readFiles(this.#scratch, lifetimes, reads), ...(await this.#inlined(lifetimes))];
    const { columns } = lifetimes.table;
    return sources.length
      ? unionAll(sources.map((source) => `SELECT ${aliases(columns)} FROM (${source})`))
      : noRows(columns);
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
    for (const life of lifetimes.files) {
      const born = life.births.filter((birth) => turnover.has(birth.born));
      if (born[0] && life.births.length === 1) births.push({ life, at: shown(born[0].born) });
      else if (born[0]) births.push({ life, bornInRange: true, at: every });
      const only = life.deaths.filter((death) => turnover.has(death.at));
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
      ].map(
        (rows) => `SELECT _snapshot, (${sign})::TINYINT AS _sign, _rowid, ${aliases(table.columns)} FROM (${rows})`,
      );

    const added = sumBy(turnover.values(), ({ born }) => born);
    const removed = sumBy(turnover.values(), ({ died }) => died);
    const sources = [...(removed ? side(-1, deaths, '_died') : []), ...(added ? side(1, births, '_born') : [])];
    return { relation: sources.length ? unionAll(sources) : signed(noRows(table.columns), 1, 0), added, removed };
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

  /** Nets rows if they have both signs. Others stay unread, so that a sink takes them straight from the files. */
  async netted(rows: SignedRows, table: LakeTable): Promise<SignedRows> {
    if (rows.added === 0 || rows.removed === 0) return rows;
    const result = await onFilesOf(table, net(this.workspace, rows.relation, table.columns));
    if (result.added - result.removed === rows.added - rows.removed) return result;
    const message = `The files of ${displayName(table)} do not hold the rows that the catalog says.`;
    throw new LakewakeError('FILE_UNREADABLE', message, { table: displayName(table) });
  }

  async release(): Promise<void> {
    this.#scratch.release();
    await this.workspace.clear();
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
    return inlined.map((rows) => decodeInlined(kind, rows, table));
  }
}
