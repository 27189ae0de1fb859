import { hasCode, LakewakeError } from '../errors/error.js';
import type { Sink, SinkContext, SinkDriver } from '../sinks/sink.js';
import type { Batch } from '../source/batch.js';
import type { Table } from '../source/schema.js';

/** A driver that hands each call to the one with the newest credentials. */
export function rotatingDriver(current: () => SinkDriver): SinkDriver {
  const first = current();
  return {
    ...first,
    // A driver may shrink its batches as it goes.
    get batchRows() {
      return current().batchRows;
    },
    open: (context) => open(current, context),
    ...(first.check && { check: (context: SinkContext, tables: Table[]) => current().check!(context, tables) }),
    ...(first.rehearse && { rehearse: (context: SinkContext) => current().rehearse!(context) }),
    ...(first.inspect && { inspect: (context: SinkContext) => current().inspect!(context) }),
  } as SinkDriver;
}

/** An open sink reconnects with the credentials that it was opened with. If there are newer, a refusal is not final. */
async function open(current: () => SinkDriver, context: SinkContext): Promise<Sink<Batch>> {
  const driver = current();
  const sink = (await driver.open(context)) as Sink<Batch>;
  const excuse = (error: unknown): never => {
    if (
      !hasCode(error, 'KAFKA_AUTHENTICATION', 'KAFKA_TLS', 'REGISTRY_DENIED', 'WEBHOOK_REFUSED') ||
      current() === driver
    )
      throw error;
    throw new LakewakeError('SINK_UNAVAILABLE', `${error.message} The credentials have been rotated since.`, {
      remedy: 'Nothing. The next try uses the new ones.',
    });
  };
  const [apply, idle] = [sink.apply.bind(sink), sink.idle?.bind(sink)];
  sink.apply = (batch) => apply(batch).catch(excuse);
  if (idle) sink.idle = (position) => idle(position).catch(excuse);
  const { background } = sink;
  const copy = background?.copy.bind(background);
  if (background && copy) background.copy = (batch, turns) => copy(batch, turns).catch(excuse);
  return sink;
}
