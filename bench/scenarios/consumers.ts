import assert from 'node:assert';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { Webhook } from 'standardwebhooks';
import { defineSettings } from '../../src/config/library.js';
import { openStore } from '../../src/offsets/open-store.js';
import { send } from '../../src/util/http.js';
import { sharedRegistry } from '../../test/services/schema-registry.js';
import { closeAfterTest } from '../../test/support/cleanup.js';
import { follow } from '../../test/support/follow.js';
import { mediansInTurn, seconds } from '../measure.js';
import { perSecond, report } from '../report.js';
import { KEYED, newSink, open } from '../sinks.js';
import { lakeWithOrders, type Stage } from '../stage.js';

/** One commit of inserts into Kafka, as Avro and as JSON. */
export async function avro(stage: Stage) {
  const rows = stage.size(1_000_000, 2000);
  const [lake, url] = [await lakeWithOrders(rows), await sharedRegistry()];
  const inserts = (format: object) => async () => {
    const sink = await newSink(stage, 'Kafka');
    Object.assign(sink.settings, format);
    const following = await open(lake, sink, { start: 'earliest' });
    await following.sync({ until: 1 });
    const time = await seconds(() => following.sync());
    await following.close();
    await sink.assertArrived(lake, rows);
    return time;
  };
  const [json, own] = await mediansInTurn(stage.size(3, 1), [
    inserts({}),
    inserts({ format: 'avro', schema_registry: url }),
  ]);
  report('Inserts, Kafka with Avro', perSecond(rows, own), {
    other: `JSON: ${perSecond(rows, json)}`,
    ratio: json / own,
  });
}

/** One commit of inserts to a webhook, beside a loop that posts the same bodies. */
export async function webhook(stage: Stage) {
  const rows = stage.size(500_000, 2000);
  const [lake, secret] = [await lakeWithOrders(rows), `whsec_${btoa('a secret for the benchmark')}`];
  const receiver = fork(join(import.meta.dirname, '../peers/receiver.js'), [secret], { serialization: 'advanced' });
  const url = `http://127.0.0.1:${(await once(receiver, 'message'))[0]}/`;
  const offsetStore = await openStore((await open(lake, await newSink(stage, 'DuckDB'))).follower.lake);
  closeAfterTest(() => offsetStore.close());
  let bodies: Buffer[] = [];
  const assertArrived = async () => {
    receiver.send('report');
    const [taken] = await once(receiver, 'message');
    assert.equal(taken.events, rows);
    bodies = taken.bodies;
  };

  const deliver = async (round: number) => {
    const [{ driver }] = defineSettings({
      lake: lake.catalog,
      sinks: { hook: { type: 'webhook', url, secret } },
    }).sinks;
    const following = await follow(lake, driver, {
      tables: KEYED,
      start: 'earliest',
      sinkName: `hook${round}`,
      offsetStore,
    });
    await following.follower.lake.engine.load('ducklake');
    await following.sync({ until: 1 });
    const time = await seconds(() => following.sync());
    await following.close();
    await assertArrived();
    return time;
  };
  const post = (signs: 'beforehand' | 'each time') => async () => {
    const [signer, now, { signal }] = [new Webhook(secret), new Date(), new AbortController()];
    const headersOf = (body: Buffer, index: number) => ({
      'webhook-id': `${index}`,
      'webhook-timestamp': `${Math.floor(+now / 1000)}`,
      'webhook-signature': signer.sign(`${index}`, now, body),
    });
    const signed = signs === 'beforehand' ? bodies.map(headersOf) : [];
    const time = await seconds(async () => {
      for (const [index, body] of bodies.entries()) {
        const headers = signed[index] ?? headersOf(body, index);
        await send(new URL(url), { method: 'POST', body, headers, timeoutMs: 30_000, maxReplyBytes: 1024, signal });
      }
    });
    await assertArrived();
    return time;
  };
  const [own, ...peers] = await mediansInTurn(stage.size(3, 1), [
    deliver,
    post('each time'),
    post('beforehand'),
  ]).finally(() => receiver.disconnect());
  for (const [index, name] of ['signing and posting ready-made bodies', 'the same, signed beforehand'].entries())
    report('Inserts, webhook', perSecond(rows, own), {
      other: `${name}: ${perSecond(rows, peers[index])}`,
      ratio: peers[index] / own,
    });
}
