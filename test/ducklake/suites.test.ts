import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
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
import { lakeTarget } from './target.js';

describe('the sink contract', () => testSinkContract(() => lakeTarget()));
describe('histories', () => testHistories(() => lakeTarget(), { first: 1, of: 6 }));
describe('random histories', () =>
  testRandomHistories(
    { live: [() => lakeTarget('postgres')], late: [() => lakeTarget()] },
    { count: scale(1, 30), offset: 8000 },
  ));

test(`${scale(2, 50)} SIGKILLs beside a live writer and the target's maintenance leave a chain of three lakes equal`, async () => {
  const [first, second, third] = await Promise.all([
    TestLake.create('postgres'),
    TestLake.create('postgres'),
    TestLake.create(),
  ]);
  const workload = await Workload.create(first);
  const link = (from: TestLake, to: TestLake) => {
    const [file, sinks] = [join(from.folder, 'lakewake.yaml'), { next: { type: 'ducklake', catalog: to.catalog } }];
    writeFileSync(file, JSON.stringify({ lake: from.catalog, poll_interval: '20ms', sinks }));
    return ['--config', file];
  };
  const [near, far] = [link(first, second), link(second, third)];
  const stopWriting = workload.keepWriting();
  onTestFinished(stopWriting);
  await second.run('CREATE TABLE theirs (id INT)');
  for (let kill = 0; kill < scale(2, 50); kill++) {
    if (kill % 2 === 0) await workload.commit(600);
    const daemon = startLakewake(['run', ...near]);
    const start = await second.head();
    await until(async () => (await second.head()) > start, 'a commit');
    await second.run(`INSERT INTO theirs VALUES (${kill})`);
    const maintenance = ['flush_inlined_data', 'merge_adjacent_files', 'rewrite_data_files'][kill % 3];
    await second
      .run(`CALL ducklake_${maintenance}('lake')`)
      .catch((error) => expect(error.message).toMatch(/conflict/));
    await sleep(Math.random() * 400);
    expect(await daemon.kill('SIGKILL')).toMatchObject({
      signal: 'SIGKILL',
      stderr: expect.not.stringMatching(/Reconciling/),
    });
  }
  await stopWriting();
  for (const config of [near, far]) {
    expect(await lakewake(['run', '--once', ...config])).toMatchObject({
      code: 0,
      stderr: expect.not.stringMatching(/Reconciling/),
    });
    expect(await lakewake(['verify', ...config])).toMatchObject({ code: 0 });
  }
  expect(await third.dump()).toEqual({ ...(await first.dump()), 'main.theirs': (await second.dump())['main.theirs'] });
});
