import { codeOf, DuckdbError, explain, LakewakeError } from '../../errors/error.js';
import { Diverged, type Sink, type SinkContext, type SinkDriver } from '../sink.js';

/** A mistake in a program, which no retry mends. `fetch` reports an outage as a TypeError too, but with a cause. */
function isBug(error: unknown): boolean {
  return error instanceof ReferenceError || error instanceof RangeError || (error instanceof TypeError && !error.cause);
}

/** Runs a user's code. What it throws is the sink's failure, whatever its text says, and is retried as an outage. */
export async function asSinkCode<Result>(work: () => Promise<Result> | Result): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    const isOurs = [LakewakeError, DuckdbError, Diverged].some((kind) => error instanceof kind);
    if (isOurs || isBug(error) || codeOf(error) === 'DISK_FULL') throw error;
    throw new LakewakeError('SINK_UNAVAILABLE', explain(error).message, { cause: error });
  }
}

export function withOwnErrors(driver: SinkDriver): SinkDriver {
  const open = async (context: SinkContext): Promise<Sink> => {
    const sink: Sink = await asSinkCode<Sink>(() => driver.open(context));
    return {
      position: sink.position,
      get pinnedSnapshotId() {
        return sink.pinnedSnapshotId;
      },
      apply: (batch) => asSinkCode(() => sink.apply(batch)),
      leftovers: (position) => asSinkCode(() => sink.leftovers?.(position) ?? []),
      prune: sink.prune && ((table) => asSinkCode(() => sink.prune?.(table))),
      idle: (position) => asSinkCode(() => sink.idle?.(position)),
      flush: () => asSinkCode(() => sink.flush?.()),
      close: () => sink.close(),
    };
  };
  const { kind, batchRows, checksDeletes, before, destination } = driver;
  return {
    kind,
    batchRows,
    checksDeletes,
    before,
    destination,
    open,
    check: driver.check?.bind(driver),
    inspect: driver.inspect?.bind(driver),
  };
}
