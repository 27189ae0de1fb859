import { testHalfOfRandomShapes } from './random.js';

testHalfOfRandomShapes(1);
