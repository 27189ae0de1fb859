/** How long a stop waits for a server's answer. */
export const STOP_PATIENCE_MS = 2000;

/** Runs `work`, and calls `cut` if that is still under way a moment after the signal. */
export async function withGrace<Result>(
  signal: AbortSignal | undefined,
  cut: () => void,
  work: () => Promise<Result>,
): Promise<Result> {
  let timer: NodeJS.Timeout | undefined;
  const start = (): void => void (timer = setInterval(cut, STOP_PATIENCE_MS));
  if (signal?.aborted) start();
  else signal?.addEventListener('abort', start);
  try {
    return await work();
  } finally {
    signal?.removeEventListener('abort', start);
    clearInterval(timer);
  }
}
