import { beforeAll, expect, test } from 'vitest';
import { changelogTarget, mirrorTarget } from '../postgres/support/targets.js';
import { syncOnce } from '../support/follow.js';
import { scale } from '../support/scale.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';
import {
  BY_ID_FROM_EARLIEST as options,
  expectEvents,
  expectFollowed,
  expectMirror,
  expectVerified,
  installWriter,
  PYTHON_KINDS,
  pythonLake,
} from './python-lake.js';

const MOVES = 30;
async function play(seed: number, moves: string[]) {
  const lake = await pythonLake(PYTHON_KINDS[seed % 2], { version: seed % 3 ? '1.0' : '1.1' });
  await lake.run(`history = RandomHistory(${seed}, lake, migrate, ${MOVES})`);
  const { truths } = await expectFollowed(lake, Array(MOVES).fill('history.move()'), (move) => moves.push(move));
  const retained = await lake.retained();
  const lateStream = seed % 4 < 2 ? memoryTarget(100) : await changelogTarget();
  await syncOnce(lake, lateStream.driver, options);
  expectEvents(await lateStream.events(), retained, truths);
  const [lateMirror, postgres] = [duckdbTarget(), await mirrorTarget()];
  for (const until of [retained[retained.length >> 1], retained.at(-1)!]) {
    for (const { driver } of [lateMirror, postgres]) {
      const { logs } = await syncOnce(lake, driver, { ...options, until });
      expect(logs.filter(({ message }) => /Reconciling/.test(message))).toEqual([]);
    }
    await expectMirror(lateMirror.path, truths.get(until)!);
    await expectVerified(lake, postgres.driver, truths.get(until)!, options);
  }
}

/** One half of the histories, so that two workers can share them. `LAKEWAKE_TEST_SEED` moves the first seed. */
export function testHalfOfRandomHistories(half: 0 | 1) {
  beforeAll(async () => void (await installWriter()), 1_200_000);
  const count = scale(1, 100);
  const firstSeed = Number(process.env.LAKEWAKE_TEST_SEED ?? 1) + half * count;
  for (let seed = firstSeed; seed < firstSeed + count; seed++) {
    test(`ducklakepy's random history of seed ${seed} is right, live and late`, async ({ onTestFailed }) => {
      const moves: string[] = [];
      onTestFailed(() => console.error(moves.join('\n')));
      await play(seed, moves);
    });
  }
}
