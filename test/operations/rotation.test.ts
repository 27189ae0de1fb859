import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findSettings } from '../../src/config/find.js';
import { rotatingDriver } from '../../src/config/rotating-driver.js';
import { run } from '../../src/daemon/run.js';
import { LakewakeError } from '../../src/errors/error.js';
import { redact } from '../../src/errors/secrets.js';
import type { MirrorDriver } from '../../src/sinks/sink.js';
import { currentLake } from '../../src/source/settings.js';
import { query, startPostgres } from '../services/postgres.js';
import { scratchFolder, withDuckdbFile } from '../support/lake.js';
import { until } from '../support/wait.js';

function settingsWith(files: Record<string, string>, settings: object) {
  const folder = scratchFolder();
  const write = (name: string, text: string) => writeFileSync(join(folder, name), text);
  for (const [name, text] of Object.entries({ ...files, 'lakewake.yaml': JSON.stringify(settings) })) write(name, text);
  return { folder, write, settings: findSettings({}, {}, folder) };
}

test('the catalog, the offsets and a sink log in again with a rotated password', async () => {
  const server = await startPostgres();
  onTestFinished(() => server.close());
  const rules = join(server.dataFolder, 'pg_hba.conf');
  writeFileSync(rules, `host all service 127.0.0.1/32 scram-sha-256\n${readFileSync(rules, 'utf8')}`);
  await query(server.url, `CREATE ROLE service SUPERUSER LOGIN PASSWORD 'first-pa55'; SELECT pg_reload_conf()`);
  const app = await server.createDatabase();
  const attach = `ATTACH 'ducklake:postgres:${server.url}' AS lake (DATA_PATH '${scratchFolder()}/')`;
  const commit = (sql: string) =>
    withDuckdbFile(':memory:', (db) => db.run(`LOAD ducklake; LOAD postgres_scanner; ${attach}; ${sql}`), 'READ_WRITE');
  await commit('CREATE TABLE lake.t AS SELECT 1 AS id');
  const login = (url: string, password: string) => url.replace('postgres@', `service:${password}@`);
  const { settings, write } = settingsWith(
    { password: 'first-pa55' },
    {
      lake: `postgres:${login(server.url, '${file:password}')}`,
      sinks: { app: { type: 'postgres', url: login(app, '${file:password}') } },
    },
  );
  const stop = new AbortController();
  const running = run(settings, { signal: stop.signal });
  const reached = (snapshot: number) =>
    until(async () => {
      const rows = await query(server.url, 'SELECT snapshot_id FROM lakewake_offsets').catch(() => []);
      return Number(rows[0]?.snapshot_id) === snapshot;
    }, `snapshot ${snapshot}`);
  await reached(1);

  await query(server.url, `ALTER ROLE service PASSWORD 'second-pa55'`);
  await expect(query(login(app, 'first-pa55'), 'SELECT')).rejects.toThrow(/authentication failed/);
  write('password', 'second-pa55\n');
  const cut = await query(
    server.url,
    `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'service'`,
  );
  expect(cut.length).toBeGreaterThanOrEqual(3);
  await commit('INSERT INTO lake.t VALUES (2)');
  await reached(2);
  stop.abort();
  await running;
  expect(await query(app, 'SELECT id FROM t ORDER BY id')).toEqual([{ id: 1 }, { id: 2 }]);
});

test('only credentials are taken up, and only from a whole file', () => {
  const { folder, settings, write } = settingsWith(
    { catalog: 'host=a password=first&1' },
    { lake: 'postgres:${file:catalog}' },
  );
  const catalog = () => currentLake(settings.lake).catalog;
  write('lakewake.yaml', 'half: [');
  write('catalog', 'host=a password=second&22');
  expect(catalog()).toBe('postgres:host=a password=second&22');
  for (const spoil of [
    () => write('catalog', ''),
    () => rmSync(join(folder, 'catalog')),
    () => write('catalog', 'host=elsewhere password=third'),
  ]) {
    spoil();
    expect(catalog()).toBe('postgres:host=a password=second&22');
  }
});

test('a rotated secret is hidden like the first', () => {
  const secrets = [{ type: 's3', key_id: 'id', secret: '${file:secret}' }];
  const { settings, write } = settingsWith({ secret: 'first-s3cr3t' }, { lake: { catalog: 'a.ducklake', secrets } });
  write('secret', 'second-s3cr3t');
  expect(currentLake(settings.lake).secrets).toMatchObject([{ secret: 'second-s3cr3t' }]);
  expect(redact('first-s3cr3t second-s3cr3t')).toBe('*** ***');
});

test("a broker's refusal is final, unless the credentials have changed since the sink was opened", async () => {
  const refuse = () => Promise.reject(new LakewakeError('KAFKA_AUTHENTICATION', 'Refused.'));
  let driver = { kind: 'mirror', open: async () => ({ apply: refuse }) } as unknown as MirrorDriver;
  const sink = await rotatingDriver(() => driver).open({} as never);
  await expect(sink.apply({} as never)).rejects.toMatchObject({ policy: 'stop' });
  driver = { ...driver };
  await expect(sink.apply({} as never)).rejects.toMatchObject({ policy: 'retry' });
});
