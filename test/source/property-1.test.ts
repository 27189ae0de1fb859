import { testHalfOfRandomHistories } from './property.js';

testHalfOfRandomHistories(0);
