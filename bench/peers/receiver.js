// A webhook receiver, in a process of its own. It checks and parses each request, and does nothing else.
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';

const webhook = new Webhook(process.argv[2]);
let events = 0;
let bodies = [];

const server = createServer(async (request, response) => {
  const body = await buffer(request);
  events += webhook.verify(body, request.headers).events.length;
  bodies.push(body);
  response.end();
});
server.keepAliveTimeout = 600_000;
server.listen(0, '127.0.0.1', () => process.send(server.address().port));
process.on('message', () => {
  process.send({ events, bodies });
  [events, bodies] = [0, []];
});
process.on('disconnect', () => process.exit());
