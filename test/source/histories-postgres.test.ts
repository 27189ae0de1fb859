import { testHistoriesOn } from './histories.js';

testHistoriesOn('postgres', { first: 0, of: 3 });
