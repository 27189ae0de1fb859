import { testHalfOfRandomHistories } from './property.js';

testHalfOfRandomHistories(1);
