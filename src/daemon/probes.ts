import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { hasTooManyHungCalls } from '../engine/hung-calls.js';
import { LakewakeError, messageOf } from '../errors/error.js';
import { standardError, type RecordedError } from '../offsets/record.js';
import type { LoopState } from './loop-status.js';
import type { Metrics } from './metrics.js';
import type { Monitor } from './monitor.js';
import type { SinkLoop } from './sink-loop.js';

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

const STUCK_AFTER_MS = 15 * 60_000;
/** A standby is ready, or a rolling update would wait for ever for the new instance. */
const READY: LoopState[] = ['running', 'standby', 'paused', 'forgotten'];

function verdict(problems: string[]): Answer {
  return { status: problems.length ? 503 : 200, body: `${problems.join('\n') || 'ok'}\n` };
}

/** A message may name a row's key, and this port is open to anyone. So it gets the code's standard wording. */
function published({ code, since, table, column, snapshot }: RecordedError): RecordedError {
  return standardError({ code, since, table, column, snapshot });
}

export function probeRoutes(
  loops: SinkLoop[],
  monitor: Monitor,
  metrics: Metrics,
  stuckAfterMs = STUCK_AFTER_MS,
): Routes {
  return {
    '/metrics': async () => ({
      status: 200,
      type: metrics.contentType,
      body: await metrics.render(await monitor.read()),
    }),
    '/healthz': () =>
      verdict(
        loops
          .filter(({ liveness }) => hasTooManyHungCalls() || liveness.silentForMs > stuckAfterMs)
          .map(({ name }) => `${name}: stuck`),
      ),
    '/readyz': () =>
      verdict(
        loops
          .filter(({ status }) => !READY.includes(status.state))
          .map(({ name, status: { state, error } }) => `${name}: ${state}${error ? ` (${error.code})` : ''}`),
      ),
    '/status': async () => {
      const { status, catalogError } = await monitor.read();
      const here = loops.map(({ name, status: { state, error } }) => ({
        sink: name,
        state,
        last_error: error ? published(error) : null,
      }));
      const sinks = status?.sinks.map((sink) => ({
        ...sink,
        last_error: sink.last_error && published(sink.last_error),
        held: sink.held.map((table) => ({ ...table, error: published(table.error) })),
      }));
      const more = {
        commands: undefined,
        catalog_error: catalogError ? published(catalogError) : null,
        this_instance: here,
      };
      return {
        status: 200,
        type: 'application/json',
        body: `${JSON.stringify({ ...status, sinks, ...more }, undefined, 2)}\n`,
      };
    },
  };
}
