import { afterEach, beforeEach } from 'vitest';
import { setCleanupHook } from './support/cleanup.js';

const closers: (() => unknown)[] = [];

beforeEach(() => setCleanupHook((close) => closers.push(close)));

afterEach(async () => {
  setCleanupHook(undefined);
  for (const close of closers.splice(0).reverse()) await close();
});
