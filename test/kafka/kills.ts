import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { listTopics, readTopic } from '../services/kcat.js';
import { lakewake, startLakewake } from '../support/cli.js';
import { syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { scale } from '../support/scale.js';
import { until } from '../support/wait.js';
import { BY_ID, contextFor, expectWholeTransactions, type TestSink } from './support.js';
import { Workload } from './workload.js';

export function testKills(create: (settings: object) => Promise<TestSink>, inShortRun: number) {
  test(`${scale(inShortRun, 50)} SIGKILLs under a live writer lose and double nothing`, async () => {
    const [lake, sink] = [await TestLake.create('postgres'), await create({ transaction_rows: 50, partitions: 3 })];
    const workload = await Workload.create(lake);
    const config = sink.config(lake, { offsets: 'none', poll_interval: '20ms' });
    await syncOnce(lake, sink.driver(), { tables: BY_ID });
    const context = await contextFor();
    const place = async () => {
      const { snapshotId, split } = (await sink.position(context))!;
      return { snapshotId, text: `${snapshotId} ${split?.part} ${split?.events}`, isSplit: !!split };
    };
    const stopWriting = workload.keepWriting();
    onTestFinished(stopWriting);

    let killsInsideSplits = 0;
    let bigSnapshot = 0;
    for (let kill = 0; kill < scale(inShortRun, 50) || killsInsideSplits === 0; kill++) {
      const wantsSplit = kill % 2 === 1;
      const before = await place();
      const daemon = startLakewake(['run', ...config]);
      await until(async () => {
        expect(daemon.child.exitCode, daemon.stderr).toBeNull();
        const now = await place();
        if (now.text === before.text) return false;
        if (!wantsSplit || now.isSplit) return true;
        if (now.snapshotId >= bigSnapshot) bigSnapshot = await workload.commit(1500);
        return false;
      }, 'the daemon to deliver');
      await sleep(Math.random() * (wantsSplit ? 100 : 1000));
      expect(await daemon.kill('SIGKILL')).toMatchObject({ signal: 'SIGKILL' });
      if ((await place()).isSplit) killsInsideSplits++;
      if (kill % 4 === 1) await workload.compact();
    }
    await stopWriting();
    const { code, stderr } = await lakewake(['run', '--once', ...config]);
    expect(code, stderr).toBe(0);
    await workload.expectDelivered(sink);
    const hasTransactions = (await listTopics(sink.brokers, `${sink.prefix}.transaction`)).size > 0;
    if (hasTransactions) await expectWholeTransactions(sink, ['t', 'bag']);
    if (scale(0, 1)) {
      const written = await readTopic(sink.brokers, sink.offsetTopic, 'read_uncommitted');
      const aborted = written.length - (await readTopic(sink.brokers, sink.offsetTopic)).length;
      expect(aborted, 'kills inside a transaction').toBeGreaterThan(0);
    }
  });
}
