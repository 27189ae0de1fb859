const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;
/** As long as a HUGEINT. Longer ones are doubles that Postgres has written out. */
const LONG_INTEGER = /^-?\d{16,39}$/;

/** Parses JSON, and keeps as text the integers that a double would round. */
export function parseExactly(json: string) {
  const isRounded = (token: string) => LONG_INTEGER.test(token) && !Number.isSafeInteger(Number(token));
  return JSON.parse(json.replace(STRING_OR_NUMBER, (token) => (isRounded(token) ? `"${token}n"` : token)));
}
