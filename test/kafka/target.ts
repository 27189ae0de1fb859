import { expect } from 'vitest';
import { listTopics } from '../services/kcat.js';
import { parseExactly } from '../support/exact-json.js';
import type { StreamTarget } from '../support/targets.js';
import { eventsIn, TestSink } from './support.js';

/** A topic's events by snapshot, once each partition is seen to have them in order and each delete its tombstone. */
async function eventsOfTopic(sink: TestSink, topic: string) {
  const records = await sink.readTopic(topic);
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

export async function kafkaTarget() {
  return targetOf(await TestSink.create({ partitions: 2 }));
}

export function targetOf(sink: TestSink): StreamTarget {
  return {
    driver: sink.driver(),
    async events() {
      const topics = [...(await listTopics(sink.brokers, sink.prefix)).keys()];
      return (await Promise.all(topics.map((topic) => eventsOfTopic(sink, topic)))).flat();
    },
  };
}
