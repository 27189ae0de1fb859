import pRetry from 'p-retry';
import type { Settings, SinkSettings } from '../config/settings.js';
import { LakewakeError } from '../errors/error.js';
import { explain } from '../errors/explain.js';
import type { Logger } from '../logger.js';
import { describeHolder } from '../offsets/holder.js';
import { Lease, type Report } from '../offsets/lease.js';
import type { SinkRecord } from '../offsets/record.js';
import type { OffsetStore } from '../offsets/store.js';
import { Alarm, nap, untilNextBeat } from './alarm.js';
import { backOff, errorFields, forSink, Outage, recordedError } from './failures.js';
import type { Goal } from './goal.js';
import { Settler } from './settler.js';
import { Shift, type ShiftOptions } from './shift.js';

export const LOOP_STATES = ['starting', 'running', 'retrying', 'standby', 'paused', 'stopped', 'forgotten'] as const;
export type LoopState = (typeof LOOP_STATES)[number];

export interface SinkLoopOptions extends Pick<ShiftOptions, 'onProgress' | 'onDelivered'> {
  settings: Settings;
  sink: SinkSettings;
  log: Logger;
  once: boolean;
  /** Overrides how long `once` retries a fault. */
  giveUpAfterMs?: number;
  /** What all the sinks of a run share. It is asked for again after a failure. */
  prepare(): Promise<{ store: OffsetStore; goal: Goal | undefined }>;
  onRetry(error: LakewakeError): void;
  /** Called when the sink has stopped or been forgotten. */
  onRest(): void;
}

/** How long the batch in hand may take to finish after a stop is asked for. */
const STOP_GRACE_MS = 3000;
const WORKING_AFTER_MS = 30_000;
const STANDBY_POLL_MS = 200;
/** For waits that a command or a stop cuts short. */
const REST_MS = 60_000;
const DONE = -1;

/** Runs one sink for as long as it should run: it holds the lease, heeds commands, retries, and stops. */
export class SinkLoop {
  readonly name: string;
  readonly #options: SinkLoopOptions;
  readonly #log: Logger;
  readonly #alarm = new Alarm();
  readonly #settler: Settler | undefined;
  #state: LoopState = 'starting';
  #stopping = false;
  #lease: Lease | undefined;
  #shift: Shift | undefined;
  #abandon = new AbortController();
  #outage: Outage | undefined;
  #error: SinkRecord['error'];
  #failure: LakewakeError | undefined;
  /** The last command as of the start of the turn. One that arrives later gets a turn of its own. */
  #heeded: string | undefined;
  #standbySinceMs = 0;
  #silentSinceMs: number | undefined;

  constructor(options: SinkLoopOptions) {
    const { name, settle, driver } = options.sink;
    this.name = name;
    this.#options = options;
    this.#log = options.log;
    this.#settler = settle && driver.kind === 'mirror' ? new Settler(settle) : undefined;
  }

  get state(): LoopState {
    return this.#state;
  }

  /** What stopped the sink, while it stands stopped. */
  get failure(): LakewakeError | undefined {
    return this.#failure;
  }

  /** Whether the sink has stopped before it got as far as a record, or on its settings. Only a restart can help. */
  get isBeyondResume(): boolean {
    return !!this.#failure && (this.#failure.policy === 'usage' || !this.#lease?.record);
  }

  /** What keeps this instance from delivering. */
  get error(): SinkRecord['error'] {
    return this.#error;
  }

  /** What this instance has yet to write to the sink's record. */
  get report(): Report {
    return this.#lease?.reported ?? {};
  }

  /** For how long the work in hand has shown no sign of life. */
  get silentForMs(): number {
    return this.#silentSinceMs === undefined ? 0 : performance.now() - this.#silentSinceMs;
  }

  /** Resolves at the goal or after `stop`, and never rejects: see `failure`. */
  async run(): Promise<void> {
    while (!this.#stopping) {
      const woken = this.#alarm.signal;
      const waitMs = await this.#turnWithRetries(woken);
      if (waitMs === DONE) break;
      if (waitMs > 0) await nap(waitMs, woken);
    }
    await this.#leave();
  }

