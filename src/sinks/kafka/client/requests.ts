import { groupBy, sumBy } from '../../../util/grouping.js';
import type { TopicBatches } from './kafkajs.js';

/** The most that a request takes beside its batches: for its header, and for naming each batch's topic and partition. */
const [HEAD_BYTES, PLACE_BYTES] = [300, 270];

/** The largest batch that fits a request of this size. */
export function largestBatchIn(requestBytes: number): number {
  return requestBytes - HEAD_BYTES - PLACE_BYTES;
}

/** Shares batches out among requests. A request holds one batch of a partition, and a partition's stay in order. */
export function produceRequests(
  lanes: { topic: { name: string }; partition: number; batches: Buffer[][] }[],
  maxBytes = Infinity,
): TopicBatches[][] {
  const requests: { bytes: number; entries: { topic: string; partition: number; batch: Buffer[] }[] }[] = [];
  for (const { topic, partition, batches } of lanes) {
    let next = 0;
    for (const batch of batches) {
      const bytes = PLACE_BYTES + sumBy(batch, ({ length }) => length);
      while (next < requests.length && (requests[next]?.bytes ?? 0) + bytes > maxBytes) next++;
      const request = (requests[next++] ??= { bytes: HEAD_BYTES, entries: [] });
      request.bytes += bytes;
      request.entries.push({ topic: topic.name, partition, batch });
    }
  }
  return requests.map(({ entries }) =>
    [...groupBy(entries, ({ topic }) => topic)].map(([topic, partitions]) => ({ topic, partitions })),
  );
}
