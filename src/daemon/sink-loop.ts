import type { Settings, SinkSettings } from '../config/settings.js';
import { dueCommand, isRunningIn } from '../control/commands.js';
import { describeHolder } from '../control/holder.js';
import { Lease } from '../control/lease.js';
import { errorFields, explain, LakewakeError } from '../errors/error.js';
import { startsAfresh, type SinkRecord } from '../offsets/record.js';
import type { OffsetStore } from '../offsets/store.js';
import { BatchTooLarge, type SinkContext } from '../sinks/sink.js';
import { ownRange, type Batch } from '../source/batch.js';
import type { Goal } from '../source/goal.js';
import type { SinkCommand } from '../source/position.js';
import type { TableName } from '../source/schema.js';
import { Alarm, nap, untilNextBeat } from '../util/alarm.js';
import type { Logger } from '../util/logger.js';
import { logDelivered, warnIfBehindRecord } from './batch-log.js';
import { Follower, type Delivered } from './follower.js';
import { Holds, TableHeld, tablesHeld } from './holds.js';
import { hasReached, nextLimit, QuietPeriod } from './limit.js';
import { Liveness } from './liveness.js';
import { LoopStatus } from './loop-status.js';
import { Frugality } from './out-of-memory.js';

export interface SinkLoopOptions {
  settings: Settings;
  sink: SinkSettings;
  log: Logger;
  once: boolean;
  /** Whether the run ends by itself, with `once` or at a point. */
  isFinite: boolean;
  giveUpAfterMs?: number;
  /** What all the sinks of a run share. It is asked for again after a failure. */
  prepare(): Promise<{ store: OffsetStore; goal: Goal | undefined }>;
  onProgress(progress: { batch: Batch; rowsDone: number }): void;
  onDelivered(delivered: Delivered, tookMs: number): void;
  onRetry(error: LakewakeError): void;
  onThrottle: SinkContext['onThrottle'];
  /** Called when the sink has stopped or been forgotten. */
  onRest(): void;
}

/** How long to wait before the next turn, or that there is none. */
type Next = number | 'done';

/** How long the batch in hand may take to finish after a stop is asked for. */
const STOP_GRACE_MS = 3000;
const WORKING_AFTER_MS = 30_000;
const STANDBY_POLL_MS = 200;
/** For waits that a command or a stop cuts short. */
const REST_MS = 60_000;

/** Runs one sink for as long as it should run: it holds the lease, obeys commands, retries, and stops. */
export class SinkLoop {
  readonly name: string;
  readonly kind: Batch['kind'];
  readonly status: LoopStatus;
  readonly liveness = new Liveness(() => this.#open?.follower.lake.engine.activity);
  readonly #alarm = new Alarm();
  readonly #holds: Holds;
  readonly #frugality: Frugality;
  readonly #quietPeriod: QuietPeriod | undefined;
  /** With the lease's term at that time. */
  #open: { follower: Follower; term: number } | undefined;
  #abandon = new AbortController();
  #stopping = false;
  /** Whether the lease is one that no rival sees. */
  #isAlone = (): boolean => false;

  constructor(private readonly options: SinkLoopOptions) {
    const { name, settle, driver } = options.sink;
    this.name = name;
    this.kind = driver.kind;
    this.#holds = new Holds(options.sink, options.log, options.isFinite);
    this.#frugality = new Frugality(options.log);
    this.status = new LoopStatus(options.log, this.#holds, {
      isCommand: options.once,
      giveUpAfterMs: options.giveUpAfterMs,
    });
    this.#quietPeriod = settle && driver.kind === 'mirror' ? new QuietPeriod(settle) : undefined;
  }

  /** The tables that the sink has, or is about to be given. */
  get tables(): readonly TableName[] {
    return this.#open?.follower.tables ?? [];
  }

