import type { SinkSettings } from '../config/settings.js';
import { errorFields, LakewakeError } from '../errors/error.js';
import { foldedTable } from '../source/behind.js';
import type { Position, TableBehind } from '../source/position.js';
import type { Logger } from '../util/logger.js';

const FIRST_WAIT_MS = 2000;
const LONGEST_WAIT_MS = 60_000;
/** A try that fails holds the other tables up, so tries get at most this share of the time. */
const SHARE_OF_TIME = 0.1;

interface Failure {
  table: string;
  error: LakewakeError;
  tries: number;
  retryAtMs: number;
  /** A stream's table may at once go on to here, just short of the snapshot that failed. */
  lastGood?: number;
}

function isOwnFault({ code, scope, context }: LakewakeError): boolean {
  const canNameTable = ['FILE_UNREADABLE', 'FILE_UNSUPPORTED', 'SETTINGS_INVALID', 'OUT_OF_MEMORY'].includes(code);
  return scope === 'table' || code === 'SNAPSHOT_EXPIRED' || (canNameTable && !!context.table);
}

/** A table was put on hold. The sink has to be opened again, and then goes on with the others. */
export class TableHeld extends Error {}

/** What a run that was to catch up fails with, if it ends with tables on hold. */
export function tablesHeld(position: Position | undefined): LakewakeError | undefined {
  const held = position?.behind?.flatMap(({ table, held }) => (held ? `${table} (${held.code})` : [])) ?? [];
  if (!held.length) return undefined;
  return new LakewakeError('TABLE_HELD', `On hold: ${held.join(', ')}. Every other table has caught up.`);
}

/** The tables that have failed in this run, and when each is tried again. It outlives the open sink. */
export class Holds {
  readonly isOn: boolean;
  readonly #failures = new Map<string, Failure>();

  /** A finite run tries no table twice. */
  constructor(
    private readonly sink: SinkSettings,
    private readonly log: Logger,
    readonly isFinite: boolean,
  ) {
    this.isOn = sink.onTableError === 'hold';
  }

  get failures(): Failure[] {
    return [...this.#failures.values()];
  }

  errorOf(table: string): LakewakeError | undefined {
    return this.#failures.get(foldedTable(table))?.error;
  }

  /** Notes that work on a table failed, and says whether that table alone is to blame, and is now held. */
  fail(table: string, error: LakewakeError, tookMs: number): boolean {
    if (!isOwnFault(error)) return false;
    const earlier = this.#failures.get(foldedTable(table));
    const tries = (earlier?.tries ?? 0) + 1;
    // The audit runs only at the head, so another try could pass it by.
    const waitsForPerson = this.isFinite || error.code === 'CHANGES_MISSING';
    const waitMs = Math.max(Math.min(FIRST_WAIT_MS * 2 ** (tries - 1), LONGEST_WAIT_MS), tookMs / SHARE_OF_TIME);
    const { snapshot } = error.context;
    const goesOn = !earlier && this.sink.driver.kind === 'stream' && error.code !== 'CHANGES_MISSING';
    this.#failures.set(foldedTable(table), {
      table,
      error: error.forSink(this.sink.name),
      tries,
      retryAtMs: waitsForPerson ? Infinity : performance.now() + waitMs,
      lastGood: goesOn && snapshot !== undefined ? snapshot - 1 : undefined,
    });
    if (!this.isOn) return false;
    const level = earlier?.error.code === error.code ? 'debug' : 'error';
    this.log[level]({ ...errorFields(error), table }, `A table is held, and the others go on. ${error.message}`);
    return true;
  }

  /** Whether a table is known to fail, and without `hold` must stop the sink if it still does. */
  blocks({ table, held }: TableBehind): boolean {
    return !this.isOn && (!!held || !!this.errorOf(table));
  }

  /** The furthest snapshot that a table behind may be taken to just now. Undefined while it waits. */
  limitFor({ table, position }: TableBehind): number | undefined {
    const failure = this.#failures.get(foldedTable(table));
    if (!failure || !this.isOn || performance.now() >= failure.retryAtMs) return Infinity;
    return (failure.lastGood ?? -1) > (position?.snapshotId ?? Infinity) ? failure.lastGood : undefined;
  }

  /** Call it when a table can get no further within its limit. */
  rest(table: string): void {
    const failure = this.#failures.get(foldedTable(table));
    if (failure) failure.lastGood = undefined;
  }

  release(table: string): void {
    this.#failures.delete(foldedTable(table));
  }

  /** Makes every table due for another try. */
  releaseAll(): void {
    this.#failures.clear();
  }
}
