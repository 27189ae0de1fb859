import assert from 'node:assert';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { defineSettings, type SettingsInput } from '../src/config/library.js';
import { uniquePrefix } from '../test/services/kafka.js';
import { query, sharedPostgres } from '../test/services/postgres.js';
import { startLakewake } from '../test/support/cli.js';
import { follow, type FollowOptions } from '../test/support/follow.js';
import { scratchFolder, withDuckdbFile, type TestLake } from '../test/support/lake.js';
import { countRecords } from './peers/topic.js';
import type { Stage } from './stage.js';

export const SINK_KINDS = ['DuckDB', 'Postgres', 'Kafka'] as const;
export type SinkKind = (typeof SINK_KINDS)[number];

export const KEYED = [{ match: '*.*', key: ['id'] }];

export interface BenchSink {
  kind: SinkKind;
  settings: NonNullable<SettingsInput['sinks']>[string];
  /** Throws unless a mirror has the table's rows, or a topic has this many events. */
  assertArrived(lake: TestLake, events: number, table?: string, where?: string): Promise<void>;
  /** Runs a query in a mirror. */
  read?: (sql: string) => Promise<unknown[]>;
}

const totals = (table: string) => `SELECT concat(count(*), ' ', sum(id), ' ', sum(qty)) AS totals FROM ${table}`;

function mirror(kind: SinkKind, settings: BenchSink['settings'], read: (sql: string) => Promise<unknown[]>): BenchSink {
  return {
    kind,
    settings,
    read,
    assertArrived: async (lake, _, table = 'orders', where = 'true') =>
      assert.deepEqual(await read(totals(table)), await lake.rows(`${totals(table)} WHERE ${where}`)),
  };
}

/** A new, empty sink. */
export async function newSink({ brokers }: Stage, kind: SinkKind): Promise<BenchSink> {
  if (kind === 'DuckDB') {
    const path = join(scratchFolder(), 'mirror.duckdb');
    return mirror(kind, { type: 'duckdb', path }, (sql) =>
      withDuckdbFile(path, async (connection) => (await connection.runAndReadAll(sql)).getRowObjectsJson()),
    );
  }
  if (kind === 'Postgres') {
    const url = await (await sharedPostgres()).createDatabase();
    return mirror(kind, { type: 'postgres', url }, (sql) => query(url, sql));
  }
  const prefix = uniquePrefix();
  return {
    kind,
    settings: { type: 'kafka', brokers, topic_prefix: prefix, partitions: 1 },
    assertArrived: async (_, events, table = 'orders') =>
      assert.equal(await countRecords(brokers, `${prefix}.main.${table}`), events),
  };
}

/** Opens a sink in this process, as the daemon does, with the extensions loaded. Its `sync` is what gets timed. */
export async function open(lake: Pick<TestLake, 'catalog'>, sink: BenchSink, options: FollowOptions = {}) {
  const [{ driver }] = defineSettings({ lake: lake.catalog, sinks: { bench: sink.settings } }).sinks;
  const following = await follow(lake, driver, { tables: KEYED, ...options });
  await following.follower.lake.engine.load('ducklake');
  return following;
}

/** Starts the built command's `run`. */
export function startRun(
  lake: Pick<TestLake, 'catalog'>,
  sinks: BenchSink[],
  { flags = [] as string[], settings = {} } = {},
) {
  const config = join(scratchFolder(), 'lakewake.yaml');
  const named = Object.fromEntries(sinks.map((sink) => [sink.kind.toLowerCase(), sink.settings]));
  writeFileSync(config, JSON.stringify({ lake: lake.catalog, tables: KEYED, sinks: named, ...settings }));
  return startLakewake(['run', '--config', config, ...flags]);
}
