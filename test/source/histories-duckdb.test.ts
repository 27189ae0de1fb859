import { testHistoriesOn } from './histories.js';

testHistoriesOn('duckdb');
