import { createHash } from 'node:crypto';
import { LakewakeError } from '../../errors/error.js';
import { displayName, nameKey, type TableName } from '../../source/schema.js';
import type { KafkaOptions } from './settings.js';

const LONGEST_TOPIC = 249;

function legal(name: string): string {
  return name.replace(/[^\w.-]/g, '_');
}

/** Whether `legal` loses letters of the name, so that most names of its length would share a topic. */
export function isBeyondAscii(table: TableName): boolean {
  return /\P{ASCII}/u.test(displayName(table));
}

export function shortHash(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 12);
}

/** The names that a sink uses in Kafka. Its own topics lie outside the prefix, where no pattern for tables finds them. */
export class Names {
  readonly prefix: string;
  /** The offset topic, and the transactional id, so that whoever writes the topic fences all others who do. */
  readonly offsets: string;
  readonly deadLetters: string;
  readonly heartbeats: string;
  readonly schemaChanges: string;
  /** Undefined without `transaction_metadata`, so that a table may have the name. */
  readonly transactions: string | undefined;
  /** By `nameKey`, the tables beyond ASCII whose topics have no hash in their names. The stored offset sets it. */
  unhashed: readonly string[] = [];
  readonly #chosen: Map<string, string>;

  constructor({ settings, pipeline }: KafkaOptions, sink: string) {
    this.prefix = settings.topic_prefix ?? legal(pipeline);
    const label = legal(sink) === sink && sink.length <= 60 ? sink : `${legal(sink).slice(0, 47)}-${shortHash(sink)}`;
    this.offsets = `_lakewake.${this.prefix}.${label}.offsets`;
    this.deadLetters = settings.dead_letter_topic ?? `_lakewake.${this.prefix}.dead-letter`;
    this.heartbeats = `__debezium-heartbeat.${this.prefix}`;
    this.schemaChanges = this.prefix;
    this.transactions = settings.transaction_metadata ? `${this.prefix}.transaction` : undefined;
    this.#chosen = new Map(Object.entries(settings.topics).map(([table, topic]) => [table.toLowerCase(), topic]));
  }

  topicOf(table: TableName): string {
    const name = displayName(table);
    const hash = isBeyondAscii(table) && !this.unhashed.includes(nameKey(table)) ? `-${shortHash(name)}` : '';
    return this.#chosen.get(name.toLowerCase()) ?? `${this.prefix}.${legal(name)}${hash}`;
  }

  /** The sink whose offset topic this is, if it is another with the same prefix. */
  otherSinkOf(topic: string): string | undefined {
    const start = `_lakewake.${this.prefix}.`;
    return topic !== this.offsets && topic.startsWith(start)
      ? /^(.+)\.offsets$/.exec(topic.slice(start.length))?.[1]
      : undefined;
  }

  /** The entries of `topics` that name none of these tables. */
  unmatched(tables: readonly TableName[]): string[] {
    const names = new Set(tables.map((table) => displayName(table).toLowerCase()));
    return [...this.#chosen.keys()].filter((name) => !names.has(name));
  }

  /** What keeps these tables from each having a topic of their own. */
  conflicts(tables: readonly TableName[]): LakewakeError[] {
    // Kafka refuses two topics that differ only in dots and underscores.
    const folded = (topic: string): string => topic.replaceAll('.', '_');
    const own = [this.offsets, this.deadLetters, this.heartbeats, this.schemaChanges, this.transactions ?? []].flat();
    const holders = new Map(own.map((topic) => [folded(topic), `lakewake's own ${topic}`]));
    const conflicts: LakewakeError[] = [];
    for (const table of new Map(tables.map((each) => [nameKey(each), each])).values()) {
      const topic = this.topicOf(table);
      const name = displayName(table);
      const holder = holders.get(folded(topic));
      holders.set(folded(topic), `the table ${name}`);
      let message = holder && `The table ${name} would collide with ${holder} on the topic ${topic}.`;
      if (topic.length > LONGEST_TOPIC) {
        message = `The topic of ${name} would have ${topic.length} characters, and Kafka allows ${LONGEST_TOPIC}.`;
      }
      if (message) conflicts.push(new LakewakeError('TOPIC_COLLISION', message, { table: name }));
    }
    return conflicts;
  }
}
