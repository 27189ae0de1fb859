// A call that waits inside libpq or an HTTP client cannot be interrupted. It keeps a thread of libuv's pool, a
// connection and its DuckDB until the other side answers or hangs up. So the process counts those that it gave up on.

const DEFAULT_POOL_SIZE = 4;

let hung = 0;
let ending = false;

export function noteHungCall(ended: Promise<void>): void {
  hung++;
  void ended.then(() => hung--);
}

export function hungCalls(): number {
  return hung;
}

/** The last quarter of the pool is kept for files, DNS and the calls that still work. */
export function hasTooManyHungCalls(): boolean {
  return hung >= Math.ceil((Number(process.env.UV_THREADPOOL_SIZE) || DEFAULT_POOL_SIZE) * 0.75);
}

/** From now on no engine takes another's place, so even a call that has a mirror open may be left behind. */
export function noteProcessEnding(): void {
  ending = true;
}

export function isProcessEnding(): boolean {
  return ending;
}
