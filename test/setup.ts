import { createRequire } from 'node:module';
import { join } from 'node:path';
import { afterEach, beforeEach, expect } from 'vitest';
// It adds the sinks' error codes, also for a test that imports one file of a sink.
import '../src/sinks/registry.js';
import { setCleanupHook } from './support/cleanup.js';

const closers: (() => unknown)[] = [];

beforeEach(() => setCleanupHook((close) => closers.push(close)));

afterEach(async () => {
  setCleanupHook(undefined);
  for (const close of closers.splice(0).reverse()) await close();
});

if (!/extensions\.test|package\.test|\/image\//.test(expect.getState().testPath!)) {
  // The commands that the test starts load it too.
  process.env.LAKEWAKE_TEST_PRELOAD = join(import.meta.dirname, 'support/skip-signatures.cjs');
  createRequire(import.meta.url)(process.env.LAKEWAKE_TEST_PRELOAD);
}
