import { errorFields, type ErrorCode, type LakewakeError } from '../errors/error.js';
import type { Logger } from '../util/logger.js';

const FIRST_DELAY_MS = 100;
/** The longest waits between two tries. */
const [DAEMON_DELAY_MS, COMMAND_DELAY_MS] = [5000, 2000];
const FIRST_REMINDER_MS = 60_000;
const LONGEST_REMINDER_MS = 3_600_000;

/** How long a command that someone waits for retries. A person's query ends by itself, and a wrong password does not. */
const COMMAND_PATIENCE_MS: Partial<Record<ErrorCode, number>> & { usual: number } = {
  usual: 15_000,
  SINK_BUSY: 45_000,
  CATALOG_DENIED: 3000,
  STORAGE_DENIED: 3000,
};
/** An unknown error may be a passing one. One that comes this often in a row, and for this long, is a bug. */
const [UNKNOWN_TRIES, UNKNOWN_PATIENCE_MS] = [5, 60_000];

export interface Patience {
  /** False for work that follows the lake for ever. */
  isCommand: boolean;
  /** Overrides every limit that there is. */
  giveUpAfterMs?: number;
}

/** A run of failures with no success between them. It logs each kind once, then reminds ever more rarely. */
export class Outage {
  readonly #startedMs = performance.now();
  readonly #logged = new Set<ErrorCode>();
  #streak: { code: ErrorCode; sinceMs: number; tries: number } | undefined;
  #attempts = 0;
  #remindAtMs = FIRST_REMINDER_MS;

  constructor(
    private readonly log: Logger,
    private readonly patience: Patience,
  ) {}

  get #lastedMs(): number {
    return performance.now() - this.#startedMs;
  }

  /** Notes a failure, and says how long to wait before the next try. Undefined means that it is time to give up. */
  retryAfter(error: LakewakeError): number | undefined {
    const { isCommand, giveUpAfterMs } = this.patience;
    const { code } = error;
    // Waiting does not help. Only smaller pieces do, and a sink has tried those by now.
    if (code === 'OUT_OF_MEMORY') return undefined;
    if (this.#streak?.code !== code) this.#streak = { code, sinceMs: this.#lastedMs, tries: 0 };
    const isBug = code === 'UNEXPECTED' && ++this.#streak.tries >= UNKNOWN_TRIES;
    const isOver = isCommand
      ? this.#lastedMs >= (giveUpAfterMs ?? COMMAND_PATIENCE_MS[code] ?? COMMAND_PATIENCE_MS.usual)
      : isBug && this.#lastedMs - this.#streak.sinceMs >= (giveUpAfterMs ?? UNKNOWN_PATIENCE_MS);
    if (isOver) return undefined;
    const reminderDue = this.#lastedMs >= this.#remindAtMs;
    if (reminderDue) this.#remindAtMs += Math.min(this.#remindAtMs, LONGEST_REMINDER_MS);
    const fields = { ...errorFields(error), attempts: ++this.#attempts };
    const level = reminderDue || !this.#logged.has(code) ? 'warn' : 'debug';
    this.#logged.add(code);
    this.log[level](fields, `${error.message.replace(/\.?$/, '.')} Retrying.`);
    const longestMs = Math.min(FIRST_DELAY_MS * 2 ** this.#attempts, isCommand ? COMMAND_DELAY_MS : DAEMON_DELAY_MS);
    return longestMs * (0.5 + Math.random() / 2);
  }

  end(): void {
    if (this.#attempts)
      this.log.info({ attempts: this.#attempts, seconds: Math.round(this.#lastedMs / 1000) }, 'Recovered');
  }
}
