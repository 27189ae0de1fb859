import type { Options as RetryOptions } from 'p-retry';
import { LakewakeError, type ErrorCode } from '../errors/error.js';
import { redact } from '../errors/secrets.js';
import type { Logger } from '../logger.js';
import type { SinkRecord } from '../offsets/record.js';

const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = { daemon: 5000, once: 2000 };
const FIRST_REMINDER_MS = 60_000;
const LONGEST_REMINDER_MS = 3_600_000;

const PATIENCE_MS = 15_000;
/** A person's query ends by itself. A wrong password does not mend itself. */
const PATIENCE_BY_CODE_MS: Partial<Record<ErrorCode, number>> = {
  SINK_BUSY: 45_000,
  CATALOG_DENIED: 3000,
  STORAGE_DENIED: 3000,
};

/** p-retry has no jitter once it reaches its cap, so each outage draws its own cap. */
export function backOff(once: boolean): RetryOptions {
  const maxTimeout = LONGEST_DELAY_MS[once ? 'once' : 'daemon'] * (0.5 + Math.random() / 2);
  return { retries: Infinity, minTimeout: FIRST_DELAY_MS, maxTimeout, randomize: true };
}

/** Adds `--sink` to the commands in a remedy. Without it they would also steer sinks that are well. */
export function forSink(error: LakewakeError, sink: string): LakewakeError {
  const remedy = error.remedy.replace(
    /`lakewake (?:resync|resume|rewind|forget)(?![^`]*--sink)[^`]*/g,
    (command) => `${command} --sink ${sink}`,
  );
  if (remedy === error.remedy) return error;
  return new LakewakeError(error.code, error.message, { ...error.context, remedy, cause: error.cause });
}

export function errorFields(error: LakewakeError): Record<string, unknown> {
  return { code: error.code, ...error.context, remedy: error.remedy };
}

export function recordedError(error: LakewakeError, earlier: SinkRecord['error']): NonNullable<SinkRecord['error']> {
  const { code, message, remedy, context } = error;
  const since = earlier?.since ?? new Date().toISOString();
  return { code, message: redact(message), remedy: redact(remedy), since, ...context };
}

/** A run of failures with no success between them. It logs each kind once, then reminds ever more rarely. */
export class Outage {
  readonly #log: Logger;
  readonly #startedMs = performance.now();
  readonly #codes = new Set<ErrorCode>();
  #attempts = 0;
  #remindAtMs = FIRST_REMINDER_MS;

  constructor(log: Logger) {
    this.#log = log;
  }

  get #lastedMs(): number {
    return performance.now() - this.#startedMs;
  }

  /** Whether `--once` has waited long enough for this error to pass. */
  outlasts(error: LakewakeError, patienceMs = PATIENCE_BY_CODE_MS[error.code] ?? PATIENCE_MS): boolean {
    return this.#lastedMs >= patienceMs;
  }

  note(error: LakewakeError): void {
    const fields = { ...errorFields(error), attempts: ++this.#attempts };
    const reminderDue = this.#lastedMs >= this.#remindAtMs;
    if (reminderDue) this.#remindAtMs += Math.min(this.#remindAtMs, LONGEST_REMINDER_MS);
    const level = reminderDue || !this.#codes.has(error.code) ? 'warn' : 'debug';
    this.#codes.add(error.code);
    this.#log[level](fields, `${error.message.replace(/\.?$/, '.')} Retrying.`);
  }

  end(): void {
    this.#log.info({ attempts: this.#attempts, seconds: Math.round(this.#lastedMs / 1000) }, 'Recovered');
  }
}
