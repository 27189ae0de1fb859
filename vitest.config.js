import { relative } from 'node:path';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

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

/** What `npm run test:image` runs, and nothing else does: it needs root and takes minutes. */
const IMAGE = 'test/image/*.test.ts';

const { LAKEWAKE_TEST_QUICK, LAKEWAKE_TEST_IMAGE, LAKEWAKE_TEST_LONG } = process.env;

/** Three brokers take both cores for a minute. */
const LONG_ONLY = LAKEWAKE_TEST_LONG ? [] : ['!test/kafka/cluster.test.ts'];

/** These files take the longest, though most are a few lines that play a shared suite. */
const SLOW = /histories|suites|random|property|contract|writer|busy-brokers/;

/** Vitest starts large files first. That would leave the slow ones to the end, with a core idle beside them. */
class SlowFirst extends BaseSequencer {
  async sort(files) {
    const isSlow = ({ moduleId }) => Number(SLOW.test(relative(this.ctx.config.root, moduleId)));
    return (await super.sort(files)).sort((one, other) => isSlow(other) - isSlow(one));
  }
}

export default defineConfig({
  test: {
    include: LAKEWAKE_TEST_IMAGE
      ? [IMAGE]
      : LAKEWAKE_TEST_QUICK
        ? QUICK
        : ['test/**/*.test.ts', `!${IMAGE}`, ...LONG_ONLY],
    globalSetup: ['test/global-setup.ts'],
    setupFiles: ['test/setup.ts'],
    // Generous, because these only end a hang. No test judges speed.
    testTimeout: LAKEWAKE_TEST_LONG ? 7_200_000 : 300_000,
    hookTimeout: 600_000,
    // One more than two cores can run, since tests spend much of their time waiting for leases and servers.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirst },
  },
});
