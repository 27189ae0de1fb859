import { testHistoriesOn } from './histories.js';

testHistoriesOn('sqlite', { first: 1, of: 3 });
