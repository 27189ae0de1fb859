let register: ((close: () => unknown) => void) | undefined;

/** Set by the test runner's set-up file, so that benchmarks can use the same support without it. */
export function setCleanupHook(hook: typeof register) {
  register = hook;
}

/** Releases something when the current test ends, last first. Outside a test, the caller releases it. */
export function closeAfterTest(close: () => unknown) {
  register?.(close);
}
