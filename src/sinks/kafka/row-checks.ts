import { LakewakeError } from '../../errors/error.js';
import { displayName, type TableName } from '../../source/tables.js';
import { keyText } from './event-records.js';
import type { EventRow, Fault } from './event-rows.js';

function faultError(table: string, snapshot: number, { kind, column, key }: Fault): LakewakeError {
  const context = { table, column, key: key ?? undefined, snapshot };
  const row = `${key ? `The row ${key}` : 'A row'} of ${table} in snapshot ${snapshot}`;
  if (kind === 'null-key')
    return new LakewakeError('KEY_VIOLATED', `${row} has a NULL in its key column ${column}.`, context);
  const message = `${row} has a NaN or an infinity in the column ${column}, which Kafka Connect would misread.`;
  const remedy = 'Set `on_non_finite: null` (not for a key), use `format: debezium`, or exclude the column.';
  return new LakewakeError('VALUE_UNSUPPORTED', message, { ...context, remedy });
}

function areEqual(a: Uint8Array, b: Uint8Array): boolean {
  if (a.length !== b.length) return false;
  // Neighbours in key order differ near their ends.
  for (let index = a.length - 1; index >= 0; index--) if (a[index] !== b[index]) return false;
  return true;
}

/** Refuses events that a topic cannot hold faithfully. They come sorted by key, so two with one key are neighbours. */
export class RowChecks {
  readonly #table: string;
  #previous: Pick<EventRow, 'snapshot' | 'op' | 'key'> | undefined;

  constructor(table: TableName) {
    this.#table = displayName(table);
  }

  check(row: EventRow): void {
    const { snapshot, op, key, fault } = row;
    if (fault) throw faultError(this.#table, snapshot, JSON.parse(Buffer.from(fault).toString()) as Fault);
    const previous = this.#previous;
    if (key && op !== 'd' && previous?.op === op && previous.snapshot === snapshot && previous.key) {
      if (areEqual(key, previous.key)) {
        const message = `Two rows of ${this.#table} have the key ${keyText(key)} in snapshot ${snapshot}.`;
        throw new LakewakeError('KEY_VIOLATED', message, { table: this.#table, key: keyText(key), snapshot });
      }
    }
    this.#previous = row;
  }

  /** Call it before the last row's bytes become invalid. */
  endChunk(): void {
    if (!this.#previous) return;
    const { snapshot, op, key } = this.#previous;
    this.#previous = { snapshot, op, key: key && Uint8Array.from(key) };
  }
}
