import { randomInt } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { runFolder } from './shared.js';

function canListen(port: number) {
  return new Promise<boolean>((resolve) => {
    const server = createServer();
    server.once('error', () => resolve(false));
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}

/**
 * A loopback port that nothing listens on, and that no other worker of this run is given. It lies below the range of
 * outgoing connections, so it stays free while its server restarts.
 */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(12_000, 32_000);
    // A recursive mkdir returns a path only to the process that made it.
    if (mkdirSync(join(runFolder(), `port-${port}.claim`), { recursive: true }) && (await canListen(port))) return port;
  }
}
