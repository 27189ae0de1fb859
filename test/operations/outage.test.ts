import { afterEach, expect, test, vi } from 'vitest';
import { Outage } from '../../src/control/outage.js';
import { LakewakeError, type ErrorCode } from '../../src/errors/error.js';
import { silentLogger } from '../../src/util/logger.js';

afterEach(() => void vi.useRealTimers());

const repeated = (code: ErrorCode, count: number) => Array<ErrorCode>(count).fill(code);

test.for<[string, ErrorCode[], number, boolean]>([
  ['an unknown error that lasts a minute', repeated('UNEXPECTED', 13), 5, true],
  ['an unknown error that lasts less', repeated('UNEXPECTED', 12), 5, false],
  ['rows that do not fit in memory', ['OUT_OF_MEMORY'], 0, true],
  ['two unknown errors in a long copy', repeated('UNEXPECTED', 2), 600, false],
  ['an unknown error at the end of each long copy', repeated('UNEXPECTED', 5), 600, true],
  [
    'unknown errors around an outage',
    ['UNEXPECTED', ...repeated('SINK_UNAVAILABLE', 99), ...repeated('UNEXPECTED', 9)],
    5,
    false,
  ],
])('whether a daemon gives up on %s', ([, codes, secondsApart, givesUp]) => {
  vi.useFakeTimers({ toFake: ['performance'] });
  const outage = new Outage(silentLogger, { isCommand: false });
  const waits = codes.map((code) => {
    vi.advanceTimersByTime(secondsApart * 1000);
    return outage.retryAfter(new LakewakeError(code, 'It failed.'));
  });
  expect(waits.indexOf(undefined)).toBe(givesUp ? codes.length - 1 : -1);
});
