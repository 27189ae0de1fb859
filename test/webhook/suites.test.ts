import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Workload } from '../kafka/workload.js';
import { lakewake, startLakewake } from '../support/cli.js';
import { TestLake } from '../support/lake.js';
import { scale } from '../support/scale.js';
import { testSinkContract } from '../support/suites/contract.js';
import { testHistories } from '../support/suites/histories.js';
import { testRandomHistories } from '../support/suites/property.js';
import { until } from '../support/wait.js';
import { TestReceiver, webhookTarget as target } from './receiver.js';

// The contract is about one commit, which here is one request.
describe('the sink contract', () => testSinkContract(target(5000)));
describe('histories', () => testHistories(target(7), { first: 0, of: 8 }));
describe('random histories', () =>
  testRandomHistories({ live: [target(7)], late: [target(40)] }, { count: scale(1, 30), offset: 7000 }));

test(`${scale(3, 50)} SIGKILLs under a live writer lose nothing, and each repeats at most one request, with its ids`, async () => {
  const [lake, receiver] = [await TestLake.create('postgres'), await TestReceiver.start()];
  const workload = await Workload.create(lake);
  const config = receiver.config(lake, { batch_size: 50 }, { poll_interval: '20ms' });
  expect(await lakewake(['run', '--once', ...config])).toMatchObject({ code: 0 });
  const stopWriting = workload.keepWriting();
  onTestFinished(stopWriting);
  const repeatsSince = (start: number) => {
    const known = new Set(receiver.events(receiver.requests.slice(0, start)).map(({ id }) => id));
    return receiver.requests.slice(start).filter(({ events }) => events.some(({ id }) => known.has(id))).length;
  };

  let repeats = 0;
  for (let kill = 0; kill < scale(3, 50); kill++) {
    if (kill % 2 === 0) await workload.commit(600);
    const [start, daemon] = [receiver.requests.length, startLakewake(['run', ...config])];
    // Two kills of three come while the receiver has a request and has not answered.
    const last = kill % 3 === 2 ? Infinity : start + 2 + (kill % 7);
    receiver.intercept = () => receiver.requests.length >= last && daemon.child.kill('SIGKILL');
    await until(() => receiver.requests.length >= Math.min(last, start + 2), 'the daemon to deliver');
    if (last === Infinity) await sleep(Math.random() * 300);
    expect(await daemon.kill('SIGKILL')).toMatchObject({ signal: 'SIGKILL' });
    expect(repeatsSince(start)).toBeLessThanOrEqual(1);
    repeats += repeatsSince(start);
    if (kill % 4 === 1) await workload.compact();
  }
  receiver.intercept = () => undefined;
  await stopWriting();
  expect(await lakewake(['run', '--once', ...config])).toMatchObject({ code: 0 });
  expect(repeats).toBeGreaterThan(0);
  expect(receiver.events(receiver.taken).length).toBe(receiver.events(receiver.requests).length);
  const recordsOf = async (table: string) =>
    receiver
      .events(receiver.requests)
      .filter(({ source }) => source.table === table)
      .map((event, offset) => ({
        topic: table,
        partition: 0,
        offset,
        key: event.key && JSON.stringify(event.key),
        value: JSON.stringify(event),
      }));
  await workload.expectDelivered({ read: recordsOf });
});
