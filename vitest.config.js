import { defineConfig } from 'vitest/config';

/** What `npm run test:quick` runs. None of these needs a server, Java or root. */
const QUICK = [
  'test/{config,events}/*.test.ts',
  'test/duckdb/contract.test.ts',
  'test/cli/{demo,frame}.test.ts',
  'test/library/library.test.ts',
  'test/offsets/{cursor,lease}.test.ts',
  'test/operations/{error-docs,outage}.test.ts',
  'test/read/looking.test.ts',
  'test/source/expiry.test.ts',
  'test/storage/secrets.test.ts',
  'test/viewer/server.test.ts',
];

export default defineConfig({
  test: {
    include: process.env.LAKEWAKE_TEST_QUICK ? QUICK : ['test/**/*.test.ts'],
    globalSetup: ['test/global-setup.ts'],
    setupFiles: ['test/setup.ts'],
    // Generous, because these only end a hang. No test judges speed.
    testTimeout: process.env.LAKEWAKE_TEST_LONG ? 7_200_000 : 300_000,
    hookTimeout: 600_000,
    maxWorkers: 2,
  },
});
