import { median, seconds } from '../measure.js';
import { timeDebeziumInserts } from '../peers/debezium.js';
import { timeKafkajsSend } from '../peers/kafkajs-send.js';
import { timeBinaryCopy, timeCreateTableAs, timeDuckdbUpdate, timePostgresUpdate } from '../peers/plain-sql.js';
import { perSecond, report } from '../report.js';
import { newSink, open, type SinkKind } from '../sinks.js';
import { lakeWithOrders, orders, type Stage } from '../stage.js';

const UPDATED = 'id % 2 = 0';
const UPDATE = `UPDATE orders SET qty = qty + 1 WHERE ${UPDATED}`;

/** One commit of inserts and one that updates every other row, beside the fastest way to load the same rows. */
export async function bulk(stage: Stage, kind: SinkKind) {
  const rows = stage.size(2_000_000, 4000);
  const lake = await lakeWithOrders();
  const empty = await lake.head();
  await lake.run(`INSERT INTO orders ${orders(0, rows)}`);
  const inserted = await lake.head();
  const limit = {
    DuckDB: { name: 'CREATE TABLE AS', time: () => timeCreateTableAs(lake) },
    Postgres: { name: 'binary COPY, then the key', time: () => timeBinaryCopy(lake) },
    Kafka: { name: 'kafkajs `send`', time: () => timeKafkajsSend(stage.brokers, rows) },
  }[kind];

  const times = { limit: [] as number[], copy: [] as number[], inserts: [] as number[], updates: [] as number[] };
  const followers = [];
  for (let round = 0; round < (kind === 'Kafka' ? 1 : stage.size(3, 1)); round++) {
    times.limit.push(await limit.time());
    const [copied, followed] = [await newSink(stage, kind), await newSink(stage, kind)];
    const copying = await open(lake, copied);
    times.copy.push(await seconds(() => copying.sync()));
    await copying.close();
    await copied.assertArrived(lake, rows);
    const following = await open(lake, followed);
    await following.sync({ until: empty });
    times.inserts.push(await seconds(() => following.sync({ until: inserted })));
    followers.push({ following, followed });
  }
  await lake.run(UPDATE);
  const inDuckdb = [];
  for (const { following, followed } of followers) {
    if (kind === 'DuckDB') inDuckdb.push(await timeDuckdbUpdate(lake, inserted, UPDATED));
    times.updates.push(await seconds(() => following.sync()));
    await following.close();
    await followed.assertArrived(lake, rows * 1.5);
  }

  const [limitTime, copy, inserts, updates] = Object.values(times).map(median);
  const versus = (name: string, other: number, own: number) => ({
    other: `${name}: ${perSecond(rows, other)}`,
    ratio: other / own,
  });
  report(`First copy, ${kind}`, perSecond(rows, copy), versus(limit.name, limitTime, copy));
  report(`Inserts, ${kind}`, perSecond(rows, inserts), versus(limit.name, limitTime, inserts));
  if (kind === 'Kafka') {
    const debezium = await timeDebeziumInserts(stage.brokers, rows);
    report(`Inserts, ${kind}`, perSecond(rows, inserts), versus('tuned Debezium', debezium, inserts));
    // Tuned Debezium compresses too.
    const sink = await newSink(stage, kind);
    const following = await open(lake, {
      ...sink,
      settings: { ...sink.settings, compression: 'lz4' } as typeof sink.settings,
    });
    await following.sync({ until: empty });
    const packed = await seconds(() => following.sync({ until: inserted }));
    await sink.assertArrived(lake, rows);
    report(`Inserts, ${kind} with lz4`, perSecond(rows, packed), versus('tuned Debezium', debezium, packed));
  }
  report(`Updates, ${kind}`, perSecond(rows / 2, updates), versus('its inserts', inserts, updates * 2));
  if (kind === 'Kafka') return;
  const [name, plain] =
    kind === 'DuckDB'
      ? ["DuckDB's own DELETE, INSERT and checkpoint", median(inDuckdb)]
      : [
          'the same UPDATE in Postgres itself',
          await timePostgresUpdate(followers[0].followed.settings.url as string, UPDATE),
        ];
  const other = `${name}: ${perSecond(rows / 2, plain)}`;
  report(`Updates, ${kind}`, perSecond(rows / 2, updates), { other, ratio: plain / updates });
}
