import { writeFileSync } from 'node:fs';
import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import { join } from 'node:path';
import { Webhook } from 'standardwebhooks';
import { expect } from 'vitest';
import { FileStore } from '../../src/offsets/file-store.js';
import type { OffsetStore } from '../../src/offsets/store.js';
import type { StreamDriver } from '../../src/sinks/sink.js';
import { webhookDriver } from '../../src/sinks/webhook/index.js';
import { webhookSettings } from '../../src/sinks/webhook/settings.js';
import type { Event } from '../kafka/support.js';
import { serve } from '../services/http.js';
import { parseExactly } from '../support/exact-json.js';
import { scratchFolder, type TestLake } from '../support/lake.js';

export const SECRET = `whsec_${btoa('a secret that only the tests know')}`;

export type Posted = Event & { id: string; key: object | null; ts_ms?: number };

export interface Request {
  headers: IncomingHttpHeaders;
  events: Posted[];
  bytes: number;
}

/** A receiver that checks each signature and keeps each request. */
export class TestReceiver {
  url!: string;
  readonly requests: Request[] = [];
  /** Those that were answered with 204. */
  readonly taken: Request[] = [];
  /** Gives something if it has dealt with the request itself. */
  intercept: (request: Request, response: ServerResponse) => unknown = () => undefined;
  readonly #store = new FileStore(join(scratchFolder(), 'lake'));

  static async start() {
    const receiver = new TestReceiver();
    const origin = await serve(({ headers }, body, response) => {
      try {
        new Webhook(SECRET).verify(body, headers as never, { jsonParse: false });
      } catch {
        return response.writeHead(401).end('Wrong signature');
      }
      const request = { headers, events: parseExactly(body.toString()).events, bytes: body.length };
      receiver.requests.push(request);
      if (receiver.intercept(request, response)) return;
      receiver.taken.push(request);
      response.writeHead(204).end();
    });
    receiver.url = `${origin}/hook`;
    return receiver;
  }

  /** Each event once. It fails if two different events have one id. */
  events(requests = this.taken) {
    const byId = new Map<string, Posted>();
    for (const event of requests.flatMap(({ events }) => events)) {
      const first = byId.get(event.id);
      if (first) expect({ ...event, ts_ms: 0 }).toEqual({ ...first, ts_ms: 0 });
      else byId.set(event.id, event);
    }
    return [...byId.values()];
  }

  settings(changes: object = {}) {
    return webhookSettings.parse({ type: 'webhook', url: this.url, secret: SECRET, ...changes });
  }

  /** Whatever pipeline or lake opens it, it has the same record, as a sink with an offset of its own would. */
  driver(settings: object = {}): StreamDriver {
    const driver = webhookDriver(this.settings(settings));
    const offsetStore = {
      update: (_, change) => this.#store.update({ name: 'one', sink: 'one' }, change),
    } as OffsetStore;
    return Object.assign(Object.create(driver), {
      open: (context: never) => driver.open({ ...(context as object), offsetStore } as never),
    });
  }

  /** Writes a config file, and gives the flags that name it. */
  config(lake: TestLake, settings: object = {}, pipeline: object = {}) {
    const file = join(lake.folder, 'lakewake.yaml');
    const sinks = { hook: { type: 'webhook', url: this.url, secret: SECRET, ...settings } };
    writeFileSync(
      file,
      JSON.stringify({ lake: lake.catalog, tables: [{ match: '*.*', key: ['id'] }], sinks, ...pipeline }),
    );
    return ['--config', file];
  }
}

/** Makes webhooks of this batch size for the shared suites. */
export const webhookTarget = (batch_size: number) => async () => {
  const receiver = await TestReceiver.start();
  const events = async () => receiver.taken.flatMap((request) => request.events);
  return { driver: receiver.driver({ batch_size }), events, pairsOnlyByKey: true };
};