  stop(): void {
    this.#stopping = true;
    this.#alarm.ring();
    this.#abandonSoon();
  }

  async #turnWithRetries(woken: AbortSignal): Promise<number> {
    const { once } = this.#options;
    let waitMs = 0;
    const attempt = async (): Promise<void> => {
      this.#silentSinceMs = performance.now();
      try {
        waitMs = await this.#turn();
      } catch (thrown) {
        const error = forSink(explain(thrown), this.name);
        const isMoot = this.#isMoot(error);
        await this.#endShift();
        if (isMoot) return;
        if (this.#mayRetry(error)) throw error;
        await this.#halt(error);
        waitMs = once ? DONE : 0;
      } finally {
        this.#silentSinceMs = undefined;
      }
    };
    // Every error is retried or handled above, so this rejects only when it is woken.
    await pRetry(attempt, { ...backOff(once), signal: woken }).catch(() => undefined);
    return waitMs;
  }

  /** Does the next thing, and says how long to wait before the one after. */
  async #turn(): Promise<number> {
    const { settings, sink, once } = this.#options;
    if (this.#failure) {
      if (this.#heeded === this.#lease?.record?.last_command?.id) return REST_MS;
      this.#failure = undefined;
      this.#state = 'starting';
    }
    const { store, goal } = await this.#options.prepare();
    const owner = { name: settings.name, sink: sink.name };
    const lease = (this.#lease ??= new Lease({ store, owner, leaseMs: settings.leaseMs, onNews: () => this.#heed() }));
    // Opening a sink fences its rival, so that takes a fresh look.
    const holdsLease = (this.#shift && lease.held) || (await lease.take());
    const { paused, last_command } = lease.record ?? {};
    this.#heeded = last_command?.id;
    if (!holdsLease) return this.#standBy(lease);
    if (this.#shift && this.#shift.term !== lease.term) await this.#endShift();
    if (paused) {
      await this.#shift?.flush();
      await this.#endShift();
      this.#enter('paused', `Paused by ${paused.by}. \`lakewake resume\` goes on.`, 'warn');
      lease.report({ state: 'paused', heeded: this.#heeded });
      return once ? DONE : REST_MS;
    }
    const shift = this.#shift ?? (await this.#beginShift(lease, goal));
    const outcome = await shift.step();
    if (outcome === 'done') await shift.flush();
    this.#endOutage();
    this.#state = 'running';
    lease.report({ state: 'running', error: undefined, heeded: this.#heeded });
    if (outcome === 'done') this.#log.info({ snapshot: shift.snapshotId }, 'Caught up');
    return { delivered: 0, idle: untilNextBeat(settings.pollIntervalMs), done: DONE }[outcome];
  }

  async #beginShift(lease: Lease, goal: Goal | undefined): Promise<Shift> {
    const { signal } = this.#abandon;
    const beganMs = performance.now();
    const onProgress: ShiftOptions['onProgress'] = (progress) => {
      this.#silentSinceMs = performance.now();
      // A long copy that is under way is no outage, though it has yet to commit.
      if (this.#state === 'retrying' && this.#silentSinceMs - beganMs > WORKING_AFTER_MS) {
        this.#state = 'running';
        lease.report({ state: 'running' });
      }
      this.#options.onProgress(progress);
    };
    if (!this.#outage) lease.report({ state: 'running' });
    const shift = await Shift.open({ ...this.#options, lease, goal, settler: this.#settler, signal, onProgress });
    if (!this.#outage) this.#enter('running', 'Following the lake', 'info', { snapshot: shift.snapshotId });
    return (this.#shift = shift);
  }

  async #endShift(): Promise<void> {
    const shift = this.#shift;
    this.#shift = undefined;
    await shift?.close().catch((error: unknown) => this.#log.debug({}, explain(error).message));
    this.#abandon = new AbortController();
  }

  async #standBy(lease: Lease): Promise<number> {
    const { once, settings } = this.#options;
    await this.#endShift();
    this.#endOutage();
    if (lease.forgotten) {
      this.#enter('forgotten', 'The sink was forgotten. Take it out of the settings before the next start.', 'warn');
      this.#options.onRest();
      return once ? DONE : REST_MS;
    }
    if (!lease.rival) return 0;
    const rival = describeHolder(lease.rival);
    if (this.#state !== 'standby') this.#standbySinceMs = performance.now();
    this.#enter('standby', `Standing by, since ${rival} has the lease`, 'info');
    if (once && performance.now() - this.#standbySinceMs > settings.leaseMs + 2 * STANDBY_POLL_MS) {
      throw new LakewakeError('LEASE_HELD', `Sink ${this.name} is being run by ${rival}.`);
    }
    return STANDBY_POLL_MS;
  }

  /** Work that was abandoned fails in any way, and so does work from a position that a rival has since moved. */
  #isMoot(error: LakewakeError): boolean {
    if (this.#abandon.signal.aborted) return true;
    if (error.policy === 'retry') return this.#stopping;
    return !!this.#shift && !(this.#lease?.held && this.#lease.term === this.#shift.term);
  }

  /** Notes a failure that is worth another try. */
  #mayRetry(error: LakewakeError): boolean {
    const { settings, once, giveUpAfterMs } = this.#options;
    // With no lease to settle who goes on, two instances would fence each other for ever.
    if (error.policy !== 'retry' || (error.code === 'FENCED' && settings.offsets === 'none')) return false;
    const outage = (this.#outage ??= new Outage(this.#log));
    if (once && outage.outlasts(error, giveUpAfterMs)) return false;
    outage.note(error);
    this.#noteError('retrying', error);
    this.#options.onRetry(error);
    return true;
  }

  /** Stops until the next command. The lease is freed, so that an instance with mended settings can take over. */
  async #halt(error: LakewakeError): Promise<void> {
    this.#outage = undefined;
    this.#failure = error;
    // Without the lease there was no turn to heed the last command in.
    if (!this.#lease?.held) this.#heeded = this.#lease?.record?.last_command?.id;
    this.#noteError('stopped', error);
    this.#log.error(errorFields(error), `The sink has stopped. ${error.message}`);
    await this.#lease?.release().catch(() => undefined);
    this.#options.onRest();
  }

  #noteError(state: 'retrying' | 'stopped', error: LakewakeError): void {
    this.#state = state;
    this.#error = recordedError(error, this.#error ?? this.#lease?.record?.error);
    this.#lease?.report({ state, error: this.#error, heeded: this.#heeded });
  }

  #endOutage(): void {
    this.#outage?.end();
    this.#outage = this.#error = undefined;
  }

  #enter(state: LoopState, message: string, level: 'info' | 'warn', fields = {}): void {
    if (this.#state !== state) this.#log[level](fields, message);
    this.#state = state;
  }

  #heed(): void {
    const lease = this.#lease;
    if (this.#silentSinceMs !== undefined) {
      if (lease?.rival || lease?.forgotten) this.#abandon.abort();
      else if (lease?.record?.paused) this.#abandonSoon();
    }
    this.#alarm.ring();
  }

  #abandonSoon(): void {
    const abandon = this.#abandon;
    setTimeout(
      () => this.#silentSinceMs !== undefined && abandon === this.#abandon && abandon.abort(),
      STOP_GRACE_MS,
    ).unref();
  }

  async #leave(): Promise<void> {
    const warn = (what: string) => (thrown: unknown) => {
      const error = explain(thrown);
      this.#log.warn(errorFields(error), `${what} ${error.message}`);
    };
    if (this.#stopping && !this.#abandon.signal.aborted) {
      await this.#shift?.flush().catch(warn('The last changes are committed, but could not be made visible.'));
    }
    await this.#endShift();
    if (this.#state === 'running' || this.#state === 'starting') this.#lease?.report({ state: 'idle' });
    await this.#lease?.close().catch(warn("The lake's copy of the offset is behind, and the lease must lapse."));
  }
}
