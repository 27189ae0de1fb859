import { DuckDBInstance } from '@duckdb/node-api';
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

// DuckDB checks an extension's signature each time an instance loads it, which takes half a second. It was checked on
// installing, and every command that a test starts checks it again. The tests of installing keep the check.
const { create } = DuckDBInstance;
if (!expect.getState().testPath!.endsWith('extensions.test.ts'))
  DuckDBInstance.create = (path, options) => create(path, { allow_unsigned_extensions: 'true', ...options });
