/** How much of something a test does: a little in CI, and the full amount with `LAKEWAKE_TEST_LONG=1`. */
export function scale(short: number, long: number) {
  return process.env.LAKEWAKE_TEST_LONG ? long : short;
}
