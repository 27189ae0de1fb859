import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { closeAfterTest } from '../support/cleanup.js';

/** Serves on loopback until the test ends, and gives the origin. A request that is cut short is not handled. */
export async function serve(handle: (request: IncomingMessage, body: Buffer, response: ServerResponse) => unknown) {
  const server = createServer((request, response) => {
    buffer(request).then(
      (body) => handle(request, body, response),
      () => undefined,
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  closeAfterTest(() => (server.close(), server.closeAllConnections()));
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
