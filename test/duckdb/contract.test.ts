import { describe } from 'vitest';
import { testSinkContract } from '../support/suites/contract.js';
import { duckdbTarget } from '../support/targets.js';

describe('the DuckDB mirror', () => testSinkContract(duckdbTarget));
