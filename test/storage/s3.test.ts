import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { pipelineOn } from '../operations/pipeline.js';
import { startS3, type S3Server } from '../services/s3.js';
import { lakewake, startLakewake } from '../support/cli.js';
import { closeAfterTest } from '../support/cleanup.js';
import { follow } from '../support/follow.js';
import { dumpMirror, TestLake } from '../support/lake.js';
import { duckdbTarget } from '../support/targets.js';
import { until } from '../support/wait.js';

let s3: S3Server;

beforeAll(async () => void (s3 = await startS3()));
afterAll(() => s3?.close());
afterEach(async () => {
  s3.relay.onRequest = undefined;
  await s3.start();
});

async function lakeOnS3(attach?: string) {
  const dataPath = `s3://${await s3.createBucket()}/lake/`;
  const lake = await TestLake.create('sqlite-wal', { dataPath, setUp: s3.createSecretSql, attach });
  await lake.run('CREATE TABLE t AS SELECT i AS id, i % 2 AS part, 0 AS v FROM range(100) r(i)');
  return lake;
}

/** Writes settings that mirror the lake into a file, and returns that file and the flags that name the settings. */
function configure(lake: TestLake, secret: object = s3.secret) {
  const [config, mirror] = [join(lake.folder, 'lakewake.yaml'), join(lake.folder, 'mirror.duckdb')];
  const sinks = { file: { type: 'duckdb', path: mirror } };
  writeFileSync(
    config,
    JSON.stringify({ lake: { catalog: lake.catalog, secrets: [secret] }, poll_interval: '50ms', sinks }),
  );
  return { mirror, flags: ['--config', config] };
}

test.for([undefined, 'ENCRYPTED'])('follows inserts, deletes, partitions and maintenance (%s)', async (attach) => {
  const lake = await lakeOnS3(attach);
  const target = duckdbTarget();
  const mirror = await follow(lake, target.driver, { lake: { secrets: [s3.secret] } });
  for (const change of [
    'UPDATE t SET v = 1 WHERE id < 40',
    'DELETE FROM t WHERE id BETWEEN 30 AND 59',
    'ALTER TABLE t SET PARTITIONED BY (part); INSERT INTO t SELECT i, i % 2, 2 FROM range(100, 200) r(i)',
    `DELETE FROM t WHERE id = 99; CALL ducklake_flush_inlined_data('lake'); CALL ducklake_rewrite_data_files('lake', delete_threshold => 0)`,
  ]) {
    await mirror.sync();
    await lake.run(change);
    await mirror.sync();
    await target.expectEqualTo(lake);
  }
  expect(mirror.logs.filter(({ level }) => level !== 'info')).toEqual([]);
});

test('a wrong secret is named as such, and never shown', async () => {
  const lake = await lakeOnS3();
  const secrets = { secret: 'wrong-s3cr3t', session_token: 'wrong-t0ken' };
  const { flags } = configure(lake, { ...s3.secret, ...secrets });
  const daemon = startLakewake(['run', ...flags]);
  const check = await lakewake(['check', ...flags]);
  await until(() => daemon.stderr.includes('STORAGE_'), 'the refusal');
  const { stderr } = await daemon.kill();
  expect(stderr).toMatch(/STORAGE_DENIED.*lake\.secrets|lake\.secrets.*STORAGE_DENIED/);
  expect(check).toMatchObject({ code: 1, stdout: expect.stringContaining('lake.secrets') });
  for (const secret of Object.values(secrets)) expect(stderr + check.stdout + check.stderr).not.toContain(secret);
});

test('an outage is retried until it passes, and nothing is lost', async () => {
  const lake = await lakeOnS3();
  const { mirror, flags } = configure(lake);
  expect(await lakewake(['run', '--once', ...flags])).toMatchObject({ code: 0 });
  await s3.stop();
  await lake.run('UPDATE t SET v = 1 WHERE id < 40');
  const daemon = startLakewake(['run', '--until', String(await lake.head()), ...flags]);
  await until(() => /"code":/.test(daemon.stderr), 'the outage to be reported');
  expect(daemon.stderr).toContain('STORAGE_UNAVAILABLE');
  await s3.start();
  expect(await daemon.exited).toMatchObject({ code: 0, stderr: expect.not.stringContaining(s3.secretKey) });
  expect(await dumpMirror(mirror)).toEqual(await lake.dump());
});

test('a file that is cleaned up between planning and reading is planned again', async () => {
  const lake = await lakeOnS3();
  const { mirror, flags } = configure(lake);
  expect(await lakewake(['run', '--once', ...flags])).toMatchObject({ code: 0 });
  await lake.run(...[100, 200].map((from) => `INSERT INTO t SELECT i, 0, 0 FROM range(${from}, ${from + 100}) r(i)`));
  let cleaning: Promise<unknown[]> | undefined;
  const cleanUp = async () => {
    await lake.run(`CALL ducklake_merge_adjacent_files('lake')`);
    return lake.rows(`CALL ducklake_cleanup_old_files('lake', cleanup_all => true)`);
  };
  s3.relay.onRequest = (chunk) => chunk.includes('.parquet') && (cleaning ??= cleanUp());
  const { code, stderr } = await lakewake(['run', '--once', ...flags]);
  expect(await cleaning).toHaveLength(3);
  expect(code, stderr).toBe(0);
  expect(await dumpMirror(mirror)).toEqual(await lake.dump());
});

