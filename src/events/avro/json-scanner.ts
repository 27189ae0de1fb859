const [QUOTE, COMMA, MINUS, POINT, ZERO, NINE, BACKSLASH] = [0x22, 0x2c, 0x2d, 0x2e, 0x30, 0x39, 0x5c];
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT, LETTER_N] = [0x5b, 0x5d, 0x7b, 0x7d, 0x6e];
/** Twice this is still exact in a double. */
const EXACT_BELOW = 2 ** 52;

/** Steps through JSON that is known to be valid and to have no white space. */
export class JsonScanner {
  bytes: Uint8Array = new Uint8Array();
  at = 0;

  /** Steps over these bytes, if they come next. */
  take(expected: Uint8Array): boolean {
    const { bytes, at } = this;
    for (let index = 0; index < expected.length; index++) if (bytes[at + index] !== expected[index]) return false;
    this.at += expected.length;
    return true;
  }

  takeNull(): boolean {
    if (this.bytes[this.at] !== LETTER_N) return false;
    this.at += 4;
    return true;
  }

  /** Steps over a bracket or a comma, and says whether an item or a member follows. */
  hasMore(): boolean {
    const byte = this.bytes[this.at++];
    if (byte === COMMA) return true;
    if (byte !== OPEN_ARRAY && byte !== OPEN_OBJECT) return false;
    const next = this.bytes[this.at];
    if (next !== CLOSE_ARRAY && next !== CLOSE_OBJECT) return true;
    this.at++;
    return false;
  }

  /** The digits of a number, or of a string that holds one, without the decimal point. */
  integer(): number | bigint {
    const { bytes } = this;
    const quotes = bytes[this.at] === QUOTE ? 1 : 0;
    const start = this.at + quotes;
    const isNegative = bytes[start] === MINUS;
    let value = 0;
    let at = isNegative ? start + 1 : start;
    for (let byte = bytes[at]!; (byte >= ZERO && byte <= NINE) || byte === POINT; byte = bytes[++at]!)
      if (byte !== POINT) value = value * 10 + (byte - ZERO);
    this.at = at + quotes;
    if (value < EXACT_BELOW) return isNegative ? 0 - value : value;
    return BigInt(this.#text(start, at).replace('.', ''));
  }

  /** Steps over a string. It says whether the bytes between its quotes are its text, with nothing escaped. */
  skipString(): boolean {
    const { bytes } = this;
    let isPlain = true;
    let at = this.at + 1;
    for (let byte = bytes[at]; byte !== QUOTE && byte !== undefined; byte = bytes[++at]) {
      if (byte !== BACKSLASH) continue;
      isPlain = false;
      at++;
    }
    this.at = at + 1;
    return isPlain;
  }

  /** Any value, as JavaScript reads it. */
  value(): unknown {
    const start = this.at;
    this.skipValue();
    return JSON.parse(this.#text(start, this.at));
  }

  skipValue(): void {
    const { bytes } = this;
    const first = bytes[this.at];
    if (first === QUOTE) this.skipString();
    else if (first === OPEN_OBJECT) this.members();
    else if (first === OPEN_ARRAY) while (this.hasMore()) this.skipValue();
    else while (this.at < bytes.length && !endsValue(bytes[this.at])) this.at++;
  }

  /** Steps over an object, and gives the place of each member's value. */
  members(): Map<string, number> {
    const places = new Map<string, number>();
    while (this.hasMore()) {
      places.set(this.value() as string, ++this.at);
      this.skipValue();
    }
    return places;
  }

  #text(start: number, end: number): string {
    return Buffer.from(this.bytes.buffer, this.bytes.byteOffset + start, end - start).toString();
  }
}

function endsValue(byte: number | undefined): boolean {
  return byte === COMMA || byte === CLOSE_ARRAY || byte === CLOSE_OBJECT;
}
