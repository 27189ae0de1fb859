import { setTimeout as sleep } from 'node:timers/promises';
import type { Relation } from '../engine/sql.js';
import { LakewakeError } from '../errors/error.js';
import type { Logger } from '../util/logger.js';
import type { Batch, MirrorBatch, StreamBatch } from './batch.js';
import { couldBeSameLake } from './catalog/lake-identity.js';
import type { Lake } from './lake.js';
import { computeLifetimes, lifetimesOf } from './lifetimes/compute.js';
import { listFiles } from './lifetimes/listing.js';
import { Audit } from './plan/audit.js';
import { planBetween, type BetweenRequest } from './plan/between.js';
import { findFlushDamage, swappedRows } from './plan/flush-damage.js';
import { boundaryOf, readLakeState, retained, type LakeState } from './plan/lake-state.js';
import { isMigratedSince } from './plan/migration.js';
import { planMirror, type Repair } from './plan/mirror-plan.js';
import type { PlanContext } from './plan/plan-context.js';
import type { PlanRequest } from './plan/request.js';
import { checkFits } from './plan/settings-check.js';
import { shownTable } from './plan/shown.js';
import { draftPosition } from './plan/stream-copy.js';
import { planStream } from './plan/stream-plan.js';
import type { Position } from './position.js';
import { checkTypes, RowReader } from './rows/row-reader.js';
import { nameKey, type Table } from './schema.js';
import type { Shape } from './shape.js';

export interface PlannerOptions {
  log: Logger;
  /** For readers that store nothing: a change of key is a warning and not an error. */
  lenient?: boolean;
}

/** A copy of a file catalog, or a replica, can show an older head for a moment. */
const LOOKS_AT_AN_OLD_HEAD = 3;
const PAUSE_BETWEEN_LOOKS_MS = 300;

/** Works out what changed in a lake. Each call but `flushDamage`, `show` and `tablesAt` ends the validity of the relations that the last one gave. */
export class Planner {
  readonly #context: PlanContext;
  /** Positions that are known to have been reached with this planner's settings. */
  readonly #ownPositions = new WeakSet<Position>();

  constructor(lake: Lake, shape: Shape, { log, lenient = false }: PlannerOptions) {
    const reader = new RowReader(lake);
    this.#context = { lake, log, lenient, reader, shape, audit: new Audit(lake, reader.workspace) };
  }

  /** A mirror's next batch, or undefined if there is nothing to do. Tables in `repairs` are reconciled. */
  planMirror(request: PlanRequest, repairs: readonly Repair[] = []): Promise<MirrorBatch | undefined> {
    return this.#plan(request, (pending) => planMirror(this.#context, { ...pending, repairs }), repairs.length > 0);
  }

  /** A stream's next batch, or undefined if there is nothing to do. */
  planStream(request: PlanRequest): Promise<StreamBatch | undefined> {
    return this.#plan(request, (pending) => planStream(this.#context, pending), false);
  }

  /** Call it when another planner has moved some of the tables, so that their row counts are checked again. */
  auditAfresh(): void {
    this.#context.audit.distrust();
  }

