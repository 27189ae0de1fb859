import { testHalfOfRandomHistories } from './random.js';

testHalfOfRandomHistories(1);
