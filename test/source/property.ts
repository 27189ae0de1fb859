import { scale } from '../support/scale.js';
import { testRandomHistories } from '../support/suites/property.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';

/** One half of the random histories, so that two workers can share them. */
export function testHalfOfRandomHistories(half: 0 | 1) {
  const count = scale(3, 250);
  // The late stream has small batches, so that they end at many different snapshots.
  const late = [half ? duckdbTarget : () => memoryTarget(300)];
  testRandomHistories({ live: [memoryTarget, duckdbTarget], late }, { count, offset: half * count });
}