  /**
   * The changes after `fromId`, which must be retained, without a position. With `net` it is the whole difference
   * up to `toId`, as one snapshot. Otherwise it is the first batch of the way; go on from its `to.snapshotId`.
   */
  async between(fromId: number, toId: number, options: Pick<BetweenRequest, 'net' | 'narrow'>): Promise<StreamBatch> {
    await this.#begin();
    return planBetween(this.#context, { fromId, toId, ...options });
  }

  /** The position of a stream that has been given everything up to a snapshot. */
  async positionAt(snapshotId: number): Promise<Position> {
    await this.#begin();
    const complete = await this.#look(async (lakeState) =>
      draftPosition(this.#context, lakeState, await retained(lakeState, snapshotId)),
    );
    const position = await complete();
    this.#ownPositions.add(position);
    return position;
  }

  /** The selected tables at a snapshot. Settings that do not fit a table are refused, unless `position` has it. */
  async tablesAt(snapshotId: number, position?: Position): Promise<Table[]> {
    const known = new Set(position?.tables.map(nameKey));
    await this.#context.shape.prepare();
    const selected = await this.#look(({ history }) => {
      const all = [
        ...this.#context.shape.at(history, snapshotId, position?.tables ?? [], { asDelivered: true }).values(),
      ];
      for (const one of all) if (!known.has(nameKey(one.table))) checkFits(this.#context, history, one);
      return Promise.resolve(all);
    });
    const tables = [];
    for (const { table } of selected) tables.push(await shownTable(this.#context, table));
    return tables;
  }

  /** The selected tables at a snapshot, not yet shaped, whether or not the settings fit them. */
  async selectedAt(snapshotId: number): Promise<Table[]> {
    const { shape } = this.#context;
    await shape.prepare();
    const selected = shape.at(await this.#context.lake.historyAtHead(), snapshotId, []);
    return [...selected.values()].map(({ table }) => table);
  }

  /** A table's rows at a retained snapshot, as `c<id>`. The table must have its columns as of that snapshot. */
  async contentsAt(shown: Table, snapshotId: number): Promise<Relation> {
    const { reader } = this.#context;
    const table = shown.source ?? shown;
    checkTypes(table);
    await reader.release();
    const [lakeState, listing] = await this.#look(async (seen) => {
      const to = boundaryOf(await retained(seen, snapshotId));
      return [seen, await listFiles(seen, { from: undefined, to, wanted: [{ table }] })] as const;
    });
    const contents = await reader.contents(lifetimesOf(await computeLifetimes(lakeState, listing), table));
    await reader.publish();
    return this.show(shown, contents);
  }

  /** Shapes rows that another reader has read, in the columns of the table's `source`. */
  async show(shown: Table, relation: Relation, leading?: string[]): Promise<Relation> {
    const { shape, reader } = this.#context;
    return (await shape.showRows(reader.workspace, shown.source ?? shown, { relation, leading })).relation;
  }

  /** The flushes that marked wrong rows of a table deleted, each with those rows in the table's columns at a snapshot. */
  async flushDamage(table: Table, snapshotId: number): Promise<{ snapshotId: number; rows?: Relation }[]> {
    const everSince = { after: -1, until: Number.MAX_SAFE_INTEGER };
    const found = [];
    for (const damage of await findFlushDamage(this.#context, [table.id], everSince)) {
      const rows = await swappedRows(this.#context, damage, { table: table.source ?? table, snapshotId });
      found.push({ snapshotId: damage.snapshotId, rows: rows && (await this.show(table, rows, ['_sign'])) });
    }
    return found;
  }

  async #begin(): Promise<void> {
    await this.#context.shape.prepare();
    await this.#context.reader.release();
  }

  #look<Result>(work: (lakeState: LakeState) => Promise<Result>): Promise<Result> {
    const { lake, reader } = this.#context;
    return lake.catalog.read(async (view) => work(await readLakeState(lake, view, reader.workspace)));
  }

  async #plan<B extends Batch>(
    request: PlanRequest,
    plan: (pending: PlanRequest & { checkSettings: boolean }) => Promise<B | undefined>,
    isForced: boolean,
  ): Promise<B | undefined> {
    const { lake } = this.#context;
    const { position } = request;
    await this.#begin();
    if (position && !couldBeSameLake(position.lakeId, lake.id)) {
      throw new LakewakeError('SINK_FOREIGN', 'The sink belongs to another lake: it was fed from a different catalog.');
    }
    const command = request.command?.id === position?.steeredBy ? undefined : request.command;
    const checkSettings = !position || !this.#ownPositions.has(position);
    if (position && !(await this.#hasWork(position, request.until)) && !checkSettings && !command && !isForced)
      return undefined;
    const batch = await plan({ ...request, command, checkSettings });
    // SinkCommand sets settings aside, so they are compared in the next plan.
    const reached = batch ? batch.to : position;
    if (reached && !command) this.#ownPositions.add(reached);
    return batch;
  }

  async #hasWork(position: Position, until = Infinity): Promise<boolean> {
    let head = await this.#context.lake.head();
    for (let look = 1; head.id < position.snapshotId && look < LOOKS_AT_AN_OLD_HEAD; look++) {
      await sleep(PAUSE_BETWEEN_LOOKS_MS);
      head = await this.#context.lake.head();
    }
    if (isMigratedSince(position, head)) return true;
    if (position.split || position.tables.some(({ copy }) => copy)) return true;
    if (head.id === position.snapshotId) return head.timeUs !== position.snapshotTimeUs;
    return head.id < position.snapshotId || until > position.snapshotId;
  }
}
