import { startKafka } from '../test/services/kafka.js';
import { startPostgres } from '../test/services/postgres.js';
import { setCleanupHook } from '../test/support/cleanup.js';
import { TestLake } from '../test/support/lake.js';

export const ORDERS_COLUMNS =
  'id BIGINT, customer TEXT, region TEXT, amount DECIMAL(12, 2), qty INT, ordered_at TIMESTAMP, note TEXT';

/** The orders with ids from `first` up to, and not including, `end`. */
export function orders(first: number, end: number) {
  return `SELECT i AS id, 'customer ' || i % 1000 AS customer, ['europe', 'asia', 'americas'][i % 3 + 1] AS region,
      (i % 10000 / 100)::DECIMAL(12, 2) AS amount, (i % 9)::INT AS qty,
      TIMESTAMP '2024-01-01' + to_microseconds(i * 1234567) AS ordered_at, md5(i::TEXT) || left(md5((-i)::TEXT), 8) AS note
    FROM range(${first}, ${end}) r(i)`;
}

/** A lake on Postgres with a table `orders` of this many rows. */
export async function lakeWithOrders(rows = 0) {
  const lake = await TestLake.create('postgres');
  await lake.run(`CREATE TABLE orders (${ORDERS_COLUMNS})`, `INSERT INTO orders ${orders(0, rows)}`);
  return lake;
}

/** What all scenarios share. */
export interface Stage {
  brokers: string;
  /** The full size, or the small one that only shows that the benchmark works. */
  size(full: number, small: number): number;
}

/** Starts Postgres, as durable as it ships, and a Kafka broker. */
export async function setStage(isSmall: boolean): Promise<Stage> {
  const [postgres, kafka] = await Promise.all([
    startPostgres({ fsync: 'on', full_page_writes: 'on', max_wal_size: '8GB' }),
    startKafka({ isFast: !isSmall }),
  ]);
  process.env.LAKEWAKE_TEST_POSTGRES_URL = postgres.url;
  return { brokers: kafka.brokers, size: (full, small) => (isSmall ? small : full) };
}

/** Runs `work`, then closes the lakes, sinks and processes that it opened. */
export async function tidily(work: () => Promise<void>) {
  const closers: (() => unknown)[] = [];
  setCleanupHook((close) => closers.unshift(close));
  try {
    await work();
  } finally {
    for (const close of closers) await close();
  }
}
