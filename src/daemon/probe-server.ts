import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { LakewakeError, messageOf } from '../errors/error.js';

export interface Answer {
  status: number;
  body: string;
  /** Plain text unless given. */
  type?: string;
}

export type Routes = Record<string, () => Answer | Promise<Answer>>;

export interface ProbeServer {
  /** As `host:port`, with the port that was really taken. */
  address: string;
  close(): Promise<void>;
}

async function answer(routes: Routes, { method, url = '' }: IncomingMessage): Promise<Answer> {
  const [path = ''] = url.split('?');
  const route = Object.hasOwn(routes, path) ? routes[path] : undefined;
  if (!route) return { status: 404, body: `Not found. Try ${Object.keys(routes).join(', ')}.\n` };
  if (method !== 'GET' && method !== 'HEAD') return { status: 405, body: 'Only GET and HEAD are served.\n' };
  try {
    return await route();
  } catch {
    return { status: 500, body: 'Failed.\n' };
  }
}

/** Serves a few read-only routes. It never repeats anything from a request. */
export async function startProbeServer(
  { host, port }: { host: string; port: number },
  routes: Routes,
): Promise<ProbeServer> {
  const server = createServer({ requestTimeout: 10_000, headersTimeout: 10_000 }, (request, response) => {
    void answer(routes, request).then(({ status, body, type = 'text/plain; charset=utf-8' }) => {
      const headers = { 'content-type': type, 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' };
      response.writeHead(status, { ...headers, allow: 'GET, HEAD' }).end(body);
    });
  });
  try {
    await once(server.listen(port, host), 'listening');
  } catch (error) {
    throw new LakewakeError('LISTEN_FAILED', `lakewake cannot listen on ${host}:${port}: ${messageOf(error)}`);
  }
  // Running out of descriptors fails an accept, and must not end the deliveries.
  server.on('error', () => undefined);
  const bound = server.address() as AddressInfo;
  return {
    address: `${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`,
    async close() {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
  };
}
