/** How to show a value whose plain text would mislead: bytes, or a change that is far in or cannot be seen. */
export interface CellDetail {
  /** Such as `5 bytes`. */
  label?: string;
  /** What comes before the change, the changed part, and what follows it. */
  text: [string, string, string];
}

/** A change in a longer text may be out of sight in its cell. */
const LONGEST_WHOLE = 120;
const CONTEXT = 24;
const LONGEST_CHANGE = 240;
const BYTES_SHOWN = 32;
const BLANK = /[\s\p{Z}\p{Cc}\p{Default_Ignorable_Code_Point}]/gu;
const BLANK_SIGNS: Record<string, string> = { ' ': '␣', '\n': '↵', '\t': '⇥' };

function escaped(character: string): string {
  return `\\u${character.codePointAt(0)!.toString(16).padStart(4, '0')}`;
}

function count(amount: number): string {
  return amount.toLocaleString('en');
}

/** How many units two texts share at their start and at their end. Neither splits a surrogate pair, or with `step` a byte. */
function sharedEnds(one: string, other: string, step: number): [number, number] {
  const most = Math.min(one.length, other.length);
  let [start, end] = [0, 0];
  while (start < most && one[start] === other[start]) start++;
  start -= start % step || Number(/[\ud800-\udbff]/.test(one[start - 1] ?? ''));
  while (end < most - start && one.at(-1 - end) === other.at(-1 - end)) end++;
  end -= end % step || Number(end > 0 && /[\udc00-\udfff]/.test(one.at(-end)!));
  return [start, end];
}

function excerpt(text: string, [start, end]: [number, number]): CellDetail['text'] {
  const stop = text.length - end;
  const half = LONGEST_CHANGE / 2;
  return [
    (start > CONTEXT ? '…' : '') + text.slice(Math.max(0, start - CONTEXT), start),
    stop - start > LONGEST_CHANGE
      ? `${text.slice(start, start + half)} … ${text.slice(stop - half, stop)}`
      : text.slice(start, stop),
    text.slice(stop, stop + CONTEXT) + (end > CONTEXT ? '…' : ''),
  ];
}

function ofBytes(type: string, values: (string | null)[]): (CellDetail | null)[] {
  const hexes = values.map((base64) => (base64 === null ? null : Buffer.from(base64, 'base64').toString('hex')));
  const [before, after] = hexes;
  const shared = typeof before === 'string' && typeof after === 'string' && sharedEnds(before, after, 2);
  return hexes.map((hex) => {
    if (hex === null) return null;
    const size = `${count(hex.length / 2)} ${hex.length === 2 ? 'byte' : 'bytes'}`;
    const from = shared && shared[0] > CONTEXT && `from byte ${count(shared[0] / 2 + 1)}`;
    const start = hex.slice(0, 2 * BYTES_SHOWN) + (hex.length > 2 * BYTES_SHOWN ? '…' : '');
    return {
      label: [size, type === 'GEOMETRY' ? 'WKB in hex' : 'hex', from && `changed ${from}`].filter(Boolean).join(', '),
      text: shared ? excerpt(hex, shared) : [start, '', ''],
    };
  });
}

/**
 * The details of a cell's old and new value, or undefined if plain text will do. `values` are whole, and a side that is
 * not shown is null.
 */
export function detailsOf(type: string, values: (string | null)[]): (CellDetail | null)[] | undefined {
  if (type === 'BLOB' || type === 'GEOMETRY') return ofBytes(type, values);
  const [before, after] = values;
  if (typeof before !== 'string' || typeof after !== 'string') return undefined;
  const [bare, otherBare] = [before.replace(BLANK, ''), after.replace(BLANK, '')];
  const isBlank = bare === otherBare;
  const isSameLook = !isBlank && bare.normalize() === otherBare.normalize();
  if (!isBlank && !isSameLook && Math.max(before.length, after.length) <= LONGEST_WHOLE) return undefined;
  const shared = sharedEnds(before, after, 1);
  const label = [
    isBlank && 'whitespace only',
    isSameLook && 'other code points',
    shared[0] > CONTEXT && `from character ${count(shared[0] + 1)}`,
  ];
  return [before, after].map((text) => {
    const [head, changed, tail] = excerpt(text, shared);
    const spelled = isSameLook
      ? changed.replace(/[^ -~]/gu, escaped)
      : isBlank
        ? changed.replace(BLANK, (blank) => BLANK_SIGNS[blank] ?? escaped(blank))
        : changed;
    return { ...(text === after && { label: label.filter(Boolean).join(', ') }), text: [head, spelled, tail] };
  });
}
