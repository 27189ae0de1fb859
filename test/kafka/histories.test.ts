import { describe } from 'vitest';
import { scale } from '../support/scale.js';
import { testSinkContract } from '../support/suites/contract.js';
import { testHistories } from '../support/suites/histories.js';
import { testRandomHistories } from '../support/suites/property.js';
import { kafkaTarget } from './target.js';

describe('the sink contract', () => testSinkContract(kafkaTarget));
describe('histories, read back with kcat', () => testHistories(kafkaTarget, { first: 1, of: 4 }));
describe('random histories', () =>
  testRandomHistories({ live: [kafkaTarget], late: [kafkaTarget] }, { count: scale(1, 50), offset: 5000 }));
