import { once } from 'node:events';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { freePort } from './ports.js';

/** One connection through a relay. */
export interface Relayed {
  client: Socket;
  server: Socket;
}

/** A TCP relay on loopback, for faults between a client and a real server. */
export class Relay {
  readonly port: number;
  /** Sees each chunk from a client. The chunk goes on once this has settled. */
  onRequest: ((chunk: Buffer, connection: Relayed) => unknown) | undefined;
  /** How many clients it has had, and how many it has now. */
  accepted = 0;
  open = 0;
  readonly #listener: Server;
  readonly #sockets = new Set<Socket>();

  private constructor(port: number, target: { host: string; port: number }) {
    this.port = port;
    this.#listener = createServer({ noDelay: true }, (client) => {
      this.accepted++;
      this.open++;
      client.on('close', () => this.open--);
      const server = connect({ ...target, noDelay: true });
      for (const [socket, other] of [
        [client, server],
        [server, client],
      ]) {
        this.#sockets.add(socket);
        socket.on('error', () => other.destroy());
        socket.on('close', () => {
          this.#sockets.delete(socket);
          other.end();
        });
      }
      server.pipe(client);
      client.on('data', async (chunk) => {
        client.pause();
        await this.onRequest?.(chunk, { client, server });
        server.write(chunk, () => client.resume());
      });
    });
  }

  static async start(host: string, port: number) {
    const relay = new Relay(await freePort(), { host, port });
    await relay.listen();
    return relay;
  }

  async listen() {
    if (!this.#listener.listening) await once(this.#listener.listen(this.port, '127.0.0.1'), 'listening');
  }

  /** Cuts every connection, and refuses new ones. */
  async stop() {
    const closed = new Promise((resolve) => this.#listener.close(resolve));
    for (const socket of this.#sockets) socket.destroy();
    await closed;
  }
}
