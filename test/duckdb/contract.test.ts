import { describe } from 'vitest';
import { testSinkContract } from '../support/suites/contract.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';

describe('the DuckDB mirror', () => testSinkContract(duckdbTarget));
describe('a stream in memory', () => testSinkContract(memoryTarget));
