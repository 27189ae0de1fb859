import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, expect, test, vi } from 'vitest';
import { Engine } from '../../src/engine/engine.js';
import { makeCertificates } from '../kafka/certificates.js';
import { closeAfterTest } from '../support/cleanup.js';
import { scratchFolder } from '../support/lake.js';

afterEach(() => void vi.unstubAllEnvs());

test('a slow download outlasts the time-out, and a certificate is checked', async () => {
  const folder = scratchFolder();
  await makeCertificates(folder, 'authority', ['store']);
  const pem = readFileSync(join(folder, 'store.pem'));
  const server = createServer({ key: pem, cert: pem }, async ({ method }, response) => {
    response.writeHead(200, { 'content-length': 8 });
    for (let sent = 0; method === 'GET' && sent < 8; sent++) await sleep(180).then(() => response.write('x'));
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  closeAfterTest(() => server.close());
  const read = async (host: string, authorities: string) => {
    for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) vi.stubEnv(name, '');
    vi.stubEnv('SSL_CERT_FILE', authorities);
    const engine = await Engine.open({ timeoutMs: 1000 });
    closeAfterTest(() => engine.close());
    await engine.load('httpfs');
    const url = `https://${host}:${(server.address() as AddressInfo).port}/file`;
    return engine.withSession((session) =>
      session.rows(`SET http_retries = 0; SELECT content::text AS text FROM read_blob('${url}')`),
    );
  };
  const ours = join(folder, 'authority.crt');
  expect(await read('127.0.0.1', ours)).toEqual([{ text: 'xxxxxxxx' }]);
  await expect(read('127.0.0.1', '')).rejects.toThrow(/SSL server verification failed/);
  await expect(read('localhost', ours)).rejects.toThrow(/SSL server (?:hostname )?verification failed/);
});
