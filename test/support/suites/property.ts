import { expect, test } from 'vitest';
import { CATALOG_KINDS } from '../lake.js';
import { play, WriterFailed, type Players } from '../play.js';
import { randomHistory } from '../random-history.js';

const SPARE_SEEDS_FROM = 1_000_000;
/** About 1 history in 150 breaks the lake. Many more would mean that the suite no longer tests what it should. */
const MOST_REPLACED_SHARE = 0.02;

/**
 * Plays seeded random histories, on each kind of catalog in turn. `LAKEWAKE_TEST_SEED` moves the first seed.
 * `types` limits the column types to some of the keys of `VALUES`.
 */
export function testRandomHistories(
  players: Players,
  { count, offset = 0, ...options }: { count: number; offset?: number; types?: string[]; vectors?: boolean },
) {
  const firstSeed = Number(process.env.LAKEWAKE_TEST_SEED ?? 1) + offset;
  // Only these two can have a second writer, so they get more turns.
  const kinds = [...CATALOG_KINDS, 'duckdb', 'postgres', 'duckdb'] as const;
  let replaced = 0;
  for (let seed = firstSeed; seed < firstSeed + count; seed++) {
    const kind = kinds[seed % kinds.length];
    test(`random history of seed ${seed} on ${kind}`, async () => {
      const playSeed = (chosen: number) => {
        const history = randomHistory(chosen, kind, options);
        return play(history, kind, players).catch((error) => {
          const advice =
            error instanceof WriterFailed
              ? `The extension broke: ${error.message.split('\n')[0]}`
              : 'To keep this case, save it in test/histories:';
          console.error(`${advice}\n\n${history.text}`);
          throw error;
        });
      };
      // A history that breaks the lake itself leaves no truth to judge by, so another is played in its place.
      await playSeed(seed).catch((error) => {
        if (!(error instanceof WriterFailed)) throw error;
        expect(++replaced, 'histories that broke the lake').toBeLessThanOrEqual(Math.ceil(count * MOST_REPLACED_SHARE));
        return playSeed(SPARE_SEEDS_FROM + seed);
      });
    });
  }
}
