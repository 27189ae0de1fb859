import { once } from 'node:events';
import { readdir, readFile } from 'node:fs/promises';
import { createServer, type IncomingMessage } from 'node:http';
import { isIP, type AddressInfo } from 'node:net';
import { extname, join } from 'node:path';
import type { Settings } from '../config/settings.js';
import { explain, LakewakeError, messageOf } from '../errors/error.js';
import { redact } from '../errors/secrets.js';
import type { Logger } from '../util/logger.js';
import { packageRoot } from '../util/version.js';
import { ViewerApi, type UndoCommand } from './api.js';

export interface ViewerOptions {
  /** The default is loopback, on the usual port or else a free one. */
  listen?: { host: string; port: number };
  /** Names by which the page may be reached, besides `localhost` and IP addresses. */
  allowedHosts?: string[];
  /** Without it the page offers none. */
  undoCommand?: UndoCommand;
  log: Logger;
}

export interface Viewer {
  url: string;
  close(): Promise<void>;
}

interface Reply {
  status: number;
  type: string;
  body: string | Buffer;
}

const USUAL_PORT = 9465;
const LOOPBACK = '127.0.0.1';

const TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.svg': 'image/svg+xml',
};

const HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-store',
};

function refusal(status: number, text: string): Reply {
  return { status, type: 'text/plain; charset=utf-8', body: `${text}\n` };
}

function json(status: number, value: unknown): Reply {
  return { status, type: 'application/json', body: JSON.stringify(value) };
}

/** They are read once, so that no request ever names a file. */
async function readAssets(): Promise<Map<string, Reply>> {
  const folder = join(packageRoot, 'assets', 'viewer');
  const assets = new Map<string, Reply>();
  for (const name of await readdir(folder)) {
    const type = TYPES[extname(name)];
    const path = name === 'index.html' ? '/' : `/${name}`;
    if (type) assets.set(path, { status: 200, type, body: await readFile(join(folder, name)) });
  }
  return assets;
}

function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIP(host) === 4 && host.startsWith('127.'));
}

/** A site that points its own name at this machine would otherwise read the lake through a visitor's browser. */
function knowsHost(header: string | undefined, listenHost: string, allowed: readonly string[]): boolean {
  const [, bracketed, plain] = /^(?:\[([\da-f:.]+)\]|([^:[\]]+))(?::\d+)?$/.exec(header?.toLowerCase() ?? '') ?? [];
  const host = bracketed ?? plain;
  if (host === undefined) return false;
  const isNamed = [listenHost, ...allowed].some((name) => name.toLowerCase() === host);
  return isNamed || isLoopback(host) || (isIP(host) !== 0 && !isLoopback(listenHost));
}

/** Serves the page that shows a lake's commits. It only reads the lake, and has no login. */
export async function startViewer(
  settings: Settings,
  { listen, allowedHosts = [], undoCommand, log }: ViewerOptions,
): Promise<Viewer> {
  const assets = await readAssets();
  const closing = new AbortController();
  const api = new ViewerApi(settings, { log, undoCommand, signal: closing.signal });
  const host = listen?.host ?? LOOPBACK;

  async function answer({ method, url = '', headers }: IncomingMessage): Promise<Reply> {
    if (!knowsHost(headers.host, host, allowedHosts))
      return refusal(403, 'This host name is not allowed. See --allow-host.');
    if (method !== 'GET' && method !== 'HEAD') return refusal(405, 'The page only reads.');
    const [, path = '', query] = /^([^?]*)\??(.*)$/s.exec(url) ?? [];
    const route = path.startsWith('/api/') ? api.routes.get(path.slice('/api/'.length)) : undefined;
    if (!route) return assets.get(path) ?? refusal(404, 'There is no such page.');
    if (headers['sec-fetch-site'] === 'cross-site') return refusal(403, 'Other sites may not ask.');
    try {
      return json(200, await route(new URLSearchParams(query)));
    } catch (error) {
      const { code, policy, message, remedy } = explain(error);
      const status = code === 'POINT_UNKNOWN' || code === 'TABLE_UNKNOWN' ? 404 : policy === 'usage' ? 400 : 503;
      return json(status, { code, message: redact(message), remedy });
    }
  }

  const server = createServer((request, response) => {
    void answer(request).then(({ status, type, body }) =>
      response.writeHead(status, { ...HEADERS, 'content-type': type }).end(body),
    );
  });
  const bind = (port: number): Promise<unknown> => once(server.listen(port, host), 'listening');
  const close = async (): Promise<void> => {
    closing.abort();
    server.close().closeAllConnections();
    await api.close();
  };
  try {
    // A wrong catalog is reported in the terminal, before there is a page to open.
    await api.check();
    await (listen ? bind(listen.port) : bind(USUAL_PORT).catch(() => bind(0))).catch((error: unknown) => {
      throw new LakewakeError('USAGE', `The page cannot listen there: ${messageOf(error)}`, {
        remedy: 'Choose another address with `--listen`.',
      });
    });
  } catch (error) {
    await close();
    throw error;
  }
  if (!isLoopback(host)) log.warn({ host }, "The page has no login: whoever can reach it can read the lake's rows");
  const shownHost = host === '0.0.0.0' || host === '::' ? LOOPBACK : host.includes(':') ? `[${host}]` : host;
  return { url: `http://${shownHost}:${(server.address() as AddressInfo).port}/`, close };
}
