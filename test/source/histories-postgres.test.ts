import { testHistoriesOn } from './histories.js';

testHistoriesOn('postgres');
