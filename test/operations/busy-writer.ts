import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TestLake } from '../support/lake.js';

export const BUSY_TABLES = [
  'CREATE TABLE orders (id BIGINT, version INTEGER, note VARCHAR)',
  `INSERT INTO orders SELECT range, 0, 'first' FROM range(2000)`,
  'CREATE TABLE clicks (page VARCHAR)',
];

/** The runbook's expiry job for a Postgres catalog, keeping no more than the sinks need. */
export function expiryJob() {
  const blocks = [...readFileSync('docs/runbook.md', 'utf8').matchAll(/```sql\n([^`]*)```/g)].map(([, sql]) => sql);
  const job = blocks.find((sql) => sql.includes('ducklake_expire_snapshots'))!.replace('7 DAYS', '0 SECONDS');
  const forFiles = blocks.find((sql) => sql.includes('read_json'))!;
  return { job, forFiles: forFiles + job.slice(job.indexOf('\n')) };
}

/** Small changes are inlined and large ones make files. The tables keep about the same size. */
function commit(round: number) {
  const newest = 2000 + round * 50;
  return [
    `INSERT INTO orders SELECT range, 0, 'bulk' FROM range(${newest}, ${newest + 250})`,
    `UPDATE orders SET version = version + 1 WHERE id % 500 = ${round % 500}`,
    `BEGIN; INSERT INTO orders VALUES (${-round}, 0, 'small'); INSERT INTO clicks VALUES ('a'), ('a'), ('${round}'); COMMIT`,
    `UPDATE orders SET version = version + 1, note = 'round ${round}' WHERE id % 23 = ${round % 23}`,
    `BEGIN; DELETE FROM orders WHERE id BETWEEN ${50 - round} AND ${newest - 2000};
     DELETE FROM clicks WHERE hash(page) % 3 = ${round % 3}; COMMIT`,
  ][round % 5];
}

/** Commits to a lake with a Postgres catalog, maintains it and expires what no sink needs. Any failure ends it. */
export function startBusyWriter(lake: TestLake, pauseMs: number) {
  const maintenance = [
    `CALL ducklake_flush_inlined_data('lake')`,
    `CALL ducklake_merge_adjacent_files('lake')`,
    `CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.05)`,
    `${expiryJob().job} CALL ducklake_cleanup_old_files('lake', cleanup_all => true)`,
  ];
  let rounds = 0;
  let stopping = false;
  const write = async () => {
    for (; !stopping; rounds++) {
      await lake.run(commit(rounds));
      if (rounds % 7 === 6) await lake.run(maintenance[Math.floor(rounds / 7) % maintenance.length]);
      await sleep(pauseMs);
    }
  };
  let writing: Promise<void>;
  let failure: unknown;
  const start = () => {
    stopping = false;
    writing = write().catch((error) => void (failure = error));
  };
  start();
  return {
    start,
    /** Throws if a commit has failed. */
    rounds() {
      if (failure) throw failure;
      return rounds;
    },
    async stop() {
      stopping = true;
      await writing;
    },
  };
}
