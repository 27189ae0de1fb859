import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { lakewake, startLakewake } from '../support/cli.js';
import { TestLake } from '../support/lake.js';
import { scale } from '../support/scale.js';
import { until } from '../support/wait.js';
import { newDatabase, openClient } from './support/database.js';

const ACCOUNTS = 2000;
const TOTAL = 2 * ACCOUNTS * 100;

/** Moves amounts from a keyed table to one without a key: a few rows, which are inlined, or many. */
function transfer(round: number) {
  const chosen = round % 3 ? `= ${round % ACCOUNTS}` : `% 3 = ${round % 2}`;
  return `BEGIN; UPDATE checking SET amount = amount - 7 WHERE id ${chosen};
    UPDATE savings SET amount = amount + 7 WHERE account ${chosen}; COMMIT`;
}

test('through SIGKILLs, a reader never sees a wrong total, and the change log has each event once', async () => {
  const [lake, database] = await Promise.all([TestLake.create('postgres'), newDatabase()]);
  await lake.run(`BEGIN; CREATE TABLE checking AS SELECT i AS id, 100 AS amount FROM range(${ACCOUNTS}) r(i);
    CREATE TABLE savings AS SELECT id AS account, amount FROM checking; COMMIT`);
  const config = join(lake.folder, 'lakewake.yaml');
  const sinks = {
    app: { type: 'postgres', url: database.url },
    log: { type: 'postgres', url: database.url, mode: 'changelog' },
  };
  const tables = [{ match: '*.*', key: ['id'] }];
  writeFileSync(
    config,
    JSON.stringify({ lake: { catalog: lake.catalog }, offsets: 'none', poll_interval: '20ms', tables, sinks }),
  );

  const [reader, watcher] = [await openClient(database.url), await openClient(database.url)];
  const sums = `SELECT ((SELECT sum(amount) FROM checking) + (SELECT sum(amount) FROM savings))::int AS total, snapshot_id
    FROM _lakewake.offsets WHERE sink = 'app'`;
  const [totals, snapshotsSeen] = [new Set<number>(), new Set<string>()];
  let [isRunning, round] = [true, 0];
  const repeat = async (work: () => Promise<unknown>, pauseMs: number) => {
    for (; isRunning; await sleep(pauseMs)) await work();
  };
  const background = Promise.all([
    repeat(() => lake.run(transfer(round++)), 150),
    repeat(async () => {
      // Until the first copy appears, there is nothing to read.
      const result = await reader
        .query(sums)
        .catch((error) => (error.code === '42P01' && !totals.size ? undefined : Promise.reject(error)));
      if (!result) return;
      totals.add(result.rows[0]?.total);
      snapshotsSeen.add(result.rows[0]?.snapshot_id);
    }, 10),
  ]);
  background.catch(() => undefined);

  const writing = `SELECT FROM pg_locks l JOIN pg_stat_activity a USING (pid) JOIN pg_class c ON c.oid = l.relation
    WHERE datname = current_database() AND mode = 'RowExclusiveLock' AND backend_start > $1 AND relname ~ $2`;
  try {
    for (let kill = 0; kill < scale(5, 50); kill++) {
      const [{ now }] = (await watcher.query('SELECT now()')).rows;
      const seenBefore = snapshotsSeen.size;
      const daemon = startLakewake(['run', '--config', config]);
      // The first dies during the first copy. Every other one commits first, and all die with a transaction open.
      if (kill % 2) await until(() => snapshotsSeen.size > seenBefore, 'a commit');
      const table = ['changelog|first_copies', 'checking', 'savings', 'changelog'][kill && 1 + (kill % 3)];
      while (daemon.child.exitCode === null && !(await watcher.query(writing, [now, table])).rowCount) await sleep(2);
      expect(await daemon.kill('SIGKILL')).toMatchObject({
        signal: 'SIGKILL',
        stderr: expect.not.stringMatching(/Reconciling/),
      });
    }
  } finally {
    isRunning = false;
    await background;
  }
  expect([...totals]).toEqual([TOTAL]);
  expect(snapshotsSeen.size).toBeGreaterThan(1);

  expect(await lakewake(['run', '--once', '--config', config])).toMatchObject({ code: 0 });
  for (const table of ['checking', 'savings']) {
    const rows = `SELECT * FROM ${table} ORDER BY 1`;
    expect(await database.rows(rows)).toEqual(await lake.rows(rows));
    // Every image that was logged is later removed, but for the rows that are there now.
    expect(
      await database.rows(
        `SELECT image FROM (SELECT after, 1 FROM _lakewake.changelog WHERE table_name = $1
           UNION ALL SELECT before, -1 FROM _lakewake.changelog WHERE table_name = $1
           UNION ALL SELECT to_jsonb(t), -1 FROM ${table} t) images(image, sign)
         WHERE image IS NOT NULL GROUP BY image HAVING sum(sign) <> 0`,
        [table],
      ),
    ).toEqual([]);
  }
});
