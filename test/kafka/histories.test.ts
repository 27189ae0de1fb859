import { describe, expect } from 'vitest';
import { listTopics, readSettled } from '../services/kcat.js';
import { parseExactly } from '../support/exact-json.js';
import { scale } from '../support/scale.js';
import { testSinkContract } from '../support/suites/contract.js';
import { testHistories } from '../support/suites/histories.js';
import { testRandomHistories } from '../support/suites/property.js';
import type { StreamTarget } from '../support/targets.js';
import { eventsIn, TestSink } from './support.js';

/** A topic's events by snapshot, once each partition is seen to have them in order and each delete its tombstone. */
async function eventsOfTopic(brokers: string, topic: string) {
  const records = await readSettled(brokers, topic);
  const latest = new Map<number, number>();
  records.forEach((record, index) => {
    const [event] = eventsIn([record]);
    if (!event) return expect(eventsIn([records[index - 1]])).toMatchObject([{ op: 'd' }]);
    expect(event.source.snapshot_id).toBeGreaterThanOrEqual(latest.get(record.partition) ?? 0);
    latest.set(record.partition, event.source.snapshot_id);
    if (event.op === 'd' && record.key) expect(records[index + 1]).toMatchObject({ key: record.key, value: null });
  });
  return eventsIn(records, parseExactly).sort((a, b) => a.source.snapshot_id - b.source.snapshot_id);
}

async function kafkaTarget(): Promise<StreamTarget> {
  const sink = await TestSink.create({ partitions: 2 });
  return {
    driver: sink.driver(),
    async events() {
      const topics = [...(await listTopics(sink.brokers, sink.prefix)).keys()];
      return (await Promise.all(topics.map((topic) => eventsOfTopic(sink.brokers, topic)))).flat();
    },
  };
}

describe('the sink contract', () => testSinkContract(kafkaTarget));
describe('histories, read back with kcat', () => testHistories(kafkaTarget, { first: 1, of: 2 }));
describe('random histories', () =>
  testRandomHistories({ live: [kafkaTarget], late: [kafkaTarget] }, { count: scale(2, 50), offset: 5000 }));
