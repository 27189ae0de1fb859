import type { Cluster } from './cluster.js';
import { failUnlessNone } from './failures.js';
import type { FetchReply } from './fetch-reply.js';
import { decodeBatches, type StoredRecord } from './record-batch.js';
import type { Topic } from './topics.js';

const EARLIEST = -2;
const LATEST = -1;
const UNCOMMITTED = 0;
const COMMITTED = 1;

/** Reads one partition as a `read_committed` consumer does, with no consumer group. */
export class PartitionReader {
  constructor(
    private readonly cluster: Cluster,
    private readonly topic: Topic,
    private readonly partition: number,
  ) {}

  firstOffset(): Promise<number> {
    return this.#offsetAt(EARLIEST, UNCOMMITTED);
  }

  /** Where the earliest open transaction starts, or else the end. */
  stableOffset(): Promise<number> {
    return this.#offsetAt(LATEST, COMMITTED);
  }

  /**
   * The stable offset, once it has passed every transaction stamped `timeMs` or earlier. A commit is answered before
   * its partitions hear of it.
   */
  stableOffsetAfter(timeMs: number): Promise<number> {
    return this.cluster.waitFor(`finish a transaction on ${this.topic.name}`, async () => {
      const end = await this.#offsetAt(LATEST, UNCOMMITTED);
      const stable = await this.stableOffset();
      if (stable >= end) return stable;
      const [open] = decodeBatches((await this.#fetch(stable, UNCOMMITTED)).records ?? Buffer.alloc(0));
      return (open?.records()[0]?.timeMs ?? 0) > timeMs ? stable : undefined;
    });
  }

  /** The committed records from `start` up to `end`, which must be stable, a batch at a time. */
  async *read(start: number, end: number): AsyncGenerator<{ records: StoredRecord[]; isTransactional: boolean }> {
    for (let offset = start; offset < end;) {
      // Tiered storage and quotas answer with no records, so that never means the end.
      const what = `give back ${this.topic.name} from offset ${offset} of partition ${this.partition}, which ends at ${end}`;
      const { batches, aborted } = await this.cluster.waitFor(what, async () => {
        const { records = Buffer.alloc(0), stableOffset, aborted } = await this.#fetch(offset, COMMITTED);
        const batches = [...decodeBatches(records)].filter(({ lastOffset }) => lastOffset >= offset);
        return stableOffset >= end && batches.length > 0 ? { batches, aborted } : undefined;
      });
      const upcoming = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
      const abortedProducers = new Set<bigint>();
      for (const batch of batches) {
        for (let next = upcoming.at(-1); next && next.firstOffset <= batch.lastOffset; next = upcoming.at(-1)) {
          abortedProducers.add(next.producerId);
          upcoming.pop();
        }
        if (batch.isControl) abortedProducers.delete(batch.producerId);
        else if (!(batch.isTransactional && abortedProducers.has(batch.producerId))) {
          const wanted = batch.records().filter((record) => record.offset >= offset && record.offset < end);
          yield { records: wanted, isTransactional: batch.isTransactional };
        }
        offset = batch.lastOffset + 1;
        if (offset >= end) return;
      }
    }
  }

  async #fetch(offset: number, isolationLevel: 0 | 1): Promise<FetchReply> {
    const { name: topic, leaders } = this.topic;
    const reply = await this.cluster.atNode(leaders[this.partition], (broker) =>
      broker.fetch({ topic, partition: this.partition, offset, isolationLevel }),
    );
    failUnlessNone(reply.errorCode, `read the topic ${topic}`);
    return reply;
  }

  async #offsetAt(timestamp: number, isolationLevel: 0 | 1): Promise<number> {
    const { name: topic, leaders } = this.topic;
    const topics = [{ topic, partitions: [{ partition: this.partition, timestamp }] }];
    const { responses } = await this.cluster.atNode(leaders[this.partition], (broker) =>
      broker.request('ListOffsets', { isolationLevel, topics }),
    );
    const reply = responses[0]?.partitions[0];
    failUnlessNone(reply?.errorCode ?? -1, `read the topic ${topic}`);
    return Number(reply?.offset);
  }
}
