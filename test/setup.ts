import { afterEach, beforeEach } from 'vitest';
// It adds the sinks' error codes, also for a test that imports one file of a sink.
import '../src/sinks/registry.js';
import { setCleanupHook } from './support/cleanup.js';

const closers: (() => unknown)[] = [];

beforeEach(() => setCleanupHook((close) => closers.push(close)));

afterEach(async () => {
  setCleanupHook(undefined);
  for (const close of closers.splice(0).reverse()) await close();
});
