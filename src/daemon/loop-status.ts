import type { Lease } from '../control/lease.js';
import { Outage, type Patience } from '../control/outage.js';
import { errorFields, type LakewakeError } from '../errors/error.js';
import { offsetCopyOf, oldestOf, recordedError, type RecordedError, type SinkRecord } from '../offsets/record.js';
import { isUnfinished } from '../source/position.js';
import type { Logger } from '../util/logger.js';
import type { Follower } from './follower.js';
import type { Holds } from './holds.js';

export const LOOP_STATES = ['starting', 'running', 'retrying', 'standby', 'paused', 'stopped', 'forgotten'] as const;
export type LoopState = (typeof LOOP_STATES)[number];

/** What one sink's loop is doing, as told to the log, the probes and the sink's record in the lake. */
export class LoopStatus {
  state: LoopState = 'starting';
  /** When it entered that state. */
  sinceMs = performance.now();
  /** What keeps this instance from delivering. */
  error: SinkRecord['error'];
  /** What stopped the sink, while it stands stopped. */
  failure: LakewakeError | undefined;
  lease: Lease | undefined;
  #outage: Outage | undefined;
  #seenCommand: string | undefined;

  constructor(
    private readonly log: Logger,
    private readonly holds: Holds,
    private readonly patience: Patience,
  ) {}

  get isRetrying(): boolean {
    return !!this.#outage;
  }

  /** Whether the sink has stopped before it got as far as a record, or on its settings. Only a restart can help. */
  get isBeyondResume(): boolean {
    return !!this.failure && (this.failure.policy === 'usage' || !this.lease?.record);
  }

  /** Whether a command has come since `takeCommands`. It gets a turn of its own. */
  get hasNewCommand(): boolean {
    return this.#seenCommand !== this.lease?.record?.last_command?.id;
  }

  takeCommands(): void {
    this.#seenCommand = this.lease?.record?.last_command?.id;
  }

  /** The message is logged only if the state is new. */
  enter(state: LoopState, message?: string, fields = {}): void {
    if (state === this.state) return;
    if (message) this.log[state === 'paused' || state === 'forgotten' ? 'warn' : 'info'](fields, message);
    this.state = state;
    this.sinceMs = performance.now();
  }

  /** Ends an outage, after a turn that went well. */
  succeed(state: 'running' | 'paused' | 'standby' | 'forgotten', message?: string): void {
    this.#outage?.end();
    this.#outage = this.error = undefined;
    this.enter(state, message);
    if (state === 'running') this.lease?.report({ state, error: undefined, heeded: this.#seenCommand });
    if (state === 'paused') this.lease?.report({ state, heeded: this.#seenCommand });
  }

  /** Says how long to wait before the next try. Undefined means that the sink has stopped. */
  fail(error: LakewakeError, mayRetry: boolean): number | undefined {
    const waitMs = mayRetry ? (this.#outage ??= new Outage(this.log, this.patience)).retryAfter(error) : undefined;
    const state = waitMs === undefined ? 'stopped' : 'retrying';
    if (state === 'stopped') {
      [this.#outage, this.failure] = [undefined, error];
      // Without the lease there was no turn to take the last command in.
      if (!this.lease?.held) this.takeCommands();
      this.log.error(errorFields(error), `The sink has stopped. ${error.message}`);
    }
    this.enter(state);
    this.error = recordedError(error, this.error ?? this.lease?.record?.error);
    this.lease?.report({ state, error: this.error, heeded: this.#seenCommand });
    return waitMs;
  }

  /** Keeps the lake's copy of the offset current. `planned` is the snapshot of the batch in hand. */
  reportOffset({ lake, position, copiedSnapshotId, leftovers }: Follower, planned?: number): void {
    // A resync is done when its copy is, and its pruning.
    const pending = this.lease?.record?.pending;
    const isToPrune = pending?.prune && pending.id !== leftovers.prunedFor;
    const doneCommand = position && !isUnfinished(position) && !isToPrune ? position.steeredBy : undefined;
    const copy = offsetCopyOf(position, oldestOf(planned, copiedSnapshotId));
    const behind = copy.behind?.map((one) => ({ ...one, error: one.error && this.#inFull(one.table, one.error) }));
    this.lease?.report({ lake_id: lake.id, ...copy, behind, doneCommand });
  }

  reportLeftovers(follower: Follower): void {
    const { unselected } = follower.leftovers;
    this.lease?.report({ unselected: unselected.length ? unselected : undefined });
    this.reportOffset(follower);
  }

  /** The cursor has only the code of what holds a table. Its message is in this run's memory, or was recorded earlier. */
  #inFull(table: string, error: RecordedError): RecordedError {
    const known = this.holds.errorOf(table);
    if (known) return recordedError(known, error);
    const recorded = this.lease?.record?.behind?.find((one) => one.table === table)?.error;
    return recorded?.code === error.code ? recorded : error;
  }
}
