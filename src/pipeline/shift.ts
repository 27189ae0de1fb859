import type { Settings, SinkSettings } from '../config/settings.js';
import type { Logger } from '../logger.js';
import type { Lease } from '../offsets/lease.js';
import { oldestOf, type Command } from '../offsets/record.js';
import type { Batch } from '../source/batch.js';
import type { Steering } from '../source/planner.js';
import { snapshotTime } from '../source/snapshots.js';
import { logDelivered } from './batch-log.js';
import { Follower, type Delivered } from './follower.js';
import { isUnfinished, type Goal } from './goal.js';
import type { Settler } from './settler.js';

export interface ShiftOptions {
  settings: Settings;
  sink: SinkSettings;
  lease: Lease;
  goal: Goal | undefined;
  settler: Settler | undefined;
  log: Logger;
  /** Abandons the batch in hand. */
  signal: AbortSignal;
  onProgress(progress: { batch: Batch; rowsDone: number }): void;
  onDelivered(delivered: Delivered, tookMs: number): void;
}

function steeringOf({ id, command, tables, snapshot_id }: Command): Steering {
  return command === 'rewind' ? { id, kind: 'rewind', snapshotId: snapshot_id ?? 0 } : { id, kind: 'resync', tables };
}

/** The time for which one follower is open under a lease. It steps towards the goal and reports where the sink is. */
export class Shift {
  /** The lease's term when the sink was opened. */
  readonly term: number;
  readonly #follower: Follower;
  readonly #options: ShiftOptions;

  private constructor(follower: Follower, term: number, options: ShiftOptions) {
    this.term = term;
    this.#follower = follower;
    this.#options = options;
  }

  static async open(options: ShiftOptions): Promise<Shift> {
    const { settings, sink, lease, log, signal } = options;
    const { term, record } = lease;
    // A resync of every table is leave to start afresh in a sink that has lost its own offset.
    const startsAfresh = record?.pending?.command === 'resync' && !record.pending.tables;
    const follower: Follower = await Follower.open({
      settings,
      sink,
      log,
      signal,
      snapshotInLake: startsAfresh ? undefined : record?.snapshot_id,
      onProgress(progress) {
        if (progress.rowsDone === 0) shift.#report(progress.batch);
        options.onProgress(progress);
      },
    });
    const shift = new Shift(follower, term, options);
    // Without an offset the sink is about to pin a snapshot, and the copy must not stop protecting one meanwhile.
    if (follower.position) shift.#report();
    if (options.goal?.exact && !record?.pending && (shift.snapshotId ?? 0) > options.goal.snapshotId) {
      const remedy = `\`lakewake rewind ${options.goal.snapshotId} --sink ${sink.name} --wait\` moves it back.`;
      log.warn({ snapshot: shift.snapshotId, remedy }, 'The sink is already past --until, and stays where it is.');
    }
    return shift;
  }

  get snapshotId(): number | undefined {
    return this.#follower.position?.snapshotId;
  }

  /** Delivers one batch, if there is one that may be delivered. */
  async step(): Promise<'delivered' | 'idle' | 'done'> {
    const { goal, settler, log } = this.#options;
    const follower = this.#follower;
    const steering = this.#steering();
    let until = this.#limit(steering);
    // A snapshot that `--until` waits for has to be seen before the step, or it could arrive just after it.
    const head = settler || goal?.exact ? await follower.lake.head() : undefined;
    const heldBack = head && settler && until === undefined;
    if (heldBack) {
      const settled = settler.settled(head);
      if (settled === undefined) return 'idle';
      until = settled;
    }
    const goalToCome = head && goal?.exact && goal.snapshotId > head.id;
    const startedMs = performance.now();
    const delivered = await follower.step({ until: goalToCome ? head.id : until, steering });
    if (!delivered) return !goal || goalToCome || (heldBack && settler.holding) ? 'idle' : 'done';
    const tookMs = performance.now() - startedMs;
    this.#report();
    logDelivered(log, delivered, tookMs);
    if (steering && !this.#steering()) log.info({ snapshot: this.snapshotId }, `Took up the ${steering.kind}`);
    this.#options.onDelivered(delivered, tookMs);
    return 'delivered';
  }

  /** Makes all that is committed visible. */
  flush(): Promise<void> {
    return this.#follower.flush();
  }

  close(): Promise<void> {
    return this.#follower.close();
  }

  #steering(): Steering | undefined {
    const pending = this.#options.lease.record?.pending;
    return pending && pending.id !== this.#follower.position?.steeredBy ? steeringOf(pending) : undefined;
  }

  /** Once `--once` has reached its goal it goes no further, but finishes whatever else there is to do there. */
  #limit(steering: Steering | undefined): number | undefined {
    const { goal } = this.#options;
    if (!goal || goal.exact) return goal?.snapshotId;
    const { position } = this.#follower;
    const arrived = position && position.snapshotId >= goal.snapshotId && !isUnfinished(position) && !steering;
    return arrived ? position.snapshotId : undefined;
  }

  #report(inHand?: Batch): void {
    const { position, lake } = this.#follower;
    this.#options.lease.report({
      lake_id: lake.id,
      snapshot_id: position?.snapshotId,
      snapshot_time: position && snapshotTime({ timeUs: position.snapshotTimeUs }).toISOString(),
      needed_snapshot_id: oldestOf(position?.snapshotId, position?.split?.snapshotId, inHand?.to.snapshotId),
      copying: position?.tables.some(({ copy }) => copy) || undefined,
      // A resync is done when its copy is.
      steeredBy: position && !isUnfinished(position) ? position.steeredBy : undefined,
    });
  }
}
