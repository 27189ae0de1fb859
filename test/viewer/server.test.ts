import { request } from 'node:http';
import { expect, test } from 'vitest';
import { settingsFile } from '../read/stage.js';
import { lakewake, paste, startLakewake } from '../support/cli.js';
import { scratchFolder, TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';

test('the server stays on loopback, checks the host, takes no SQL, and shows only what the settings select', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run(
    `BEGIN; CREATE TABLE t AS SELECT 1 AS id, 'hidden' AS pin; CREATE TABLE private AS SELECT 'hidden' AS id; COMMIT`,
  );
  const config = settingsFile(lake, { tables: [{ match: 't', exclude_columns: 'pin' }] });
  const ui = startLakewake(['ui', '--port', '0', '--key', 'id', '--allow-host', 'lake.example'], { cwd: lake.folder });
  const [, port] = await until(() => /http:\/\/127\.0\.0\.1:(\d+)\//.exec(ui.stdout), 'the page');
  const get = (path: string, headers = {}, method = 'GET') =>
    new Promise<{ status?: number; body: string; policy?: unknown }>((resolve, reject) => {
      request({ host: '127.0.0.1', port, path, headers, method }, async (response) => {
        const body = (await response.toArray()).join('');
        resolve({ status: response.statusCode, body, policy: response.headers['content-security-policy'] });
      })
        .on('error', reject)
        .end();
    });
  const history = (table: string, cells: object) =>
    get(`/api/history?${new URLSearchParams({ id: '1', schema: 'main', table, cells: JSON.stringify(cells) })}`);

  expect(await get('/')).toMatchObject({ status: 200, policy: expect.stringContaining("default-src 'none'") });
  for (const host of [`localhost:${port}`, '[::1]:1', 'lake.example'])
    expect((await get('/api/lake', { host })).status, host).toBe(200);
  for (const host of ['other.example', '127.0.0.1.other.example', 'localhost@other.example', '192.0.2.1']) {
    expect((await get('/api/lake', { host })).status, host).toBe(403);
  }
  expect((await get('/api/lake', { 'sec-fetch-site': 'cross-site' })).status).toBe(403);
  expect((await get('/api/lake', {}, 'POST')).status).toBe(405);
  for (const path of ['/../package.json', '/%2e%2e/package.json', '/api/constructor'])
    expect((await get(path)).status, path).toBe(404);
  for (const query of ['id=1%20OR%201&part=0', "id=1&part=0&op=c'", 'id=1&part=0&page=-1']) {
    expect((await get(`/api/rows?${query}`)).status, query).toBe(400);
  }
  expect(await get('/api/commit?id=9')).toMatchObject({
    status: 404,
    body: expect.stringContaining('retained snapshots are 0 to 1'),
  });

  const replies = [
    await get('/api/commit?id=1'),
    await get('/api/rows?id=1&part=0'),
    await history('t', { id: '1' }),
    await history('t', { id: "' OR ''='" }),
    await history('t', { pin: '1' }),
    await history('private', { id: '1' }),
  ];
  expect(replies.map(({ status }) => status)).toEqual([200, 200, 200, 200, 400, 404]);
  expect(replies.slice(2, 4).map(({ body }) => JSON.parse(body).changes.length)).toEqual([1, 0]);
  expect(JSON.stringify(replies)).not.toMatch(/hidden|private/);

  const { undo_command } = JSON.parse(replies[0].body);
  expect(undo_command).toContain(`undo 1 --config ${config} --key id --lake-id `);
  expect(await paste(undo_command, { cwd: scratchFolder() })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`-- Made for the lake ${lake.catalog}`),
  });

  expect(await lakewake(['ui', '--config', config, '--port', port])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('cannot listen'),
  });
  expect(await ui.kill()).toMatchObject({ code: 0 });
});