test('deletion vectors are read there, also where the one that was replaced is gone', async () => {
  const lake = await lakeOnS3();
  const { mirror, flags } = configure(lake);
  await lake.run(`CALL lake.set_option('write_deletion_vectors', true)`);
  const deleting = (id: number) => `DELETE FROM t WHERE id < ${id}`;
  for (const steps of [[deleting(15)], [deleting(30)], ['BEGIN', deleting(45), deleting(60), 'COMMIT']]) {
    await lake.run(...steps);
    const { code, stderr } = await lakewake(['run', '--once', ...flags]);
    expect(code, stderr).toBe(0);
    expect(await dumpMirror(mirror)).toEqual(await lake.dump());
  }
});

test('a copy goes on across the rotation of its keys', async () => {
  const server = s3.spare ? s3 : await startS3('');
  if (server !== s3) closeAfterTest(() => server.close());
  const dataPath = `s3://${await server.createBucket()}/lake/`;
  const lake = await TestLake.create('sqlite-wal', { dataPath, setUp: server.createSecretSql });
  await lake.run('CREATE TABLE t AS SELECT i AS id FROM range(100) r(i)', 'INSERT INTO t FROM range(100, 200)');
  const writeKeys = (id: string, secret: string) =>
    Object.entries({ id, secret }).forEach(([name, text]) => writeFileSync(join(lake.folder, name), `${text}\n`));
  writeKeys(server.keyId, server.secretKey);
  const secrets = [{ ...server.secret, key_id: '${file:id}', secret: '${file:secret}' }];
  const { start, dumpMirror } = pipelineOn(lake, { lake: { catalog: lake.catalog, secrets } });

  // The keys change while the first read of a file is under way. From then on the old one is unknown to the server.
  const { accessKey, secretKey } = server.spare!;
  let rotation: Promise<unknown> | undefined;
  let refused = 0;
  server.relay.onRequest = async (chunk) => {
    if (!rotation && !chunk.includes('GET ')) return;
    if (!rotation) writeKeys(accessKey, secretKey);
    await (rotation ??= daemon.logged(/^Took up rotated/));
    const at = chunk.indexOf(`Credential=${server.keyId}`);
    if (at >= 0) refused += chunk.write('X', at + 'Credential='.length);
  };
  const daemon = start('--once');
  const { code, stderr } = await daemon.exited;
  expect(refused).toBeGreaterThan(0);
  expect(code, stderr).toBe(0);
  expect(stderr).not.toMatch(new RegExp(`Retrying|${secretKey}|${server.secretKey}`));
  expect(await dumpMirror()).toEqual(await lake.dump());
});

test('a store that goes silent is given up on, and a download that stalls once is still exact', async () => {
  const lake = await lakeOnS3();
  const target = duckdbTarget();
  const open = () => follow(lake, target.driver, { lake: { secrets: [s3.secret], timeoutMs: 1000 } });
  let held = 0;
  s3.relay.onRequest = () => new Promise(() => held++);
  await expect((await open()).sync()).rejects.toMatchObject({ code: 'STORAGE_UNAVAILABLE' });
  expect(held).toBeGreaterThan(0);

  let stalled = false;
  s3.relay.onRequest = (chunk, { client, server }) => {
    if (stalled || !chunk.includes('GET ')) return;
    stalled = true;
    server.unpipe(client);
    server.once('data', (reply) => client.write(reply.subarray(0, -50))).resume();
  };
  await (await open()).sync();
  expect(stalled).toBe(true);
  await target.expectEqualTo(lake);
});

test('the small files of a backlog are fetched together, each in one request', async () => {
  const lake = await lakeOnS3('DATA_INLINING_ROW_LIMIT 0');
  const target = duckdbTarget();
  const mirror = await follow(lake, target.driver, { lake: { secrets: [s3.secret] } });
  await mirror.sync();
  for (let id = 100; id < 108; id++) await lake.run(`INSERT INTO t VALUES (${id}, 0, 0)`);
  await lake.run('DELETE FROM t WHERE id = 1');
  const requests: string[] = [];
  // No insert is answered until all have been asked for. The delete file comes before them.
  s3.relay.onRequest = async (chunk) => {
    requests.push(chunk.toString().split(' HTTP')[0]);
    if (requests.length > 1) await until(() => requests.length === 10, 'all requests', 20_000);
  };
  await mirror.sync();
  expect([requests.length, new Set(requests).size]).toEqual([10, 10]);
  await target.expectEqualTo(lake);
  const cached = 'SELECT count(*) FROM duckdb_external_file_cache()';
  expect(await mirror.follower.lake.session.count(cached)).toBe(0);
});
