import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { query, startPostgres } from '../services/postgres.js';
import { syncOnce } from '../support/follow.js';
import { scratchFolder, withDuckdbFile } from '../support/lake.js';
import { duckdbTarget } from '../support/targets.js';

test('of several catalog hosts the primary is read, and a standby that lags is waited for', async () => {
  const [primary, standby] = await Promise.all([startPostgres(), startPostgres()]);
  onTestFinished(async () => void (await Promise.all([primary.close(), standby.close()])));
  const attach = `ATTACH 'ducklake:postgres:${primary.url}' AS lake (DATA_PATH '${scratchFolder()}/')`;
  const write = (sql: string) =>
    withDuckdbFile(':memory:', (db) => db.run(`LOAD ducklake; LOAD postgres_scanner; ${attach}; ${sql}`), 'READ_WRITE');
  await write('CREATE TABLE lake.t AS SELECT 1 AS id');

  // A copy of the primary that is told of no primary stays behind for ever.
  await Promise.all([primary.stop(), standby.stop()]);
  const settingsFile = join(standby.dataFolder, 'postgresql.conf');
  const settings = readFileSync(settingsFile);
  execFileSync('find', [standby.dataFolder, '-mindepth', '1', '-delete']);
  execFileSync('cp', ['-a', `${primary.dataFolder}/.`, standby.dataFolder]);
  writeFileSync(settingsFile, settings);
  writeFileSync(join(standby.dataFolder, 'standby.signal'), '');
  await Promise.all([primary.start(), standby.start()]);

  const hosts = [standby, primary].map(({ url }) => new URL(url).host);
  const lake = { catalog: `postgres:postgres://postgres@${hosts.join()}/postgres` };
  const { driver } = duckdbTarget();
  await write('INSERT INTO lake.t VALUES (2)');
  expect((await syncOnce(lake, driver)).position?.snapshotId).toBe(2);
  await primary.stop();
  await expect(syncOnce(lake, driver)).rejects.toMatchObject({
    code: 'CATALOG_UNAVAILABLE',
    message: expect.stringContaining('standby'),
  });
  // Once it is promoted, the snapshot is really lost.
  await query(standby.url, 'SELECT pg_promote()');
  await expect(syncOnce(lake, driver)).rejects.toMatchObject({ code: 'LAKE_REWOUND' });
});
