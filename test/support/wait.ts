import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until the condition gives something truthy, and returns that. The time limit only ends a hang. */
export async function until<Value>(condition: () => Value | Promise<Value>, what = 'a condition', limitMs = 120_000) {
  const deadline = Date.now() + limitMs;
  for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 1.5, 200)) {
    const value = await condition();
    if (value) return value as NonNullable<Value>;
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}.`);
    await sleep(pauseMs);
  }
}
