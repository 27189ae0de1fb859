import { scale } from '../support/scale.js';
import { testRandomHistories } from '../support/suites/property.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';

const live = [memoryTarget, duckdbTarget].map((make) => () => ({ ...make(), isHeldAtRandom: true }));

testRandomHistories({ live, late: [] }, { count: scale(2, 200), offset: 9000 });
