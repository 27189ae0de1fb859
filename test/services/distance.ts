import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { closeAfterTest } from '../support/cleanup.js';

/** A proxy on loopback that puts a server some way off, and counts the round trips to it. */
async function distantServer(host: string, port: number, roundTripMs: number) {
  const sockets = new Set<Socket>();
  const counts = { connections: 0, open: 0, mostOpen: 0, roundTrips: 0, requests: [] as string[] };
  const listener = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    const server = connect({ host, port, noDelay: true, allowHalfOpen: true });
    counts.connections++;
    counts.mostOpen = Math.max(counts.mostOpen, ++counts.open);
    client.on('close', () => counts.open--);
    // A request counts once it is answered, however many statements or packets it has.
    let request = '';
    client.on('data', (chunk) => (request += chunk.toString('latin1', 0, 2000)));
    server.on('data', () => {
      if (request) counts.roundTrips = counts.requests.push(request);
      request = '';
    });
    // The first bytes wait for TCP's own handshake.
    const connectedMs = performance.now() + roundTripMs;
    for (const [from, to] of [
      [client, server],
      [server, client],
    ]) {
      let passed: Promise<unknown> = Promise.resolve();
      const later = (pass: () => unknown) => {
        const waitMs = Math.max(0, connectedMs - performance.now()) + roundTripMs / 2;
        const arrived = roundTripMs && new Promise((resolve) => setTimeout(resolve, waitMs));
        passed = Promise.all([passed, arrived]).then(pass);
      };
      sockets.add(from);
      from.on('data', (chunk) => later(() => to.write(chunk)));
      from.on('end', () => later(() => to.end()));
      from.on('error', () => to.destroy());
      from.on('close', () => sockets.delete(from));
    }
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  closeAfterTest(() => {
    listener.close();
    for (const socket of sockets) socket.destroy();
  });
  const reset = () =>
    void Object.assign(counts, { connections: 0, mostOpen: counts.open, roundTrips: 0, requests: [] });
  return Object.assign(counts, { address: `127.0.0.1:${(listener.address() as AddressInfo).port}`, reset });
}

/** The same for the server that a connection string or an endpoint names. `url` is that text, leading through the proxy. */
export async function distant(url: string, roundTripMs: number) {
  const [address, host, port] = /([\w.]+):(\d+)(?=\/|$)/.exec(url)!;
  const proxy = await distantServer(host, Number(port), roundTripMs);
  return Object.assign(proxy, { url: url.replace(address, proxy.address) });
}
