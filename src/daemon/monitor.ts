import type { Settings } from '../config/settings.js';
import type { LakeView } from '../control/lake-view.js';
import { lagSeconds, statusOf, type SinkStatus, type Status } from '../control/status.js';
import { explain } from '../errors/error.js';
import { recordedError, type SinkRecord } from '../offsets/record.js';
import { nap } from '../util/alarm.js';
import type { Logger } from '../util/logger.js';
import type { SinkLoop } from './sink-loop.js';

const LOOK_EVERY_MS = 10_000;
/** A scrape waits this long for the catalog, and then gets what was last known. */
const ANSWER_WITHIN_MS = 2000;
const WARN_EVERY_MS = 3_600_000;

export interface Reading {
  /** The last that could be read, with its lags brought up to now. */
  status: Status | undefined;
  /** Why it could not be read just now. */
  catalogError: SinkRecord['error'];
}

function aged<Lagging extends { behind_since: string | null }>(one: Lagging): Lagging {
  return { ...one, lag_seconds: lagSeconds(one.behind_since ? new Date(one.behind_since) : undefined) };
}

/** Watches the lake from beside the sinks' loops, so that lag is known while a sink is down. */
export class Monitor {
  readonly #warnedAtMs = new Map<string, number>();
  #status: Status | undefined;
  #catalogError: SinkRecord['error'];
  #looking: Promise<void> | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly view: LakeView,
    private readonly loops: SinkLoop[],
    private readonly log: Logger,
  ) {}

  async watch(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      void this.#look();
      await nap(LOOK_EVERY_MS, signal);
    }
  }

  async read(): Promise<Reading> {
    const answered = new AbortController();
    const inTime = await Promise.race([this.#look().then(() => true), nap(ANSWER_WITHIN_MS, answered.signal)]);
    answered.abort();
    const catalogError = this.#catalogError ?? (inTime ? undefined : this.#tooSlow());
    const sinks = this.#status?.sinks.map((sink) => ({
      ...aged(sink),
      held: sink.held.map(aged),
      copying: sink.copying.map(aged),
    }));
    return { status: this.#status && sinks && { ...this.#status, sinks }, catalogError };
  }

  #tooSlow(): SinkRecord['error'] {
    const [message, remedy] = ['The catalog is slow to answer.', 'Check that the catalog is up.'];
    return { code: 'CATALOG_UNAVAILABLE', message, remedy, since: new Date().toISOString() };
  }

  #look(): Promise<void> {
    return (this.#looking ??= this.#readStatus()
      .then((status) => {
        this.#status = status;
        this.#catalogError = undefined;
        for (const sink of status.sinks) this.#warnOfExpiry(sink, status);
      })
      // The sinks' own loops log a catalog that is away.
      .catch((error: unknown) => void (this.#catalogError = recordedError(explain(error), this.#catalogError)))
      .finally(() => (this.#looking = undefined)));
  }

  async #readStatus(): Promise<Status> {
    const { records, now } = await (await this.view.store()).list();
    const current = records.map((record) => {
      const loop = record.name === this.settings.name && this.loops.find(({ name }) => name === record.sink);
      return loop ? { ...record, ...loop.status.lease?.reported } : record;
    });
    return this.view.read((lake) => statusOf(lake, this.settings, { records: current, now }));
  }

  #warnOfExpiry({ sink, type, expiry, lag_seconds }: SinkStatus, { lake }: Status): void {
    if (type === null) return;
    if (expiry !== 'near') return void this.#warnedAtMs.delete(sink);
    if (performance.now() - (this.#warnedAtMs.get(sink) ?? -Infinity) < WARN_EVERY_MS) return;
    this.#warnedAtMs.set(sink, performance.now());
    this.log.warn(
      {
        sink,
        lagSeconds: Math.round(lag_seconds),
        expireOlderThanSeconds: lake.expire_older_than_seconds,
        remedy: 'Let the sink catch up, or hold back expiry until it has. `lakewake status` says what may be removed.',
      },
      "The sink's lag nears the lake's expire_older_than, so snapshots that it needs may expire.",
    );
  }
}
