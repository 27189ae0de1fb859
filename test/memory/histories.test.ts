// At its most frugal, lakewake takes every table's rows for bulky ones.
import { test } from 'vitest';
import { MOST_FRUGAL } from '../../src/engine/memory.js';
import { historyOfEveryType } from '../support/every-type.js';
import { play } from '../support/play.js';
import { scale } from '../support/scale.js';
import { testHistories } from '../support/suites/histories.js';
import { testRandomHistories } from '../support/suites/property.js';
import { duckdbTarget, type MakeTarget } from '../support/targets.js';
import { webhookTarget } from '../webhook/receiver.js';

const frugal = (memoryLimitBytes: number) =>
  [duckdbTarget, webhookTarget(40)].map((make: MakeTarget) => async () => ({
    ...(await make()),
    memory: { frugality: MOST_FRUGAL, memoryLimitBytes },
  }));

test('every type is exact when columns are read in slices and packed into lists', () =>
  play(historyOfEveryType(scale(2, 5)), 'duckdb', { live: frugal(scale(100e6, 200e6)), late: [] }));

for (const make of scale(0, 1) ? frugal(1e9) : []) testHistories(make);

testRandomHistories({ live: frugal(1e9), late: [] }, { count: scale(0, 60), offset: 11_000 });
