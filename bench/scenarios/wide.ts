// Rows that are large, or have many columns, through the built command with little memory.
import assert from 'node:assert';
import { createHash } from 'node:crypto';
import { TestLake } from '../../test/support/lake.js';
import { readRecords } from '../peers/topic.js';
import { report } from '../report.js';
import { newSink, type BenchSink, type SinkKind } from '../sinks.js';
import type { Stage } from '../stage.js';
import { runOnce } from './footprint.js';

const LIMIT_MB = 512;
const UPDATE = 'UPDATE wide SET qty = qty + 1';

type Row = Record<string, string | number>;

const md5 = (text: string) => createHash('md5').update(text).digest('hex');

/** Gives the digest of each row that a topic's events leave. Each `before` must be the row as the earlier ones have it. */
function consumer({ settings }: BenchSink, { brokers }: Stage) {
  const digests = new Map<unknown, string>();
  const digestOf = (row: Row | null) => (row ? md5(Object.values(row).join('|')) : undefined);
  let [events, offset] = [0, 0];
  return async () => {
    for await (const record of await readRecords(brokers, `${settings.topic_prefix as string}.main.wide`, offset)) {
      const { before, after } = JSON.parse(record.slice(record.indexOf(' '))) as { before: Row | null; after: Row };
      assert.equal(digestOf(before), digests.get(after.id));
      digests.set(after.id, digestOf(after)!);
      [events, offset] = [events + 1, parseInt(record) + 1];
    }
    return { digests: [...digests.values()].sort().map((digest) => ({ digest })), events };
  };
}

/** A table `wide` of `id`, `qty` and these columns, which all three sinks print alike, and a sink that follows it. */
async function wideTable(stage: Stage, kind: SinkKind, cells: string[]) {
  const [lake, sink] = [await TestLake.create('postgres'), await newSink(stage, kind)];
  const names = ['id', 'qty', ...cells.map((_, index) => `c${index}`)];
  const rows = (first: number, end: number) =>
    `SELECT i AS id, 0 AS qty, ${cells.map((cell, index) => `${cell} AS c${index}`).join(', ')} FROM range(${first}, ${end}) r(i)`;
  // Postgres takes at most 100 arguments in a call.
  const digests = `SELECT md5(array_to_string(ARRAY[${names.map((name) => `${name}::TEXT`).join(', ')}], '|')) AS digest FROM wide ORDER BY 1`;
  await lake.run(`CREATE TABLE wide AS ${rows(0, 0)}`);
  await runOnce(lake, sink, `${LIMIT_MB}MB`);
  const consume = consumer(sink, stage);
  let events = 0;

  async function deliver(work: string, commits: string[]) {
    for (const commit of commits) events += (await lake.connection.run(commit)).rowsChanged;
    const { took, peakMb, log } = await runOnce(lake, sink, `${LIMIT_MB}MB`);
    const arrived = sink.read ? { digests: await sink.read(digests), events } : await consume();
    assert.deepEqual(arrived, { digests: await lake.rows(digests), events });
    const note = log.includes('OUT_OF_MEMORY') ? ', after backing off' : '';
    report(`${work}, ${kind}`, `${peakMb.toFixed(0)} MB, ${took.toFixed(1)} s${note}`, {
      other: `\`memory_limit: ${LIMIT_MB}MB\``,
      ratio: peakMb / LIMIT_MB,
    });
  }
  return { deliver, insert: (first: number, end: number) => `INSERT INTO wide ${rows(first, end)}` };
}

/** Rows of 250 kB, of text that does not compress. */
export async function largeValues(stage: Stage, kind: SinkKind) {
  const [rows, commits] = [stage.size(400, 12), stage.size(10, 2)];
  const text = `array_to_string(list_transform(range(7813), lambda j: md5(concat(i, '-', j))), '')`;
  const { deliver, insert } = await wideTable(stage, kind, [text]);
  const backlog = (commit: (index: number) => string) => Array.from({ length: commits }, (_, index) => commit(index));
  await deliver(`${rows} inserts of 250 kB`, [insert(0, rows)]);
  await deliver(`${rows} updates of 250 kB`, [UPDATE]);
  await deliver(
    `${commits} commits of such updates`,
    backlog(() => UPDATE),
  );
  await deliver(
    `${commits} commits of such inserts`,
    backlog((index) => insert(rows * (index + 1), rows * (index + 2))),
  );
  await deliver(`${rows} updates among those`, [`${UPDATE} WHERE id % ${commits + 1} = 0`]);
}

export async function manyColumns(stage: Stage, kind: SinkKind) {
  const rows = stage.size(50_000, 100);
  const cells = Array.from({ length: 798 }, (_, index) => {
    const random = `hash(i, ${index})`;
    return [
      `(${random} % 1000000)::INT`,
      `(${random} % 1000000 + 0.5)::DOUBLE`,
      `(${random} >> 12)::BIGINT`,
      `concat('v', ${random} % 10000)`,
    ][index % 4];
  });
  const { deliver, insert } = await wideTable(stage, kind, cells);
  await deliver(`${rows.toLocaleString('en')} inserts of 800 columns`, [insert(0, rows)]);
  await deliver(`${rows.toLocaleString('en')} updates of 800 columns`, [UPDATE]);
}
