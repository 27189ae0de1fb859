import { testHistoriesOn } from './histories.js';

testHistoriesOn('sqlite');
