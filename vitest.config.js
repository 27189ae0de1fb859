import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: ['test/global-setup.ts'],
    setupFiles: ['test/setup.ts'],
    // Generous, because these only end a hang. No test judges speed.
    testTimeout: process.env.LAKEWAKE_TEST_LONG ? 7_200_000 : 300_000,
    hookTimeout: 600_000,
    maxWorkers: 2,
  },
});
