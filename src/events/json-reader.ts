import type { TableName } from '../source/schema.js';
import { envelopeEncoder, flatEncoder } from './encoders.js';
import type { Encoder, EventReader, Origin } from './format.js';

export const PAYLOAD_MEMBER = ',"payload":';
const SCHEMA_START = Buffer.from('{"schema":{');
const [PLAIN, FLAT, FIRST_WRAPPED] = [0, 1, 2];
const FLAT_END =
  /,?"__op":"(\w)","__deleted":\w+,"__snapshot_id":(\d+),"__ts_ms":\d+(?:,"__transaction_id":.*_order":\w+)?\}$/;

/** Reads the events of every JSON format. Few differ in their embedded schema, so each of those is kept once. */
export class JsonReader implements EventReader {
  readonly #openings: string[] = [];
  #last: { form: number; opening: Buffer } | undefined;

  read(value: Buffer): [form: number, json: string] {
    const startsWith = (opening: Buffer): boolean => opening.equals(value.subarray(0, opening.length));
    if (!this.#last || !startsWith(this.#last.opening)) {
      const text = value.toString();
      const factsAt = text.lastIndexOf('"__op":"');
      const flat = factsAt > 0 ? FLAT_END.exec(text.slice(factsAt - 1)) : null;
      if (flat)
        return [FLAT, `{"after":${text.slice(0, -flat[0].length)}},"op":"${flat[1]}","source":{"lsn":${flat[2]}}}`];
      const payloadAt = startsWith(SCHEMA_START) ? value.indexOf(PAYLOAD_MEMBER) : -1;
      if (payloadAt < 0) return [PLAIN, text];
      const opening = Buffer.from(value.subarray(0, payloadAt + PAYLOAD_MEMBER.length));
      const known = this.#openings.indexOf(opening.toString());
      const index = known < 0 ? this.#openings.push(opening.toString()) - 1 : known;
      this.#last = { form: FIRST_WRAPPED + index, opening };
    }
    return [this.#last.form, value.toString('utf8', this.#last.opening.length, value.length - 1)];
  }

  encoder(form: number, table: TableName, origin: Origin): Encoder {
    if (form === FLAT) return flatEncoder(table, origin);
    const opening = this.#openings[form - FIRST_WRAPPED];
    return envelopeEncoder(table, origin, { wrapping: opening ? [opening, '}'] : undefined });
  }
}
