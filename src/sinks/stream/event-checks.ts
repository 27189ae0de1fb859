import type { Engine } from '../../engine/engine.js';
import { onSink } from '../../errors/codes.js';
import { LakewakeError } from '../../errors/error.js';
import type { Fault } from '../../events/event-rows.js';
import type { EventFormat, EventRow } from '../../events/format.js';
import { jsonRow } from '../../events/json-values.js';
import type { StreamPart } from '../../source/batch.js';
import { alias, displayName, type TableName } from '../../source/schema.js';
import { sumBy } from '../../util/grouping.js';
import type { ByteChannel } from './transport.js';

function faultError(table: string, snapshot: number, { kind, column, key }: Fault): LakewakeError {
  const context = { table, column, key: key ?? undefined, snapshot };
  const row = `${key ? `The row ${key}` : 'A row'} of ${table} in snapshot ${snapshot}`;
  if (kind === 'null-key')
    return new LakewakeError('KEY_VIOLATED', `${row} has a NULL in its key column ${column}.`, context);
  const message = `${row} has a NaN or an infinity in the column ${column}, which this format cannot hold.`;
  const remedy = 'Set `on_non_finite: null` (not for a key), use `format: debezium`, or exclude the column.';
  return new LakewakeError('VALUE_UNSUPPORTED', message, { ...context, remedy });
}

function areEqual(a: Uint8Array, b: Uint8Array): boolean {
  if (a.length !== b.length) return false;
  // Neighbours in key order differ near their ends.
  for (let index = a.length - 1; index >= 0; index--) if (a[index] !== b[index]) return false;
  return true;
}

/** Refuses a table's events that cannot be sent faithfully. They come sorted by key, so two with one key are neighbours. */
export class EventChecks {
  readonly #table: string;
  #previous: Pick<EventRow, 'snapshot' | 'op' | 'key'> | undefined;

  constructor(
    table: TableName,
    private readonly format: EventFormat,
    private readonly checksKeys = false,
  ) {
    this.#table = displayName(table);
  }

  check(row: EventRow): void {
    const { snapshot, op, key, fault } = row;
    if (fault) throw faultError(this.#table, snapshot, JSON.parse(Buffer.from(fault).toString()) as Fault);
    if (!this.checksKeys) return;
    const previous = this.#previous;
    const isAlike = op !== 'd' && previous?.op === op && previous.snapshot === snapshot;
    if (key && isAlike && previous.key && areEqual(key, previous.key)) {
      const context = { table: this.#table, key: this.format.keyText(key), snapshot };
      const message = `Two rows of ${context.table} have the key ${context.key} in snapshot ${snapshot}.`;
      throw new LakewakeError('KEY_VIOLATED', message, context);
    }
    this.#previous = row;
  }

  /** Sends an event. One that is too large is diverted, or else stops the sink. */
  send(channel: ByteChannel, row: EventRow, value: Uint8Array[]): void {
    const { omittedBytes = 0 } = row;
    if (!omittedBytes && channel.send(row, value) !== false) return;
    const bytes = sumBy(value, ({ length }) => length) + (row.key?.length ?? 0) + omittedBytes;
    const context = {
      table: this.#table,
      key: row.key ? this.format.keyText(row.key) : undefined,
      snapshot: row.snapshot,
    };
    const which = context.key
      ? `the row ${context.key} of ${this.#table}`
      : `a row of ${this.#table}, which has no key,`;
    const limit = `${channel.subject ?? 'the sink'} takes ${channel.maxBytes}`;
    const message = `The event for ${which} in snapshot ${row.snapshot} has ${bytes} bytes, and ${limit}.`;
    const error = new LakewakeError('EVENT_TOO_LARGE', message, context);
    if (!channel.divert?.(row, bytes, error)) throw error;
  }

  /** Call it before the last row's bytes become invalid. */
  endChunk(): void {
    if (!this.#previous) return;
    const { snapshot, op, key } = this.#previous;
    this.#previous = { snapshot, op, key: key && Uint8Array.from(key) };
  }
}

/** A consumer would take the delete of one row for the end of every row with its key. */
export async function refuseDeletedLiveKeys(engine: Engine, { table, deletedLiveKeys }: StreamPart): Promise<void> {
  if (!deletedLiveKeys) return;
  const [first] = await engine.withSession((session) =>
    session.rows<{ key: string; snapshot: number }>(
      `SELECT ${jsonRow(table.key, alias)} AS key, _snapshot::DOUBLE AS snapshot FROM (${deletedLiveKeys}) ORDER BY snapshot, key LIMIT 1`,
    ),
  );
  if (!first) return;
  const name = displayName(table);
  const message = `Snapshot ${first.snapshot} deletes a row of ${name} with the key ${first.key}, and another row still has that key.`;
  throw new LakewakeError('KEY_VIOLATED', message, {
    table: name,
    ...first,
    remedy: `See that each key has one row in the lake now, or change \`key\`. Then run ${onSink(`resync ${name}`)}.`,
  });
}
