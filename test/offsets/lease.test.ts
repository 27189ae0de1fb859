import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { isDead, newHolder } from '../../src/control/holder.js';
import { Lease } from '../../src/control/lease.js';
import { newRecord } from '../../src/offsets/record.js';
import { MemoryStore } from '../../src/offsets/store.js';
import { until } from '../support/wait.js';

const owner = { name: 'shop', sink: 'app' };

function newLease(store: MemoryStore) {
  const lease = new Lease({ store, owner, leaseMs: 600_000, onNews: () => undefined });
  onTestFinished(() => lease.close());
  return lease;
}

const expire = (store: MemoryStore) =>
  store.update(owner, (record) => ({ ...record!, lease: { ...record!.lease!, until: new Date(0).toISOString() } }));
const stored = async (store: MemoryStore) => (await store.list()).records[0];

test('one instance has the lease, and a release hands it over with the last report', async () => {
  const store = new MemoryStore();
  const [first, second] = [newLease(store), newLease(store)];
  expect([await first.take(), await second.take()]).toEqual([true, false]);
  first.report({ snapshot_id: 7 });
  second.report({ snapshot_id: 1 });
  await first.release();
  await until(() => second.held);
  expect((await stored(store)).snapshot_id).toBe(7);
});

test('an instance that lost the lease does not write what it last knew, even once it has it back', async () => {
  const store = new MemoryStore();
  const [frozen, rival] = [newLease(store), newLease(store)];
  await frozen.take();
  frozen.report({ snapshot_id: 3 });
  await expire(store);
  await rival.take();
  rival.report({ snapshot_id: 9 });
  await rival.release();
  await frozen.take();
  await frozen.take();
  expect([frozen.term, (await stored(store)).snapshot_id]).toEqual([2, 9]);
});

test('a record that is lost without a `forget` is written anew', async () => {
  const store = new MemoryStore();
  const lease = newLease(store);
  await lease.take();
  await store.update(owner, () => undefined);
  await until(() => lease.term === 2);
  expect([lease.forgotten, lease.held]).toEqual([false, true]);
});

test('a holder is dead only where that can be known', async () => {
  const child = spawn(process.execPath, ['-e', 'setInterval(() => {}, 1000)']);
  const holder = { ...newHolder(), pid: child.pid!, pid_started: undefined };
  child.kill('SIGSTOP');
  expect(isDead(holder)).toBe(false);
  child.kill('SIGKILL');
  await once(child, 'exit');
  expect(isDead(holder)).toBe(true);
  expect(isDead({ ...holder, pid_space: 'another container' })).toBe(false);
  expect(isDead(newHolder())).toBe(false);
  expect(isDead({ ...newHolder(), pid_started: 'earlier' })).toBe(process.platform === 'linux');

  const store = new MemoryStore();
  const lease = { holder, until: '2999-01-01T00:00:00.000Z' };
  await store.update(owner, (_, now) => ({ ...newRecord(owner, now), lease }));
  expect(await newLease(store).take()).toBe(true);
});
