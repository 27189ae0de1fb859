import { MOST_FRUGAL, type Load, type MemoryBudget } from '../engine/memory.js';
import { LakewakeError } from '../errors/error.js';
import type { Batch } from '../source/batch.js';
import type { Logger } from '../util/logger.js';

/** How long a sink stays frugal, before it tries its usual speed again. */
const FRUGAL_FOR_MS = 600_000;
/** The memory that one row takes on its way, as a multiple of its size. An event's JSON takes the most. */
const ROW_FACTORS = { mirror: 6, stream: 16 };
const ROUNDING_MB = 128;

/** How far a sink has backed off since it ran out of memory. It outlives the open sink. */
export class Frugality {
  level = 0;
  #sinceMs = 0;

  constructor(private readonly log: Logger) {}

  /** Says whether there is a more frugal way to try. */
  backOff({ code, context }: LakewakeError): boolean {
    if (code !== 'OUT_OF_MEMORY' || this.level === MOST_FRUGAL) return false;
    this.level++;
    this.#sinceMs = performance.now();
    const fields = { code, table: context.table, remedy: 'A higher `memory_limit` is faster.' };
    this.log.warn(fields, 'A batch ran out of memory. Going on with one thread and smaller pieces.');
    return true;
  }

  /** Call it when the sink has nothing to do. It says whether the sink is to be opened again, at its usual speed. */
  ends(): boolean {
    if (this.level === 0 || performance.now() - this.#sinceMs < FRUGAL_FOR_MS) return false;
    this.level = 0;
    return true;
  }
}

function neededBytes({ rowBytes, chunkBytes, rowGroupBytes }: Load, kind: Batch['kind']): number {
  return Math.max(rowBytes * ROW_FACTORS[kind], chunkBytes * 2, rowGroupBytes * 3);
}

/** The error for what does not fit even in the smallest pieces. `sinks` is how many share `memory_limit`. */
export function cannotFit(
  { context }: LakewakeError,
  { loads, limitBytes }: MemoryBudget,
  kind: Batch['kind'],
  sinks: number,
): LakewakeError {
  const [load] = loads
    .filter(({ table }) => table === (context.table ?? table))
    .sort((a, b) => neededBytes(b, kind) - neededBytes(a, kind));
  const { table = context.table, column } = load ?? {};
  const enoughBytes = Math.max(limitBytes * 2, load ? neededBytes(load, kind) + limitBytes : 0) * sinks;
  const enoughMb = Math.ceil(enoughBytes / 1e6 / ROUNDING_MB) * ROUNDING_MB;
  const what = table ? `The rows of ${table} do` : 'A batch does';
  const why = column ? ` Their largest column is ${column}.` : '';
  const message = `${what} not fit in ${Math.round(limitBytes / 1e6)} MB of memory, even with one thread and in the smallest pieces.${why}`;
  const remedy = `Set \`memory_limit: ${enoughMb}MB\`${column ? `, or add ${column} to the table's \`exclude_columns\`` : ''}.`;
  return new LakewakeError('OUT_OF_MEMORY', message, { ...context, table, column, remedy });
}