  /** Gives true at the goal and false after `stop`, and never rejects: see `status.failure`. */
  async run(): Promise<boolean> {
    let next: Next = 0;
    while (!this.#stopping && next !== 'done') {
      const woken = this.#alarm.signal;
      next = await this.liveness.during(() => this.#turn().catch((error: unknown) => this.#recover(error)));
      if (next !== 'done' && next > 0) await nap(next, woken);
    }
    await this.#leave();
    return next === 'done';
  }

  async #turn(): Promise<Next> {
    const { status } = this;
    if (status.failure && !status.hasNewCommand) return REST_MS;
    if (status.failure) status.enter('starting');
    status.failure = undefined;
    const { store, goal } = await this.options.prepare();
    const lease = (status.lease ??= this.#newLease(store));
    // Opening a sink fences its rival, so that takes a fresh look.
    const holdsLease = (this.#open && lease.held) || (await lease.take());
    if (status.hasNewCommand) this.#holds.releaseAll();
    status.takeCommands();
    if (!holdsLease || (this.#open && this.#open.term !== lease.term)) await this.#closeFollower();
    if (!holdsLease) return this.#standBy(lease, goal);
    if (lease.record?.paused) return this.#pause(lease.record, goal);
    return this.#step(this.#open?.follower ?? (await this.#openFollower(lease, store, goal)), goal);
  }

  /** Delivers one batch, if there is one that may be delivered. */
  async #step(follower: Follower, goal: Goal | undefined): Promise<Next> {
    const { log, settings } = this.options;
    if (await follower.tendLeftovers(this.status.lease?.record?.pending)) this.status.reportLeftovers(follower);
    const command = dueCommand(this.status.lease?.record, follower.position);
    const limit = await nextLimit(follower, { goal, quietPeriod: this.#quietPeriod, hasCommand: !!command });
    const startedMs = performance.now();
    const delivered = limit && (await follower.step({ until: limit.until, command }));
    const isDone = !delivered && limit?.isFinal;
    if (delivered) this.#noteDelivered(follower, delivered, command, performance.now() - startedMs);
    else if (follower.position?.behind) this.status.reportOffset(follower);
    if (isDone) await follower.flush();
    this.status.succeed('running');
    if (isDone) this.status.failure = tablesHeld(follower.position)?.forSink(this.name);
    if (isDone && !this.status.failure) log.info({ snapshot: follower.position?.snapshotId }, 'Caught up');
    if (!delivered && !isDone && follower.copiedSnapshotId === undefined && this.#frugality.ends())
      await this.#closeFollower();
    return isDone ? 'done' : delivered ? 0 : untilNextBeat(settings.pollIntervalMs);
  }

  /** After any error the sink is closed, and the next turn asks it where it stands. */
  async #recover(thrown: unknown): Promise<Next> {
    const { once } = this.options;
    const error = explain(thrown).forSink(this.name);
    const isMoot = thrown instanceof TableHeld || thrown instanceof BatchTooLarge || this.#isMoot(error);
    await this.#closeFollower();
    if (isMoot || this.#frugality.backOff(error)) return 0;
    // With no lease to settle who goes on, two instances would fence each other for ever.
    const mayRetry = error.policy === 'retry' && !(error.code === 'FENCED' && this.#isAlone());
    const waitMs = this.status.fail(error, mayRetry);
    if (waitMs !== undefined) {
      this.options.onRetry(error);
      return waitMs;
    }
    // So that an instance with mended settings can take over.
    await this.status.lease?.release().catch(() => undefined);
    this.options.onRest();
    return once ? 'done' : 0;
  }

  stop(): void {
    this.#stopping = true;
    this.#alarm.ring();
    this.#abandonSoon();
  }

  #standBy({ forgotten, rival, record }: Lease, goal: Goal | undefined): Next {
    const { once, settings } = this.options;
    if (forgotten) {
      this.status.succeed('forgotten', 'The sink was forgotten. Take it out of the settings before the next start.');
      this.options.onRest();
      return once ? 'done' : REST_MS;
    }
    if (!rival) return 0;
    this.status.succeed('standby', `Standing by, since ${describeHolder(rival)} has the lease`);
    if (!once) return goal && hasReached(record, goal) ? 'done' : STANDBY_POLL_MS;
    if (performance.now() - this.status.sinceMs <= settings.leaseMs + 2 * STANDBY_POLL_MS) return STANDBY_POLL_MS;
    throw new LakewakeError('LEASE_HELD', `Sink ${this.name} is being run by ${describeHolder(rival)}.`);
  }

  async #pause(record: SinkRecord, goal: Goal | undefined): Promise<Next> {
    await this.#open?.follower.flush();
    await this.#closeFollower();
    this.status.succeed('paused', `Paused by ${record.paused?.by}. \`lakewake resume\` goes on.`);
    if (goal?.exact && !hasReached(record, goal)) {
      const message = `Sink ${this.name} is paused, and has not reached snapshot ${goal.snapshotId}.`;
      this.status.failure = new LakewakeError('SINK_PAUSED', message).forSink(this.name);
    }
    return goal ? 'done' : REST_MS;
  }

  #newLease(store: OffsetStore): Lease {
    const { name, leaseMs, offsets } = this.options.settings;
    if (offsets === 'lake') this.options.sink.driver.replica?.claim();
    this.#isAlone = () => !!store.isPrivate?.({ name, sink: this.name });
    const onNews = (): void => {
      if (this.liveness.isWorking && (lease.rival || lease.forgotten)) this.#abandon.abort();
      else if (this.liveness.isWorking && lease.record?.paused) this.#abandonSoon();
      this.#alarm.ring();
    };
    const lease = new Lease({ store, owner: { name, sink: this.name }, leaseMs, onNews });
    return lease;
  }

  async #openFollower(lease: Lease, store: OffsetStore, goal: Goal | undefined): Promise<Follower> {
    const { status } = this;
    const { term, record } = lease;
    const openedMs = performance.now();
    if (!status.isRetrying) lease.report({ state: 'running' });
    const follower: Follower = await Follower.open({
      ...this.options,
      holds: this.#holds,
      frugality: this.#frugality.level,
      signal: this.#abandon.signal,
      snapshotInLake: startsAfresh(record) ? undefined : record?.snapshot_id,
      offsetStore: store,
      isRunning: isRunningIn(store, this.options.settings.name),
      onAlive: () => this.liveness.sign(),
      onProgress: (progress) => {
        this.liveness.sign();
        if (progress.rowsDone === 0) status.reportOffset(follower, ownRange(progress.batch).to.snapshotId);
        // A long copy that is under way is no outage, though it has yet to commit.
        if (status.state === 'retrying' && performance.now() - openedMs > WORKING_AFTER_MS) {
          status.enter('running');
          lease.report({ state: 'running' });
        }
        this.options.onProgress(progress);
      },
    });
    this.#open = { follower, term };
    const snapshot = follower.position?.snapshotId;
    warnIfBehindRecord(this.options.log, follower.position, record, this.kind);
    // Without an offset the sink is about to pin a snapshot, and the copy must not stop protecting one meanwhile.
    if (follower.position) status.reportOffset(follower);
    if (goal?.exact && !record?.pending && (snapshot ?? 0) > goal.snapshotId) {
      const remedy = `\`lakewake rewind ${goal.snapshotId} --sink ${this.name} --wait\` moves it back.`;
      this.options.log.warn({ snapshot, remedy }, 'The sink is already past --until, and stays where it is.');
    }
    if (!status.isRetrying) status.enter('running', 'Following the lake', { snapshot });
    return follower;
  }

  async #closeFollower(): Promise<void> {
    const follower = this.#open?.follower;
    this.#open = undefined;
    await follower?.close().catch((error: unknown) => this.options.log.debug({}, explain(error).message));
    this.#abandon = new AbortController();
  }

  #noteDelivered(follower: Follower, delivered: Delivered, command: SinkCommand | undefined, tookMs: number): void {
    const { snapshotId: snapshot, steeredBy } = delivered.batch.to;
    this.status.reportOffset(follower);
    logDelivered(this.options.log, delivered, tookMs);
    if (command && command.id === steeredBy) this.options.log.info({ snapshot }, `Took up the ${command.kind}`);
    this.options.onDelivered(delivered, tookMs);
  }

  /** Work that was abandoned fails in any way, and so does work from a position that a rival has since moved. */
  #isMoot(error: LakewakeError): boolean {
    const { lease } = this.status;
    if (this.#abandon.signal.aborted) return true;
    if (error.policy === 'retry') return this.#stopping;
    return !!this.#open && !(lease?.held && lease.term === this.#open.term);
  }

  #abandonSoon(): void {
    const abandon = this.#abandon;
    setTimeout(() => this.liveness.isWorking && abandon === this.#abandon && abandon.abort(), STOP_GRACE_MS).unref();
  }

  async #leave(): Promise<void> {
    const { state, lease } = this.status;
    const warn = (what: string) => (thrown: unknown) => {
      const error = explain(thrown);
      this.options.log.warn(errorFields(error), `${what} ${error.message}`);
    };
    if (this.#stopping && !this.#abandon.signal.aborted)
      await this.#open?.follower.flush().catch(warn('The last changes are committed, but could not be made visible.'));
    await this.#closeFollower();
    if (state === 'running' || state === 'starting') lease?.report({ state: 'idle' });
    await lease?.close().catch(warn("The lake's copy of the offset is behind, and the lease must lapse."));
  }
}
