import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { zipSync } from 'fflate';
import { afterEach, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { Engine } from '../../src/engine/engine.js';
import { loadExtensions } from '../../src/engine/extensions.js';
import { literal } from '../../src/engine/sql.js';
import { silentLogger } from '../../src/util/logger.js';

const FILE = 'httpfs.duckdb_extension';
const PLATFORM_TAGS = ['manylinux2014_x86_64', 'manylinux2014_aarch64', 'macosx_11_0_arm64', 'macosx_11_0_x86_64'];
let signed: Buffer;
let version: string;

beforeAll(async () => {
  const engine = await Engine.open();
  await engine.load('httpfs');
  const [row] = await engine.withSession((session) =>
    session.rows<{ path: string; version: string }>(
      `SELECT install_path AS path, version() AS version FROM duckdb_extensions() WHERE extension_name = 'httpfs'`,
    ),
  );
  await engine.close();
  signed = readFileSync(row.path);
  version = row.version;
});
afterEach(() => vi.unstubAllEnvs());

function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'lakewake-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

async function serve(handler: RequestListener) {
  const requests: string[] = [];
  const server = createServer((request, response) => {
    requests.push(request.url!);
    handler(request, response);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { host: `127.0.0.1:${(server.address() as AddressInfo).port}`, requests };
}

const brokenRepository = () => serve((_, response) => response.writeHead(404).end());

async function packageIndex({ bytes = signed, hash = '', login = '' } = {}) {
  const wheel = zipSync({ [`duckdb_extension_httpfs/extensions/${version}/${FILE}`]: bytes }, { level: 0 });
  const sha256 = hash || createHash('sha256').update(wheel).digest('hex');
  const links = ['1.0.0', version.slice(1)].flatMap((release) =>
    PLATFORM_TAGS.map(
      (tag) => `<a href="../../files/duckdb_extension_httpfs-${release}-py3-none-${tag}.whl#sha256=${sha256}">`,
    ),
  );
  const index = await serve((request, response) => {
    if (login && request.headers.authorization !== `Basic ${btoa(login)}`) response.writeHead(401).end();
    else if (request.url === '/simple/duckdb-extension-httpfs/') response.end(links.join('\n'));
    else if (request.url!.includes(`-${version.slice(1)}-`)) response.end(wheel);
    else response.writeHead(404).end();
  });
  vi.stubEnv('PIP_INDEX_URL', `http://${login && `${login}@`}${index.host}/simple`);
  return index;
}

/** Loads httpfs on a machine whose extensions are in `home`, and whose DuckDB repository is always a mock. */
async function load(source: string, { home = scratch(), fallBack = false, repository = '', log = silentLogger } = {}) {
  vi.stubEnv('LAKEWAKE_EXTENSIONS', source);
  const host = repository || (await brokenRepository()).host;
  const engine = await Engine.open();
  try {
    const session = await engine.connect();
    await session.run(`SET extension_directory = ${literal(home)}; SET custom_extension_repository = 'http://${host}'`);
    const installed = await loadExtensions(session, ['httpfs'], { log, fallBack });
    expect(
      await session.count(`SELECT count(*) FROM duckdb_extensions() WHERE extension_name = 'httpfs' AND loaded`),
    ).toBe(1);
    return installed.get('httpfs');
  } finally {
    await engine.close();
  }
}

function folderWith(bytes: Buffer) {
  const folder = scratch();
  writeFileSync(join(folder, FILE), bytes);
  return folder;
}

test('installs from a folder, reuses what is installed, and replaces it once damaged', async () => {
  const [folder, home] = [folderWith(signed), scratch()];
  expect(await load(folder, { home })).toBe(folder);
  expect(await load(scratch(), { home })).toBeUndefined();
  const installed = readdirSync(home, { recursive: true, encoding: 'utf8' }).find((path) => path.endsWith(FILE))!;
  rmSync(join(home, installed));
  writeFileSync(join(home, installed), signed.subarray(0, 1000));
  expect(await load(folder, { home })).toBe(folder);
});

test('names the file that a folder lacks', async () => {
  await expect(load(scratch())).rejects.toMatchObject({
    code: 'EXTENSION_MISSING',
    message: expect.stringContaining(FILE),
  });
});

test('several installers at once all succeed', async () => {
  const [folder, home] = [folderWith(signed), scratch()];
  expect(await Promise.all([1, 2, 3, 4].map(() => load(folder, { home })))).toContain(folder);
});

test("installs from DuckDB's repository by default", async () => {
  const repository = await serve((_, response) => response.end(gzipSync(signed, { level: 0 })));
  expect(await load('', { repository: repository.host })).toBe('duckdb');
  expect(repository.requests.join()).toContain(`/${version}/`);
});

test("installs from a package index with the index's credentials", async () => {
  await packageIndex({ login: 'reader:hunter22' });
  expect(await load('pypi')).toBe('pypi');
});

test('refuses a wheel with another hash', async () => {
  await packageIndex({ hash: '0'.repeat(64) });
  await expect(load('pypi')).rejects.toThrow(/hash/);
});

test("refuses a file without DuckDB's signature, and installs nothing", async () => {
  const altered = Buffer.from(signed);
  altered[100_000] ^= 1;
  await packageIndex({ bytes: altered });
  const home = scratch();
  await expect(load('pypi', { home })).rejects.toThrow(/signature/);
  expect(readdirSync(home, { recursive: true }).join()).not.toContain(FILE);
});

test('goes on to the index only when asked to and no source is chosen', async () => {
  const index = await packageIndex();
  await expect(load('')).rejects.toMatchObject({ remedy: expect.stringContaining('lakewake extensions') });
  await expect(load('duckdb', { fallBack: true })).rejects.toMatchObject({ code: 'EXTENSION_MISSING' });
  expect(index.requests).toEqual([]);

  const warn = vi.fn();
  expect(await load('', { fallBack: true, log: { ...silentLogger, warn } })).toBe('pypi');
  expect(warn).toHaveBeenCalledWith(expect.anything(), expect.stringContaining('PyPI'));
});
