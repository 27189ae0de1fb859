import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import { errorCodes } from '../errors/error.js';
import { displayName } from '../source/schema.js';
import { version } from '../util/version.js';
import { isRepair, RECONCILE_REASONS, reconcilesOf } from './batch-log.js';
import type { Delivered } from './follower.js';
import { LOOP_STATES } from './loop-status.js';
import type { Reading } from './monitor.js';
import type { SinkLoop } from './sink-loop.js';

const BATCH_BUCKETS_SECONDS = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600];

const OPS = { mirror: ['c', 'd', 'r'], stream: ['c', 'u', 'd', 'r'] };

const GAUGES = {
  lag_seconds: ['The age of the oldest snapshot that is not yet delivered. 0 when caught up.', 'sink'],
  lag_snapshots: ["How far the sink's snapshot is behind the lake's head.", 'sink'],
  sink_snapshot_id: ['The snapshot that the sink has reached.', 'sink'],
  sink_state: ['1 for what this instance is doing with the sink, 0 for the other states.', 'sink', 'state'],
  sink_error: ['1 while an error keeps this instance from delivering.', 'sink', 'code'],
  sink_unattended: ['1 for a sink of the pipeline that has run, and that no instance runs now.', 'sink'],
  table_held: ['1 while a table is held, and the others go on.', 'sink', 'table', 'code'],
  table_lag_seconds: ['The lag of a table that is held, or is being copied in the background.', 'sink', 'table'],
  head_snapshot_id: ["The lake's newest snapshot."],
  oldest_needed_snapshot_id: ['The oldest snapshot that any sink of the lake needs.'],
  expire_older_than_seconds: ["The lake's expire_older_than."],
  catalog_up: ['Whether the catalog answered this scrape. If not, lags go on from what was last known.'],
  info: ['The pipeline and the version of lakewake.', 'name', 'version'],
};

const COUNTERS = {
  events_total: ['Events delivered. For a mirror, rows added (c), removed (d) and copied (r).', 'sink', 'table', 'op'],
  retries_total: ['Attempts that failed and are tried again.', 'sink', 'code'],
  reconciles_total: ["Mirror tables that were brought to the lake's rows by comparison.", 'sink', 'reason'],
  throttled_seconds_total: ["The waits that a destination's quota has asked for.", 'sink'],
  repairs_total: ["Reconciles that were needed because the lake's changes were not enough.", 'sink'],
};

/** What `/metrics` serves. Labels hold names of sinks and tables, and never a row's data. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #gauges = this.#define(GAUGES, Gauge);
  readonly #counters = this.#define(COUNTERS, Counter);
  readonly #batchSeconds = new Histogram({
    name: 'lakewake_batch_seconds',
    help: 'The time from planning a batch to its commit.',
    labelNames: ['sink'],
    buckets: BATCH_BUCKETS_SECONDS,
    registers: [this.#registry],
  });

  constructor(
    private readonly pipeline: string,
    private readonly loops: SinkLoop[],
  ) {
    collectDefaultMetrics({ register: this.#registry, eventLoopMonitoringPrecision: 250 });
    // A series that appears with its first increase hides that increase from `rate`.
    const { repairs_total, throttled_seconds_total, retries_total, reconciles_total } = this.#counters;
    const retried = Object.entries(errorCodes).filter(([, { policy }]) => policy === 'retry');
    for (const { name: sink, kind } of loops) {
      for (const counter of [repairs_total, throttled_seconds_total]) counter.inc({ sink }, 0);
      for (const [code] of retried) retries_total.inc({ sink, code }, 0);
      for (const reason of kind === 'mirror' ? RECONCILE_REASONS : []) reconciles_total.inc({ sink, reason }, 0);
      this.#batchSeconds.zero({ sink });
    }
  }

  get contentType(): string {
    return this.#registry.contentType;
  }

  countBatch(sink: string, { batch, events }: Delivered, tookMs: number): void {
    const { events_total, reconciles_total, repairs_total } = this.#counters;
    this.#batchSeconds.observe({ sink }, tookMs / 1000);
    for (const { table, op, count } of events) events_total.inc({ sink, table, op }, count);
    for (const { reason } of reconcilesOf(batch)) {
      reconciles_total.inc({ sink, reason });
      if (isRepair(reason)) repairs_total.inc({ sink });
    }
  }

  countRetry(sink: string, code: string): void {
    this.#counters.retries_total.inc({ sink, code });
  }

  countThrottle(sink: string, waitMs: number): void {
    this.#counters.throttled_seconds_total.inc({ sink }, waitMs / 1000);
  }

  render({ status, catalogError }: Reading): Promise<string> {
    const set = (name: keyof typeof GAUGES, value: number | null | undefined, labels = {}): void => {
      if (typeof value === 'number') this.#gauges[name].set(labels, value);
    };
    for (const gauge of Object.values(this.#gauges)) {
      gauge.reset();
      // A gauge without labels would otherwise report 0 for what is unknown.
      gauge.remove({});
    }
    set('info', 1, { name: this.pipeline, version });
    set('catalog_up', catalogError ? 0 : 1);
    set('head_snapshot_id', status?.lake.head_snapshot_id);
    set('oldest_needed_snapshot_id', status?.oldest_needed_snapshot_id);
    set('expire_older_than_seconds', status?.lake.expire_older_than_seconds);
    for (const { name, sink, state } of status?.sinks ?? [])
      if (name === this.pipeline) set('sink_unattended', Number(state === 'idle' || state === 'down'), { sink });
    for (const { name: sink, status: loop, kind, tables } of this.loops) {
      for (const table of tables.map(displayName))
        for (const op of OPS[kind]) this.#counters.events_total.inc({ sink, table, op }, 0);
      const { state: current, error } = loop;
      for (const state of LOOP_STATES) set('sink_state', Number(state === current), { sink, state });
      if (error) set('sink_error', 1, { sink, code: error.code });
      if (current === 'forgotten') continue;
      const entry = status?.sinks.find((entry) => entry.type !== null && entry.sink === sink);
      set('lag_seconds', entry?.lag_seconds, { sink });
      set('lag_snapshots', entry?.lag_snapshots, { sink });
      set('sink_snapshot_id', entry?.snapshot_id, { sink });
      for (const { table, error } of entry?.held ?? []) set('table_held', 1, { sink, table, code: error.code });
      for (const { table, lag_seconds } of [...(entry?.held ?? []), ...(entry?.copying ?? [])])
        set('table_lag_seconds', lag_seconds, { sink, table });
    }
    return this.#registry.metrics();
  }

  #define<Name extends string, Metric>(
    table: Record<Name, string[]>,
    Kind: new (options: { name: string; help: string; labelNames: string[]; registers: Registry[] }) => Metric,
  ): Record<Name, Metric> {
    const entries = Object.entries<string[]>(table).map(([name, [help = '', ...labelNames]]) => [
      name,
      new Kind({ name: `lakewake_${name}`, help, labelNames, registers: [this.#registry] }),
    ]);
    return Object.fromEntries(entries) as Record<Name, Metric>;
  }
}
