import { describe } from 'vitest';
import { scale } from '../support/scale.js';
import { testSinkContract } from '../support/suites/contract.js';
import { testHistories } from '../support/suites/histories.js';
import { testRandomHistories } from '../support/suites/property.js';
import { changelogTarget, mirrorTarget } from './support/targets.js';

describe('the Postgres mirror', () => {
  testSinkContract(mirrorTarget);
  testHistories(mirrorTarget, { first: 0, of: 4 });
});

describe('the Postgres change log', () => testSinkContract(changelogTarget));

describe('both', () =>
  testRandomHistories({ live: [mirrorTarget, changelogTarget], late: [mirrorTarget] }, { count: scale(1, 100) }));
