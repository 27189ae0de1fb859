import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Kafka, logLevel, type Admin } from 'kafkajs';
import { expect } from 'vitest';
import { Engine } from '../../src/engine/engine.js';
import { kafkaDriver } from '../../src/sinks/kafka/index.js';
import { kafkaSettings } from '../../src/sinks/kafka/settings.js';
import type { SinkContext } from '../../src/sinks/sink.js';
import { groupBy } from '../../src/util/grouping.js';
import { silentLogger } from '../../src/util/logger.js';
import { sharedKafka, uniquePrefix } from '../services/kafka.js';
import { listTopics, readSettled, type KafkaRecord } from '../services/kcat.js';
import { closeAfterTest } from '../support/cleanup.js';
import type { TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';

export const BY_ID = [{ match: '*.*', key: ['id'] }];

type Row = Record<string, unknown>;

export interface Event {
  op: 'c' | 'u' | 'd' | 'r';
  before: Row | null;
  after: Row | null;
  source: Row & { schema: string; table: string; snapshot_id: number };
  transaction?: { id: string; total_order: number; data_collection_order: number } | null;
}

/** The events among records, in either format. */
export function eventsIn(records: KafkaRecord[], parse = (json: string) => JSON.parse(json)): Event[] {
  return records.flatMap(({ value }) => (value === null ? [] : [parse(value)])).map((it) => it.payload ?? it);
}

/** One line a record: `c 1/a`, `u 1/a > 1/b`, or `tombstone {"id":1}`. */
export function briefly(records: KafkaRecord[]) {
  return records.map((record) => {
    const [event] = eventsIn([record]);
    if (!event) return `tombstone ${record.key}`;
    const images = [event.before, event.after].filter((image) => image !== null);
    return `${event.op} ${images.map((image) => Object.values(image).join('/')).join(' > ')}`;
  });
}

/**
 * Rebuilds a table from its topic as a strict consumer would, and gives its rows as sorted JSON. It fails on an event
 * that is doubled, lost or out of order: an old image must be a live row, and a new key must be free.
 */
export function replay(records: KafkaRecord[]) {
  const live = new Map<string, number>();
  const keys = new Set<string>();
  const snapshots = new Map<number, number>();
  for (const record of records) {
    const [event] = eventsIn([record]);
    const fail = (why: string) => expect.fail(`${why}: ${JSON.stringify(record)}`);
    if (!event) {
      if (keys.has(record.key!)) fail('A tombstone for a live key');
      continue;
    }
    if (event.source.snapshot_id < (snapshots.get(record.partition) ?? 0)) fail('Out of order');
    snapshots.set(record.partition, event.source.snapshot_id);
    if (event.before) {
      const row = JSON.stringify(event.before);
      if (!live.get(row)) fail('The old image is no live row');
      live.set(row, live.get(row)! - 1);
      keys.delete(record.key!);
    }
    if (event.after) {
      const row = JSON.stringify(event.after);
      if (keys.has(record.key!)) fail('The key is taken');
      live.set(row, (live.get(row) ?? 0) + 1);
      if (record.key !== null) keys.add(record.key);
    }
  }
  return [...live].flatMap(([row, count]) => Array<string>(count).fill(row)).sort();
}

/** A table of INTEGER and VARCHAR columns, as `replay` gives it. */
export async function rowsOf(lake: TestLake, table: string) {
  return (await lake.rows(`FROM ${table}`)).map((row) => JSON.stringify(row)).sort();
}

/** Asserts that each BEGIN has its END, which counts exactly the events that name it. Gives the counts by id. */
export async function expectWholeTransactions(sink: TestSink, tables: string[]) {
  const events = (await Promise.all(tables.map((table) => sink.read(table)))).flatMap((records) => eventsIn(records));
  const marks = (await sink.readTopic(`${sink.prefix}.transaction`)).map(({ value }) => JSON.parse(value!));
  const ends = marks.filter(({ status }) => status === 'END');
  expect(marks.map(({ status, id }) => status + id)).toEqual(ends.flatMap(({ id }) => [`BEGIN${id}`, `END${id}`]));
  const byId = groupBy(events, ({ transaction }) => transaction?.id);
  const inOrder = (orders: number[]) =>
    orders.sort((a, b) => a - b).every((order, index) => order === index + 1) && orders.length;
  for (const { id, event_count, data_collections } of ends) {
    const own = byId.get(id) ?? [];
    expect(inOrder(own.map(({ transaction }) => transaction!.total_order)), id).toBe(event_count);
    const counts = [...groupBy(own, ({ source }) => `main.${source.table}`)].map(([data_collection, ofTable]) => ({
      data_collection,
      event_count: inOrder(ofTable.map(({ transaction }) => transaction!.data_collection_order)),
    }));
    expect(new Set(counts), id).toEqual(new Set(data_collections));
    byId.delete(id);
  }
  expect([...byId.values()].flat().filter(({ op }) => op !== 'r')).toEqual([]);
  return Object.fromEntries(ends.map(({ id, event_count }) => [id, event_count]));
}

/** What a driver's `check`, `inspect` and `open` take. */
export async function contextFor(changes: Partial<SinkContext> = {}): Promise<SinkContext> {
  const engine = await Engine.open();
  closeAfterTest(() => engine.close());
  return {
    owner: { name: 'lakewake', sink: 'test' },
    engine,
    log: silentLogger,
    signal: new AbortController().signal,
    snapshotInLake: undefined,
    leaseMs: 15_000,
    onProgress: () => {},
    ...changes,
  };
}

/** A Kafka sink named `test` with a topic prefix of its own. */
export class TestSink {
  readonly prefix = uniquePrefix();
  readonly offsetTopic = `_lakewake.${this.prefix}.test.offsets`;
  /** Where the test itself connects, whatever the sink's `brokers` are. */
  readonly brokers: string;
  readonly #settings: object;

  constructor(brokers: string, settings: object = {}) {
    this.brokers = brokers;
    this.#settings = { type: 'kafka', brokers, topic_prefix: this.prefix, ...settings };
  }

  static async create(settings?: object) {
    return new TestSink(await sharedKafka(), settings);
  }

  driver(changes: object = {}, baseFolder = '.') {
    return kafkaDriver(kafkaSettings.parse({ ...this.#settings, ...changes }), { pipeline: 'lakewake', baseFolder });
  }

  /** Writes a config file, and gives the flags that name it. */
  config(lake: TestLake, pipeline: object = {}, changes: object = {}) {
    const file = join(lake.folder, 'lakewake.yaml');
    const sinks = { test: { ...this.#settings, ...changes } };
    writeFileSync(file, JSON.stringify({ lake: { catalog: lake.catalog }, tables: BY_ID, sinks, ...pipeline }));
    return ['--config', file];
  }

  topic(table: string) {
    return `${this.prefix}.main.${table}`;
  }

  read(table: string) {
    return this.readTopic(this.topic(table));
  }

  readTopic(topic: string) {
    return readSettled(this.brokers, topic);
  }

  async position(context: SinkContext) {
    const inspection = await this.driver().inspect!(context);
    await inspection?.close();
    return inspection?.position;
  }

  async admin<Result>(work: (admin: Admin) => Promise<Result>) {
    const options = { brokers: this.brokers.split(','), logLevel: logLevel.NOTHING, connectionTimeout: 60_000 };
    const admin = new Kafka(options).admin();
    try {
      await admin.connect();
      return await work(admin);
    } finally {
      await admin.disconnect();
    }
  }

  async createTopic(topic: string, numPartitions: number, config: Record<string, string> = {}) {
    const configEntries = Object.entries(config).map(([name, value]) => ({ name, value }));
    const topics = [{ topic, numPartitions, configEntries }];
    await this.admin((admin) => admin.createTopics({ topics, waitForLeaders: false, timeout: 60_000 }));
    await until(() => readSettled(this.brokers, topic).catch(() => undefined), `${topic} to exist`);
  }

  async deleteTopic(topic: string) {
    await this.admin((admin) => admin.deleteTopics({ topics: [topic], timeout: 60_000 }));
    await until(async () => !(await listTopics(this.brokers, topic)).has(topic), `${topic} to go`);
  }

  /** A topic's settings, as the broker has them. */
  async configOf(topic: string) {
    const { resources } = await this.admin((admin) =>
      admin.describeConfigs({ resources: [{ type: 2, name: topic }], includeSynonyms: false }),
    );
    return Object.fromEntries(resources[0].configEntries.map((entry) => [entry.configName, entry.configValue]));
  }
}
