import { test } from 'vitest';
import { canPlay, loadHistories } from '../history.js';
import type { CatalogKind } from '../lake.js';
import { play } from '../play.js';
import type { MakeTarget } from '../targets.js';

/** Plays every file of test/histories into a sink: live, and unless `late` is false, late. */
export function testHistories(make: MakeTarget, { kind = 'duckdb' as CatalogKind, late = true } = {}) {
  for (const history of loadHistories().filter((one) => canPlay(one, kind))) {
    test(`${history.name} on ${kind}`, async () => {
      await play(history, kind, { live: [make], late: late ? [make] : [] });
    });
  }
}
