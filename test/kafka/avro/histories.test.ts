import { describe } from 'vitest';
import { VALUES } from '../../support/random-history.js';
import { scale } from '../../support/scale.js';
import { testSinkContract } from '../../support/suites/contract.js';
import { testHistories } from '../../support/suites/histories.js';
import { testRandomHistories } from '../../support/suites/property.js';
import { testKills } from '../kills.js';
import { targetOf } from '../target.js';
import { AvroSink } from './sink.js';

const avroTarget = async () => targetOf(await AvroSink.create({ partitions: 2 }));
// Python has no nanoseconds, and gives those as a number.
const types = Object.keys(VALUES).filter((type) => type !== 'TIMESTAMP_NS');

describe('the sink contract', () => testSinkContract(avroTarget));
describe("histories, read back with Confluent's deserializer", () => testHistories(avroTarget, { first: 2, of: 6 }));
describe('random histories', () =>
  testRandomHistories({ live: [avroTarget], late: [avroTarget] }, { count: scale(1, 30), offset: 6000, types }));
describe('crashes', () => testKills((settings) => AvroSink.create({ ...settings, transaction_metadata: true }), 2));
